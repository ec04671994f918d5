"""API keys. Only their digests are stored."""

import hashlib
import re
import secrets
from dataclasses import dataclass

import sqlalchemy as sa

from ogive_store.database import Now
from ogive_store.errors import Refusal, not_found
from ogive_store.tables import keys


@dataclass(frozen=True)
class Key:
    id: str
    tenant: str
    created_at: float
    revoked_at: float | None


def create(connection: sa.Connection, tenant: str) -> str:
    """Returns the key, `ogive_ID_SECRET`, which cannot be recovered later."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", tenant):
        raise Refusal(
            "invalid_tenant",
            f"{tenant!r} cannot name a tenant. Use up to 64 letters, digits, '.', '_' and '-', "
            "starting with a letter or digit.",
        )
    key_id = secrets.token_hex(6)
    key = f"ogive_{key_id}_{secrets.token_hex(24)}"
    connection.execute(
        keys.insert().values(id=key_id, tenant=tenant, digest=digest(key), created_at=Now())
    )
    return key


def revoke(connection: sa.Connection, key_id: str) -> None:
    revoked_at = sa.func.coalesce(keys.c.revoked_at, Now())
    found = connection.execute(
        keys.update().where(keys.c.id == key_id).values(revoked_at=revoked_at)
    )
    if not found.rowcount:
        raise not_found("key", key_id)


def list_all(connection: sa.Connection) -> list[Key]:
    query = sa.select(keys.c.id, keys.c.tenant, keys.c.created_at, keys.c.revoked_at)
    return [Key(*row) for row in connection.execute(query.order_by(keys.c.created_at))]


# Built once: every request runs one of these.
_TENANT = sa.select(keys.c.tenant).where(
    keys.c.digest == sa.bindparam("digest"), keys.c.revoked_at.is_(None)
)
_ANY = sa.select(keys.c.id).limit(1)


def tenant_of(connection: sa.Connection, key: str) -> str | None:
    tenant: str | None = connection.scalar(_TENANT, {"digest": digest(key)})
    return tenant


def any_created(connection: sa.Connection) -> bool:
    """Revoked keys count, so that revoking the last one does not open the service."""
    return connection.scalar(_ANY) is not None


def digest(key: str) -> str:
    # A key is 192 random bits, so a slow, salted hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()
