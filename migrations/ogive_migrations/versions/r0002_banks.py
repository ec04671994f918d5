"""Item banks and webhooks."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "banks",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("published_version", sa.Integer),
        sa.Column("n_versions", sa.Integer, nullable=False),
        sa.Column("n_persons", sa.BigInteger, nullable=False),
        sa.Column("n_items", sa.Integer, nullable=False),
        sa.Column("n_responses", sa.BigInteger, nullable=False),
        sa.Column("n_batches", sa.BigInteger, nullable=False),
        sa.Column("n_batches_fitted", sa.BigInteger, nullable=False),
        sa.Column("n_erasures", sa.BigInteger, nullable=False),
        sa.Column("next_run_at", sa.Double),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Index("banks_by_name", "tenant", "name", unique=True),
        sa.Index("banks_by_next_run", "next_run_at"),
    )
    _create_part(
        "bank_items",
        "bank",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("edited_at", sa.Text),
    )
    _create_part(
        "bank_persons",
        "bank",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("n_responses", sa.Integer, nullable=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("responses", sa.LargeBinary, nullable=False),
    )
    _create_part(
        "bank_sources",
        "bank",
        sa.Column("dataset_id", sa.Text, primary_key=True),
        sa.Column("prefix", sa.Text, nullable=False),
    )
    _create_part(
        "bank_versions",
        "bank",
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("job_id", sa.Text),
        sa.Column("based_on", sa.Integer),
        sa.Column("held", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("published_at", sa.Double),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("history", sa.LargeBinary, nullable=False),
        sa.Column("scale", sa.LargeBinary, nullable=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "webhooks",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("events", sa.Text, nullable=False),
        sa.Column("secret", sa.Text, nullable=False),
        sa.Column("last_failure", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    _create_part(
        "webhook_messages",
        "webhook",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Index("webhook_messages_by_due", "due_at"),
    )


def _create_part(table: str, owner: str, *rest: sa.Column[Any] | sa.Index) -> None:
    op.create_table(
        table,
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column(owner, sa.Text, primary_key=True),
        *rest,
        sa.ForeignKeyConstraint(
            ["tenant", owner],
            [f"{owner}s.tenant", f"{owner}s.id"],
            name=f"{table}_{owner}s_fkey",
            ondelete="CASCADE",
        ),
    )
