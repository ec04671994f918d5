"""What a live platform needs of a bank: skills, corrections, flags and lasting erasures."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    added: dict[str, list[sa.Column[Any]]] = {
        "banks": [
            _count("n_edits"),
            _count("n_late"),
            sa.Column("score_counts", sa.Text),
            sa.Column("erasure_key", sa.Text),
        ],
        "bank_items": [
            sa.Column("logged_skills", sa.Text),
            sa.Column("skills", sa.Text),
            sa.Column("difficulty", sa.Double),
            sa.Column("corrected_at", sa.Text),
            sa.Column("correction", sa.Text),
        ],
        "bank_persons": [_count("last_batch"), _count("rewritten_in")],
        "bank_versions": [
            sa.Column("detail", sa.Text, nullable=False, server_default="lasting"),
            sa.Column("log_loss", sa.Double),
            _count("n_later"),
        ],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    # When each person last answered is not known, and a night must miss nobody.
    op.execute(
        "UPDATE bank_persons SET last_batch = (SELECT n_batches FROM banks "
        "WHERE banks.tenant = bank_persons.tenant AND banks.id = bank_persons.bank)"
    )
    op.create_index("bank_persons_by_batch", "bank_persons", ["tenant", "bank", "last_batch"])
    _create_part(
        "bank_erasures",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("erased_at", sa.BigInteger, nullable=False),
    )
    _create_part(
        "bank_flags",
        sa.Column("item", sa.Text, primary_key=True),
        sa.Column("code", sa.Text, primary_key=True),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("raised_at", sa.Double, nullable=False),
        sa.Column("is_current", sa.Boolean, nullable=False),
        sa.Column("acknowledged_at", sa.Double),
    )


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def _create_part(table: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        table,
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("bank", sa.Text, primary_key=True),
        *columns,
        sa.ForeignKeyConstraint(
            ["tenant", "bank"],
            ["banks.tenant", "banks.id"],
            name=f"{table}_banks_fkey",
            ondelete="CASCADE",
        ),
    )
