"""Sign-ins, idempotent uploads, and erasure beside running jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("ends_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(
            ["key_id"], ["keys.id"], name="sign_ins_keys_fkey", ondelete="CASCADE"
        ),
    )
    op.add_column("datasets", sa.Column("idempotency_key", sa.Text))
    op.add_column("datasets", sa.Column("fingerprint", sa.Text))
    op.create_index(
        "datasets_by_idempotency_key", "datasets", ["tenant", "idempotency_key"], unique=True
    )
    op.create_table(
        "erased_persons",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("job_id", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.ForeignKeyConstraint(
            ["tenant", "job_id"],
            ["jobs.tenant", "jobs.id"],
            name="erased_persons_jobs_fkey",
            ondelete="CASCADE",
        ),
    )
