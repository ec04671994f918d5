"""Reads a bank's log. Each person's attempts are packed into one value, in order of arrival."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from ogive_engine.arrays import Ints
from ogive_engine.banks.log import Log
from ogive_store.banks.catalog import Bank
from ogive_store.banks.items import in_parts
from ogive_store.banks.tables import bank_persons
from ogive_store.formats import check_format

# `event` tells a person's attempts at an item apart; the other fields are those of `Log`.
ATTEMPT = np.dtype(
    [("item", "<i4"), ("score", "i1"), ("time", "<i8"), ("batch", "<u4"), ("event", "<i8")]
)
_PERSONS_PER_READ = 2_000
# Scoring takes some 80 bytes for each.
_RESPONSES_PER_PART = 1_000_000
_PACKED = sa.select(bank_persons.c.id, bank_persons.c.format, bank_persons.c.responses)


def packed_of(connection: sa.Connection, bank: Bank, persons: Sequence[str]) -> dict[str, bytes]:
    """Of those that the bank knows."""
    packed: dict[str, bytes] = {}
    for some in in_parts(persons):
        packed |= _read(
            connection, _PACKED.where(bank.owns(bank_persons), bank_persons.c.id.in_(some))
        )
    return packed


def packed_in_parts(
    connection: sa.Connection, bank: Bank, persons: Sequence[str]
) -> Iterator[dict[str, bytes]]:
    """Of each of the persons once, in order, in parts of bounded size. Unknown ones are empty."""
    persons = list(dict.fromkeys(persons))
    sizes: dict[str, int] = {}
    query = sa.select(bank_persons.c.id, bank_persons.c.n_responses).where(bank.owns(bank_persons))
    if len(persons) > 1:
        for some in in_parts(persons):
            sizes.update(connection.execute(query.where(bank_persons.c.id.in_(some))).all())
    part = np.cumsum([sizes.get(person, 0) for person in persons]) // _RESPONSES_PER_PART
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(part)) + 1), len(persons)]):
        stored = packed_of(connection, bank, persons[start:stop])
        yield {person: stored.get(person, b"") for person in persons[start:stop]}


def unpack(packed: Sequence[bytes]) -> tuple[Ints, NDArray[Any]]:
    """Each attempt's person, as a position in `packed`, and the attempts."""
    lengths = [len(own) // ATTEMPT.itemsize for own in packed]
    return np.arange(len(packed), dtype=np.int32).repeat(lengths), np.frombuffer(
        b"".join(packed), ATTEMPT
    )


def as_log(packed: dict[str, bytes], item_ids: Sequence[str], through: int) -> Log:
    """Up to the batch `through`, and with only the items that occur."""
    person, attempts = unpack(list(packed.values()))
    if (is_later := attempts["batch"] > through).any():
        person, attempts = person[~is_later], attempts[~is_later]
    numbers = np.sort(pl.Series(attempts["item"]).unique().to_numpy())
    return Log(
        pl.Series(list(packed), dtype=pl.String),
        [item_ids[number] for number in numbers.tolist()],
        person,
        np.searchsorted(numbers, attempts["item"]).astype(np.int32),
        *(np.ascontiguousarray(attempts[field]) for field in ("score", "time", "batch")),
    )


def packed_since(connection: sa.Connection, bank: Bank, since: int) -> dict[str, bytes]:
    """The whole histories of the persons who have answered from this time on."""
    query = _PACKED.where(_active(bank, since)).order_by(bank_persons.c.id)
    packed = page = _read(connection, query.limit(_PERSONS_PER_READ))
    while len(page) == _PERSONS_PER_READ:
        following = query.where(bank_persons.c.id > next(reversed(page)))
        page = _read(connection, following.limit(_PERSONS_PER_READ))
        packed.update(page)
    # Databases differ in how they sort text, and results must not.
    return dict(sorted(packed.items()))


def size_since(connection: sa.Connection, bank: Bank, since: int) -> tuple[int, int]:
    """How many persons and responses `packed_since` gives."""
    sums = sa.select(sa.func.count(), sa.func.sum(bank_persons.c.n_responses))
    n_persons, n_responses = connection.execute(sums.where(_active(bank, since))).one()
    return n_persons, int(n_responses or 0)


def _active(bank: Bank, since: int) -> sa.ColumnElement[bool]:
    return sa.and_(bank.owns(bank_persons), bank_persons.c.last_time >= since)


def _read(connection: sa.Connection, query: sa.Select[Any, Any, Any]) -> dict[str, bytes]:
    packed = {}
    for person, stored_format, responses in connection.execute(query):
        check_format(stored_format)
        packed[person] = responses
    return packed
