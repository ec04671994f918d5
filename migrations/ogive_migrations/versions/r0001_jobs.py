"""Keys, datasets, jobs and results."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "keys",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sa.Index("keys_by_digest", "digest", unique=True),
    )
    op.create_table(
        "datasets",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("inline", sa.Boolean, nullable=False),
        sa.Column("ready", sa.Boolean, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Index("datasets_by_age", "ready", "created_at"),
    )
    op.create_table(
        "jobs",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("dataset_id", sa.Text),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("fingerprint", sa.Text),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("pool", sa.Text),
        sa.Column("lease_ends_at", sa.Double),
        sa.Column("stage", sa.Text),
        sa.Column("fraction", sa.Double),
        sa.Column("error_code", sa.Text),
        sa.Column("error_detail", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Index("jobs_by_idempotency_key", "tenant", "idempotency_key", unique=True),
        sa.Index("jobs_by_status", "status", "tenant", "queue", "id"),
        sa.Index("jobs_by_start", "tenant", "queue", "started_at"),
        sa.Index("jobs_by_dataset", "tenant", "dataset_id"),
        sa.Index("jobs_by_end", "finished_at"),
    )
    op.create_table(
        "results",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("job_id", sa.Text, primary_key=True),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
        _belongs_to("jobs", "results", "job_id"),
    )
    op.create_table(
        "job_totals",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, primary_key=True),
        sa.Column("bucket", sa.Integer, primary_key=True),
        sa.Column("jobs", sa.BigInteger, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
    )
    for name, owners in (("dataset_chunks", "datasets"), ("result_chunks", "jobs")):
        op.create_table(
            name,
            sa.Column("tenant", sa.Text, primary_key=True),
            sa.Column("owner", sa.Text, primary_key=True),
            sa.Column("part", sa.Text, primary_key=True),
            sa.Column("first_row", sa.BigInteger, primary_key=True),
            sa.Column("n_rows", sa.BigInteger, nullable=False),
            sa.Column("format", sa.Integer, nullable=False),
            sa.Column("data", sa.LargeBinary, nullable=False),
            _belongs_to(owners, name, "owner"),
        )


def _belongs_to(owners: str, table: str, column: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        ["tenant", column],
        [f"{owners}.tenant", f"{owners}.id"],
        name=f"{table}_{owners}_fkey",
        ondelete="CASCADE",
    )
