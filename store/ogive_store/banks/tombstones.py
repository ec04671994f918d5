"""When each erased person was erased, so that an old export does not bring them back.

Only a digest of the id is kept, under a key of the bank's own, so that it matches no other list.
"""

import hashlib
import secrets
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from ogive_engine.arrays import Ints
from ogive_engine.read.repeats import NO_TIME
from ogive_store.banks import catalog
from ogive_store.banks.catalog import Bank
from ogive_store.banks.items import in_parts
from ogive_store.banks.tables import bank_erasures
from ogive_store.database import upsert


def leave(connection: sa.Connection, bank: Bank, person: str) -> None:
    """Hold the bank."""
    key = bank.erasure_key or secrets.token_hex(32)
    catalog.change(connection, bank, erasure_key=key)
    when = {"erased_at": round(catalog.clock(connection) * 1e6)}
    insert = upsert(connection, bank_erasures).values(
        bank.key | when | {"digest": _of(key, person)}
    )
    connection.execute(
        insert.on_conflict_do_update(index_elements=bank_erasures.primary_key, set_=when)
    )


def erased_at(connection: sa.Connection, bank: Bank, persons: Sequence[str]) -> Ints:
    """In microseconds, or `NO_TIME` for a person who never was."""
    if bank.erasure_key is None:
        return np.full(len(persons), NO_TIME)
    digests, column = [_of(bank.erasure_key, person) for person in persons], bank_erasures.c
    query = sa.select(column.digest, column.erased_at).where(bank.owns(bank_erasures))
    found: dict[str, int] = {}
    for some in in_parts(digests):
        found.update(connection.execute(query.where(column.digest.in_(some))).all())
    return np.array([found.get(digest, NO_TIME) for digest in digests], np.int64)


def _of(key: str, person: str) -> str:
    return hashlib.blake2b(person.encode(), key=bytes.fromhex(key), digest_size=16).hexdigest()
