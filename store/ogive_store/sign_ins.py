"""A browser's sign-in: a token that stands for a key, until it ends or the key is revoked."""

import secrets

import sqlalchemy as sa

from ogive_store.database import Now
from ogive_store.keys import digest
from ogive_store.tables import keys, sign_ins

SECONDS = 12 * 3_600


def begin(connection: sa.Connection, key: str) -> str:
    """Returns the token, for a key that the caller has checked. Only its digest is stored."""
    connection.execute(sign_ins.delete().where(sign_ins.c.ends_at < Now()))
    token = secrets.token_hex(24)
    key_id = sa.select(keys.c.id).where(keys.c.digest == digest(key)).scalar_subquery()
    connection.execute(
        sign_ins.insert().values(digest=digest(token), key_id=key_id, ends_at=Now() + SECONDS)
    )
    return token


def tenant_of(connection: sa.Connection, token: str) -> str | None:
    query = sa.select(keys.c.tenant).join(sign_ins).where(sign_ins.c.digest == digest(token))
    tenant: str | None = connection.scalar(
        query.where(sign_ins.c.ends_at > Now(), keys.c.revoked_at.is_(None))
    )
    return tenant


def end(connection: sa.Connection, token: str) -> None:
    connection.execute(sign_ins.delete().where(sign_ins.c.digest == digest(token)))
