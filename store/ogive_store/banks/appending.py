"""Adds responses to a bank's log, once each however often they are sent."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray
from pydantic import Field

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.log import ticks
from ogive_engine.read.dataset import Dataset
from ogive_engine.read.repeats import NO_TIME
from ogive_engine.schema.base import Record
from ogive_store import datasets
from ogive_store.banks import admission, catalog, items, responses, tombstones
from ogive_store.banks.catalog import Bank
from ogive_store.banks.merging import Merger, OnConflict
from ogive_store.banks.tables import bank_persons, bank_sources
from ogive_store.database import Database, upsert
from ogive_store.errors import Conflict, TooLarge

MAX_APPENDED = 20_000_000
# The size of a transaction, which on SQLite keeps all other writers waiting.
_RESPONSES_AT_ONCE, _PERSONS_AT_ONCE = 200_000, 5_000


class Appended(Record):
    n_added: int
    n_duplicates: int = Field(description="The responses that the bank already had.")
    n_replaced: int = Field(0, description="The stored scores that `on_conflict` has changed.")
    n_late: int = Field(0, description="Of those added: the ones dated before the bank's window.")
    n_erased: int = Field(0, description="Dropped, as not dated after their person's erasure.")


class _Batch(NamedTuple):
    """Attempts, sorted by person."""

    ids: pl.Series
    person: Ints  # a position in `ids`
    attempts: NDArray[Any]
    has_id: Mask

    def part(self, which: slice | Mask) -> "_Batch":
        persons, person = np.unique(self.person[which], return_inverse=True)
        return _Batch(self.ids.gather(persons), person, self.attempts[which], self.has_id[which])


def append(
    database: Database,
    tenant: str,
    name: str,
    data: str | Dataset,
    on_conflict: OnConflict | None = None,
) -> Appended:
    """`data` is a stored dataset's id, or inline data. If it is cut short, send it again.

    Whatever could refuse the batch is settled by the first of its transactions.
    """
    with database.read() as connection:
        bank, now = catalog.get(connection, tenant, name), catalog.clock(connection)
    dataset = _load(database, tenant, data) if isinstance(data, str) else data
    admission.check(dataset, bank, round(now * 1e6))
    batch, window = _batch(dataset, round(now * 1e6)), ticks(catalog.window_start(bank, now))
    counts: Counter[str] = Counter(n_added=0, n_duplicates=0)
    for part in _whole_persons(batch.person):
        with database.write(adds_data=True) as connection:
            bank = catalog.held(connection, bank)
            if part.start == 0:
                if isinstance(data, str):
                    prefix = add_source(connection, bank, data, _prefix(dataset))
                    batch = batch._replace(ids=prefix + batch.ids)
                _register_items(connection, bank, dataset, batch.attempts)
                _try_out(connection, bank, batch.part(slice(part.stop, None)), on_conflict)
            counts.update(_merge(connection, bank, batch.part(part), on_conflict, window))
    return Appended(**counts)


def _load(database: Database, tenant: str, dataset_id: str) -> Dataset:
    with database.snapshot() as connection:
        summary = datasets.get(connection, tenant, dataset_id).summary
        if (size := summary.n_responses + summary.n_repeats) > MAX_APPENDED:
            raise TooLarge(
                "batch_too_large",
                f"The dataset has {size:,} responses, and one call appends at most "
                f"{MAX_APPENDED:,}. Upload it in parts.",
            )
        return datasets.load(connection, tenant, dataset_id)


def add_source(connection: sa.Connection, bank: Bank, dataset_id: str, prefix: str) -> str:
    """Gives the prefix of its persons: the first ever, since an erasure changes the digest."""
    row = bank.key | {"dataset_id": dataset_id, "prefix": prefix}
    this = bank.owns(bank_sources), bank_sources.c.dataset_id == dataset_id
    connection.execute(upsert(connection, bank_sources).on_conflict_do_nothing(), row)
    return str(connection.scalar(sa.select(bank_sources.c.prefix).where(*this)))


def _register_items(
    connection: sa.Connection, bank: Bank, dataset: Dataset, attempts: NDArray[Any]
) -> None:
    """Gives the attempts the bank's numbers for their items."""
    used = np.flatnonzero(np.bincount(attempts["item"]))
    listed, numbers = dataset.items[used], np.zeros(len(dataset.items), np.int32)
    skills = listed["skills"].to_list() if "skills" in listed else None
    numbers[used] = items.register(connection, bank, listed["id"].to_list(), skills)
    attempts["item"] = numbers[attempts["item"]]


def _try_out(
    connection: sa.Connection, bank: Bank, rest: _Batch, on_conflict: OnConflict | None
) -> None:
    """Refuses now what `_merge` would refuse in a later transaction."""
    if not len(rest.person):
        return
    n_new = np.bincount(rest.person)
    long = bank_persons.c.n_responses > responses.MAX_PER_PERSON - int(n_new.max())
    known = connection.scalars(sa.select(bank_persons.c.id).where(bank.owns(bank_persons), long))
    at_risk = (n_new > responses.MAX_PER_PERSON) | rest.ids.is_in(known.all()).to_numpy()
    doubtful = rest.part(at_risk[rest.person] | (on_conflict is None and rest.has_id.any()))
    if not len(doubtful.person):
        return
    for part in _whole_persons(doubtful.person):
        some = _not_erased(connection, bank, doubtful.part(part))
        merger = _merger(connection, bank, some, on_conflict)
        sizes = np.bincount(merger.person[merger.is_first])
        if len(over := np.flatnonzero(sizes > responses.MAX_PER_PERSON)):
            responses.row_of("", merger.packed(over[:1])[0])


def _batch(dataset: Dataset, now: int) -> _Batch:
    """With the dataset's own item numbers."""
    cells = dataset.cells
    # A mere order is no date: such attempts are dated now, and stored in that order.
    is_dated = dataset.summary.times != "order"
    order = "^(person|repeat)$" if is_dated else "^(person|time)$"
    cells = cells.sort(cells.select(pl.col(order)).columns, maintain_order=True)
    attempts = np.zeros(cells.height, responses.ATTEMPT)
    attempts["item"], attempts["score"] = cells["item"].to_numpy(), cells["value"].to_numpy()
    attempts["time"], attempts["event"], attempts["batch"] = now, NO_TIME, responses.UNDATED
    has_id = np.zeros(cells.height, bool)
    if "time" in cells:
        times = cells["time"].cast(pl.Int64)
        attempts["time"] = times.fill_null(now).to_numpy() if is_dated else now
        attempts["event"] = times.fill_null(NO_TIME).to_numpy()
        attempts["batch"][times.is_not_null().to_numpy() & is_dated] = 0
    if "event_id" in cells:
        ids = cells["event_id"]
        has_id = ids.is_not_null().to_numpy()
        digests = map(responses.event_of, ids.drop_nulls())
        attempts["event"][has_id] = np.frombuffer(b"".join(digests), "<i8")
    return _Batch(dataset.persons["id"], cells["person"].to_numpy(), attempts, has_id)


def _prefix(dataset: Dataset) -> str:
    """Row 1 of one file is not row 1 of another, so mere row numbers get the file's digest."""
    ids, summary = dataset.persons["id"], dataset.summary
    if summary.format == "inline":
        has_ids = (ids != pl.int_range(1, len(ids) + 1, eager=True).cast(pl.String)).any()
    else:
        has_ids = "person" in summary.columns
    if summary.layout != "wide" or has_ids:
        return ""
    digest = hashlib.sha256("\0".join(dataset.items["id"]).encode())
    for column in dataset.cells["person", "item", "value"]:
        digest.update(column.to_numpy().tobytes())
    return f"{digest.hexdigest()[:12]}:"


def _whole_persons(person: Ints) -> Iterator[slice]:
    start = 0
    while start < len(person):
        last = person[min(start + _RESPONSES_AT_ONCE, len(person)) - 1]
        stop = int(np.searchsorted(person, min(last, person[start] + _PERSONS_AT_ONCE), "right"))
        yield slice(start, stop)
        start = stop


def _not_erased(connection: sa.Connection, bank: Bank, batch: _Batch) -> _Batch:
    """An erased person's answer counts only if its own date shows that it came later."""
    erased_at = tombstones.erased_at(connection, bank, batch.ids.to_list())[batch.person]
    is_later = responses.is_dated(batch.attempts) & (batch.attempts["time"] > erased_at)
    is_kept = (erased_at == NO_TIME) | is_later
    return batch if is_kept.all() else batch.part(is_kept)


def _merger(
    connection: sa.Connection, bank: Bank, batch: _Batch, on_conflict: OnConflict | None
) -> Merger:
    ids = batch.ids.to_list()
    stored = responses.packed_of(connection, bank, ids)
    merger = Merger.of([stored.get(name, b"") for name in ids], *batch[1:])
    if on_conflict is None and merger.disputed.any():
        at = int(merger.disputed.argmax())
        item = items.ids_by_number(connection, bank)[merger.attempts["item"][at]]
        raise Conflict(
            "score_conflict",
            f"The batch gives a known `event_id` another score, first for person "
            f"{ids[merger.person[at]]!r} and item {item!r}. Send it with `on_conflict`: `replace` "
            "takes the new scores, and `keep` the old.",
        )
    return merger


def _merge(
    connection: sa.Connection, bank: Bank, sent: _Batch, on_conflict: OnConflict | None, window: int
) -> dict[str, int]:
    """Stores what these persons lack. Gives the fields of `Appended`."""
    batch = _not_erased(connection, bank, sent)
    batch.attempts["batch"] |= bank.n_batches + 1
    merger = _merger(connection, bank, batch, on_conflict)
    is_added = merger.is_added
    is_replaced = merger.replace_scores() if on_conflict == "replace" else np.zeros_like(is_added)
    added, n_replaced = merger.attempts[is_added], int(is_replaced.sum())
    n_late = int(np.count_nonzero(added["time"] < window))
    rewritten = np.unique(merger.person[is_replaced])
    grown = np.setdiff1d(merger.person[is_added], rewritten)
    for persons, is_rewritten in (grown, False), (rewritten, True):
        if len(persons):
            packed = dict(zip(batch.ids.gather(persons), merger.packed(persons), strict=True))
            responses.store(connection, bank, packed, is_rewritten=is_rewritten)
    if n_replaced:
        corrected = np.unique(merger.attempts["item"][is_replaced])
        items.note_corrections(connection, bank, corrected.tolist())
    if len(added) or n_replaced:
        n_known = len(np.unique(merger.person[: merger.n_stored]))
        catalog.change(
            connection,
            bank,
            n_persons=bank.n_persons + len(batch.ids) - n_known,
            n_responses=bank.n_responses + len(added),
            n_batches=bank.n_batches + 1,
            n_late=bank.n_late + n_late,
            score_counts=admission.stored_counts(bank, added["score"]),
        )
    return {
        "n_added": len(added),
        "n_duplicates": len(batch.person) - len(added) - n_replaced,
        "n_replaced": n_replaced,
        "n_late": n_late,
        "n_erased": len(sent.person) - len(batch.person),
    }
