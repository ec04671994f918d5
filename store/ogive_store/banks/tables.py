"""The banks' part of the schema. Any change here needs a migration."""

from typing import Any

import sqlalchemy as sa

from ogive_store.tables import Text, metadata


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


banks = sa.Table(
    "banks",
    metadata,
    sa.Column("tenant", Text, primary_key=True),
    # A name can be used again after a deletion; an id cannot.
    sa.Column("id", Text, primary_key=True),
    sa.Column("name", Text, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("options", Text, nullable=False),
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
    _count("n_edits"),  # of what is known about items that it already had
    _count("n_late"),
    sa.Column("score_counts", Text),  # a JSON list; see admission.py
    sa.Column("erasure_key", Text),
    sa.Index("banks_by_name", "tenant", "name", unique=True),
    sa.Index("banks_by_next_run", "next_run_at"),
)


def _part_of_a_bank(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("tenant", Text, primary_key=True),
        sa.Column("bank", Text, primary_key=True),
        *columns,
        sa.ForeignKeyConstraint(["tenant", "bank"], list(banks.primary_key), ondelete="CASCADE"),
    )


bank_items = _part_of_a_bank(
    "bank_items",
    sa.Column("id", Text, primary_key=True),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("state", Text, nullable=False),
    sa.Column("edited_at", Text),  # ISO text, since a float would round it
    # Joined by the engine's separator. The owner's `skills` go before those of the log.
    sa.Column("logged_skills", Text),
    sa.Column("skills", Text),
    sa.Column("difficulty", sa.Double),
    sa.Column("corrected_at", Text),
    sa.Column("correction", Text),  # JSON: the answers to its last corrections, by idempotency key
)

# A row per person, so that appending, scoring and erasing touch only the persons concerned.
bank_persons = _part_of_a_bank(
    "bank_persons",
    sa.Column("id", Text, primary_key=True),
    sa.Column("n_responses", sa.Integer, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),  # in microseconds
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("responses", sa.LargeBinary, nullable=False),
    _count("last_batch"),
    _count("rewritten_in"),  # the batch since which `responses` has only grown at its end
)
sa.Index("bank_persons_by_batch", *bank_persons.c["tenant", "bank", "last_batch"])

bank_erasures = _part_of_a_bank(
    "bank_erasures",
    sa.Column("digest", Text, primary_key=True),
    sa.Column("erased_at", sa.BigInteger, nullable=False),  # in microseconds
)

bank_flags = _part_of_a_bank(
    "bank_flags",
    sa.Column("item", Text, primary_key=True),
    sa.Column("code", Text, primary_key=True),
    sa.Column("message", Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("raised_at", sa.Double, nullable=False),
    sa.Column("is_current", sa.Boolean, nullable=False),
    sa.Column("acknowledged_at", sa.Double),
)

# The datasets that were appended, which an erasure has to reach.
bank_sources = _part_of_a_bank(
    "bank_sources",
    sa.Column("dataset_id", Text, primary_key=True),
    # What the bank puts before this dataset's person ids.
    sa.Column("prefix", Text, nullable=False),
)

bank_versions = _part_of_a_bank(
    "bank_versions",
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("job_id", Text),
    sa.Column("based_on", sa.Integer),
    sa.Column("held", Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("published_at", sa.Double),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("history", sa.LargeBinary, nullable=False),
    sa.Column("scale", sa.LargeBinary, nullable=False),
    sa.Column("document", sa.LargeBinary, nullable=False),
    # `whole`, later `slim`. What was stored before versions were slimmed is `lasting`.
    sa.Column("detail", Text, nullable=False, server_default="lasting"),
    sa.Column("log_loss", sa.Double),
    _count("n_later"),
)
