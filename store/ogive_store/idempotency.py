"""Makes a request safe to repeat: what it created is found again by the client's key."""

from dataclasses import dataclass

import sqlalchemy as sa

from ogive_engine.errors import InputError
from ogive_store.database import lock


@dataclass(frozen=True)
class Idempotency:
    """A client's key for a request, and a digest of that request."""

    key: str
    fingerprint: str


def columns(once: Idempotency | None) -> dict[str, str | None]:
    return {
        "idempotency_key": once.key if once else None,
        "fingerprint": once.fingerprint if once else None,
    }


def earlier(
    connection: sa.Connection, table: sa.Table, tenant: str, once: Idempotency | None
) -> str | None:
    """The id of the row that this key made, if any. Twin requests wait here for the transaction."""
    if once is None:
        return None
    lock(connection, f"submit {tenant}")
    row = connection.execute(
        sa.select(table.c.id, table.c.fingerprint).where(
            table.c.tenant == tenant, table.c.idempotency_key == once.key
        )
    ).first()
    if row is not None and row.fingerprint != once.fingerprint:
        raise InputError(
            "idempotency_key_reused",
            f"This Idempotency-Key made {table.name.removesuffix('s')} {row.id}, from a different "
            "request. Use a new key for each new request.",
        )
    return None if row is None else str(row.id)
