"""Reads a bank's log. Each person's attempts are packed into one value, in order of arrival."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.log import Log, ticks
from ogive_engine.read.inline import FIRST_CLOCK_TIME
from ogive_engine.read.repeats import NO_TIME
from ogive_store.banks.catalog import Bank
from ogive_store.banks.items import in_parts
from ogive_store.banks.tables import bank_persons
from ogive_store.database import upsert
from ogive_store.errors import TooLarge
from ogive_store.formats import FORMAT, check_format

# `event` tells a person's attempts at an item apart; the other fields are those of `Log`.
ATTEMPT = np.dtype(
    [("item", "<i4"), ("score", "i1"), ("time", "<i8"), ("batch", "<u4"), ("event", "<i8")]
)
Attempts = NDArray[Any] | Mapping[str, NDArray[Any]]  # packed, or field by field
# Added to `batch` where `time` is only that of arrival.
UNDATED = np.uint32(2**31)
_PREFIX = "ogive:"
_EXPORTED = re.compile(_PREFIX + "([0-9a-f]{16})")
MAX_PER_PERSON = 1_000_000
_PERSONS_PER_READ = 2_000
# Scoring takes some 80 bytes for each.
_RESPONSES_PER_PART = 1_000_000
_PACKED = sa.select(bank_persons.c.id, bank_persons.c.format, bank_persons.c.responses)
# Built once: every score and prediction begins with them.
_row = bank_persons.c
_OF_BANK = _row.tenant == sa.bindparam("tenant"), _row.bank == sa.bindparam("bank")
_OF_PERSONS = *_OF_BANK, _row.id.in_(sa.bindparam("ids", expanding=True))
_PACKED_OF = _PACKED.where(*_OF_PERSONS)
_EXTENTS = sa.select(_row.id, _row.n_responses, _row.rewritten_in, _row.last_time).where(
    *_OF_PERSONS
)
_TAIL = sa.select(
    sa.func.substr(_row.responses, *(sa.bindparam(n, type_=sa.Integer) for n in ("start", "size")))
).where(*_OF_BANK, _row.id == sa.bindparam("id"), _row.rewritten_in == sa.bindparam("rewritten_in"))


class Extent(NamedTuple):
    """Tells one state of a person's history from any other."""

    n: int
    rewritten_in: int
    last_time: int


def packed_of(connection: sa.Connection, bank: Bank, persons: Sequence[str]) -> dict[str, bytes]:
    """Of those that the bank knows."""
    packed: dict[str, bytes] = {}
    for some in in_parts(persons):
        packed |= _read(connection, _PACKED_OF, bank.key | {"ids": some})
    return packed


def packed_in_parts(
    connection: sa.Connection, bank: Bank, persons: Sequence[str]
) -> Iterator[dict[str, bytes]]:
    """Of each of the persons once, in order, in parts of bounded size. Unknown ones are empty."""
    if not (persons := list(dict.fromkeys(persons))):
        return
    cuts = []
    if len(persons) > 1:
        extents = extents_of(connection, bank, persons)
        sizes = [extents[person].n if person in extents else 0 for person in persons]
        cuts = (np.flatnonzero(np.diff(np.cumsum(sizes) // _RESPONSES_PER_PART)) + 1).tolist()
    for start, stop in pairwise([0, *cuts, len(persons)]):
        stored = packed_of(connection, bank, persons[start:stop])
        yield {person: stored.get(person, b"") for person in persons[start:stop]}


def unpack(packed: Sequence[bytes]) -> tuple[Ints, NDArray[Any]]:
    """Each attempt's person, as a position in `packed`, and the attempts."""
    lengths = [len(own) // ATTEMPT.itemsize for own in packed]
    return np.arange(len(packed), dtype=np.int32).repeat(lengths), np.frombuffer(
        b"".join(packed), ATTEMPT
    )


def batch_of(attempts: Attempts) -> Ints:
    return attempts["batch"] & ~UNDATED  # type: ignore[no-any-return]


def is_dated(attempts: Attempts) -> Mask:
    """Whether the time was given. Attempts from before `UNDATED` are told by their `event`."""
    is_given: Mask = (attempts["batch"] < UNDATED) & (attempts["event"] != NO_TIME)
    return is_given


def is_ordered(attempts: Attempts) -> Mask:
    """Whether `event` is a small number that was sent in place of a time."""
    is_small = (attempts["event"] >= 0) & (attempts["event"] < ticks(FIRST_CLOCK_TIME))
    return np.logical_and(attempts["batch"] >= UNDATED, is_small)


def event_of(event_id: str) -> bytes:
    """An id is kept only as a digest, which is then the id that an export gives."""
    if exported := _EXPORTED.fullmatch(event_id):
        return bytes.fromhex(exported[1])
    return hashlib.blake2b(event_id.encode(), digest_size=8).digest()


def event_ids(attempts: Attempts) -> pl.Series:
    """That `event_of` takes back. Null where the time, or the lack of one, tells the event."""
    event = np.ascontiguousarray(attempts["event"])
    digests = pl.Series("event_id", np.frombuffer(event.tobytes().hex().encode(), "S16"))
    is_told = event == np.where(is_dated(attempts), attempts["time"], NO_TIME)
    return (_PREFIX + digests.cast(pl.String)).set(pl.Series(is_told), None)


def store(
    connection: sa.Connection, bank: Bank, packed: dict[str, bytes], *, is_rewritten: bool
) -> None:
    """As part of the bank's next batch. Unless `is_rewritten`, each history has only grown."""
    batch = {"last_batch": bank.n_batches + 1, "rewritten_in": bank.n_batches + 1}
    if rows := [bank.key | row_of(person, own) | batch for person, own in packed.items() if own]:
        insert = upsert(connection, bank_persons)
        names = ["n_responses", "last_time", "responses", "last_batch"]
        new = {name: insert.excluded[name] for name in names + ["rewritten_in"] * is_rewritten}
        connection.execute(
            insert.on_conflict_do_update(index_elements=bank_persons.primary_key, set_=new), rows
        )
    if emptied := [person for person, own in packed.items() if not own]:
        gone = bank.owns(bank_persons), bank_persons.c.id.in_(emptied)
        connection.execute(bank_persons.delete().where(*gone))


def row_of(person: str, packed: bytes) -> dict[str, Any]:
    times = np.frombuffer(packed, ATTEMPT)["time"]
    if len(times) > MAX_PER_PERSON:
        raise TooLarge(
            "too_many_responses",
            f"One person would have over {MAX_PER_PERSON:,} responses, which is the limit. "
            "Check that the right column names the persons.",
        )
    sizes = {"n_responses": len(times), "last_time": int(times.max())}
    return {"id": person, "format": FORMAT, "responses": packed} | sizes


def through(packed: bytes, batch: int) -> bytes:
    attempts = np.frombuffer(packed, ATTEMPT)
    return attempts[batch_of(attempts) <= batch].tobytes()


def as_log(
    packed: dict[str, bytes],
    item_ids: Sequence[str],
    through: int | None,
    skills: Mapping[str, Sequence[str]] | None = None,
) -> Log:
    """Up to the batch `through`, and with only the items that occur."""
    person, attempts = unpack(list(packed.values()))
    if through is not None and (is_later := batch_of(attempts) > through).any():
        person, attempts = person[~is_later], attempts[~is_later]
    # Packed fields are slow to read, so each is copied out once.
    fields = {name: np.array(attempts[name]) for name in ATTEMPT.names or ()}
    used = np.flatnonzero(np.bincount(fields["item"]) > 0)
    ids, place = [item_ids[number] for number in used.tolist()], np.empty(len(item_ids), np.int32)
    place[used] = np.arange(len(used))
    # A mere order becomes microseconds after the arrival, so that the times keep it.
    ordered, time = is_ordered(fields), fields["time"]
    time[ordered] += fields["event"][ordered] // 10**6
    dated = is_dated(fields) | ordered
    return Log(
        pl.Series(list(packed), dtype=pl.String),
        ids,
        person,
        place[fields["item"]],
        fields["score"],
        time,
        batch_of(fields),
        [skills.get(name, ()) for name in ids] if skills else None,
        None if dated.all() else dated,
        has_clock=2 * int(np.count_nonzero(ordered)) <= len(ordered),
    )


def extents_of(connection: sa.Connection, bank: Bank, persons: Sequence[str]) -> dict[str, Extent]:
    """Of those that the bank knows."""
    return {
        person: Extent(*extent)
        for some in in_parts(persons)
        for person, *extent in connection.execute(_EXTENTS, bank.key | {"ids": some})
    }


def tail_of(connection: sa.Connection, bank: Bank, person: str, was: Extent, now: Extent) -> bytes:
    """What a history has gained between two extents. Nothing, if it has changed in another way."""
    span = {"start": 1 + was.n * ATTEMPT.itemsize, "size": max(now.n - was.n, 0) * ATTEMPT.itemsize}
    which = bank.key | {"id": person, "rewritten_in": was.rewritten_in}
    return bytes(connection.scalar(_TAIL, which | span) or b"")


def packed_since(
    connection: sa.Connection, bank: Bank, since: int, after: int = 0
) -> dict[str, bytes]:
    """The whole histories of the persons who have answered from this time on; given a batch, of
    those whose history has changed `after` it."""
    pages = (
        _pages_after(connection, bank, after, since)
        if after
        else pages_since(connection, bank, since)
    )
    # Databases differ in how they sort text, and results must not.
    return dict(sorted(pair for page in pages for pair in page.items()))


def pages_since(connection: sa.Connection, bank: Bank, since: int) -> Iterator[dict[str, bytes]]:
    """The same, a few persons at a time."""
    return _pages(connection, _PACKED.where(_active(bank, since)))


def page_after(connection: sa.Connection, bank: Bank, person: str | None) -> dict[str, bytes]:
    query = _PACKED.where(bank.owns(bank_persons))
    return next(_pages(connection, query if person is None else query.where(_row.id > person)))


def _pages_after(
    connection: sa.Connection, bank: Bank, batch: int, since: int
) -> Iterator[dict[str, bytes]]:
    # Unsorted, so that the index of batches serves and no other person's row is touched.
    lately = sa.select(_row.id).where(_active(bank, since), _row.last_batch > batch)
    persons = connection.scalars(lately).all()
    for start in range(0, len(persons), _PERSONS_PER_READ):
        yield packed_of(connection, bank, persons[start : start + _PERSONS_PER_READ])


def n_passed_over(connection: sa.Connection, bank: Bank, since: int) -> int:
    """The responses that arrived after the last recalibration, but are dated before `since`."""
    count = 0
    for page in _pages_after(connection, bank, bank.n_batches_fitted, ticks(None)):
        attempts = unpack(list(page.values()))[1]
        is_new = (batch_of(attempts) > bank.n_batches_fitted) & (
            batch_of(attempts) <= bank.n_batches
        )
        count += int(np.count_nonzero(is_new & (attempts["time"] < since)))
    return count


def _pages(
    connection: sa.Connection, query: sa.Select[Any, Any, Any]
) -> Iterator[dict[str, bytes]]:
    query = query.order_by(bank_persons.c.id).limit(_PERSONS_PER_READ)
    yield (page := _read(connection, query))
    while len(page) == _PERSONS_PER_READ:
        yield (page := _read(connection, query.where(bank_persons.c.id > next(reversed(page)))))


def size_since(connection: sa.Connection, bank: Bank, since: int) -> tuple[int, int]:
    """How many persons and responses `packed_since` gives."""
    sums = sa.select(sa.func.count(), sa.func.sum(bank_persons.c.n_responses))
    n_persons, n_responses = connection.execute(sums.where(_active(bank, since))).one()
    return n_persons, int(n_responses or 0)


def _active(bank: Bank, since: int) -> sa.ColumnElement[bool]:
    return sa.and_(bank.owns(bank_persons), bank_persons.c.last_time >= since)


def _read(
    connection: sa.Connection, query: sa.Select[Any, Any, Any], values: dict[str, Any] | None = None
) -> dict[str, bytes]:
    packed = {}
    for person, stored_format, responses in connection.execute(query, values):
        check_format(stored_format)
        packed[person] = responses
    return packed
