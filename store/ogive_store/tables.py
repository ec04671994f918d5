"""The schema. Times are seconds since 1970. Any change here needs a migration."""

import sqlalchemy as sa


class Text(sa.TypeDecorator[str]):
    """Text that any database takes: Postgres refuses the NUL character, which clients can send."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\N{REPLACEMENT CHARACTER}")


metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(referred_table_name)s_fkey",
    }
)

keys = sa.Table(
    "keys",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("tenant", Text, nullable=False),
    sa.Column("digest", Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("revoked_at", sa.Double),
    sa.Index("keys_by_digest", "digest", unique=True),
)

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    sa.Column("key_id", Text, sa.ForeignKey(keys.c.id, ondelete="CASCADE"), nullable=False),
    sa.Column("ends_at", sa.Double, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("tenant", Text, primary_key=True),
    sa.Column("id", Text, primary_key=True),
    sa.Column("name", Text),
    # Data that came inside a job's request, and goes with the last job that uses it.
    sa.Column("inline", sa.Boolean, nullable=False),
    # False while the chunks are being written or removed; nobody sees the dataset then.
    sa.Column("ready", sa.Boolean, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("summary", Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    # Only while it is ready.
    sa.Column("idempotency_key", Text),
    sa.Column("fingerprint", Text),
    sa.Index("datasets_by_age", "ready", "created_at"),
    sa.Index("datasets_by_idempotency_key", "tenant", "idempotency_key", unique=True),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("tenant", Text, primary_key=True),
    sa.Column("id", Text, primary_key=True),
    sa.Column("kind", Text, nullable=False),
    sa.Column("name", Text),
    sa.Column("model", Text, nullable=False),
    sa.Column("dataset_id", Text),
    sa.Column("idempotency_key", Text),
    sa.Column("fingerprint", Text),
    sa.Column("queue", Text, nullable=False),
    sa.Column("status", Text, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("crashes", sa.Integer, nullable=False),
    sa.Column("pool", Text),
    sa.Column("lease_ends_at", sa.Double),
    sa.Column("stage", Text),
    sa.Column("fraction", sa.Double),
    sa.Column("error_code", Text),
    sa.Column("error_detail", Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("request", Text, nullable=False),
    sa.Index("jobs_by_idempotency_key", "tenant", "idempotency_key", unique=True),
    sa.Index("jobs_by_status", "status", "tenant", "queue", "id"),
    sa.Index("jobs_by_start", "tenant", "queue", "started_at"),
    sa.Index("jobs_by_dataset", "tenant", "dataset_id"),
    sa.Index("jobs_by_end", "finished_at"),
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("tenant", Text, primary_key=True),
    sa.Column("job_id", Text, primary_key=True),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("document", sa.LargeBinary, nullable=False),
    sa.ForeignKeyConstraint(["tenant", "job_id"], [jobs.c.tenant, jobs.c.id], ondelete="CASCADE"),
)

# Whom a running job must leave out of what it stores. See erased.py.
erased_persons = sa.Table(
    "erased_persons",
    metadata,
    sa.Column("tenant", Text, primary_key=True),
    sa.Column("job_id", Text, primary_key=True),
    sa.Column("digest", Text, primary_key=True),
    sa.ForeignKeyConstraint(["tenant", "job_id"], [jobs.c.tenant, jobs.c.id], ondelete="CASCADE"),
)

# How all jobs ever ended, for the metrics: counts of `jobs` would fall with each deletion.
job_totals = sa.Table(
    "job_totals",
    metadata,
    sa.Column("kind", Text, primary_key=True),
    sa.Column("status", Text, primary_key=True),
    sa.Column("bucket", sa.Integer, primary_key=True),
    sa.Column("jobs", sa.BigInteger, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)


def chunk_table(name: str, owners: sa.Table) -> sa.Table:
    """A table for the data frames (`part`) that belong to each row of `owners`. See frames.py."""
    return sa.Table(
        name,
        metadata,
        sa.Column("tenant", Text, primary_key=True),
        sa.Column("owner", Text, primary_key=True),
        sa.Column("part", Text, primary_key=True),
        sa.Column("first_row", sa.BigInteger, primary_key=True),
        sa.Column("n_rows", sa.BigInteger, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["tenant", "owner"], list(owners.primary_key), ondelete="CASCADE"),
    )


dataset_chunks = chunk_table("dataset_chunks", datasets)
result_chunks = chunk_table("result_chunks", jobs)
