"""Adds responses to a bank's log, once each however often they are sent."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray
from pydantic import Field

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.log import highest_score
from ogive_engine.errors import InputError
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.dataset import Dataset
from ogive_engine.read.repeats import NO_TIME
from ogive_engine.schema.base import Record
from ogive_store import datasets
from ogive_store.banks import catalog, items, responses
from ogive_store.banks.catalog import Bank
from ogive_store.banks.tables import bank_persons, bank_sources
from ogive_store.database import Database, upsert
from ogive_store.errors import Conflict, NotFound, TooLarge
from ogive_store.formats import FORMAT

MAX_APPENDED = 20_000_000
MAX_PER_PERSON = 1_000_000
# The size of a transaction, which on SQLite keeps all other writers waiting.
_RESPONSES_AT_ONCE, _PERSONS_AT_ONCE = 200_000, 5_000


class Appended(Record):
    n_added: int
    n_duplicates: int = Field(description="The responses that the bank already had.")


def append(database: Database, tenant: str, name: str, data: str | Dataset) -> Appended:
    """`data` is a stored dataset's id, or inline data. If it is cut short, send it again.

    Whatever could refuse the batch is settled by the first of its transactions.
    """
    with database.read() as connection:
        bank, now = catalog.get(connection, tenant, name), catalog.clock(connection)
    dataset = _load(database, tenant, data) if isinstance(data, str) else data
    _check(dataset, bank)
    person, attempts = _attempts(dataset, round(now * 1e6))
    used = np.flatnonzero(np.bincount(attempts["item"]))
    numbers = np.zeros(len(dataset.items), np.int32)
    ids, n_added, n_tried = dataset.persons["id"], 0, 0
    is_kept = np.ones(len(ids), bool)
    for part in _whole_persons(person):
        with database.write(adds_data=True) as connection:
            previous, bank = bank, catalog.held(connection, bank)
            if part.start == 0:
                if isinstance(data, str):
                    ids = _add_source(connection, bank, data, dataset) + ids
                names = dataset.items["id"].gather(used).to_list()
                numbers[used] = items.register(connection, bank, names)
                attempts["item"] = numbers[attempts["item"]]
                _require_room(connection, bank, ids, person[part.stop :], attempts[part.stop :])
            if isinstance(data, str) and bank.n_erasures != previous.n_erasures:
                is_kept = _still_listed(connection, tenant, data, dataset)
            kept = is_kept[person[part]]
            persons, own = np.unique(person[part][kept], return_inverse=True)
            new = attempts[part][kept]
            new["batch"] = bank.n_batches + 1
            n_added += _merge(connection, bank, ids.gather(persons).to_list(), own, new)
            n_tried += len(new)
    return Appended(n_added=n_added, n_duplicates=n_tried - n_added)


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


def _add_source(connection: sa.Connection, bank: Bank, dataset_id: str, dataset: Dataset) -> str:
    """Gives the prefix of its persons. That is kept, since an erasure changes the digest."""
    row = bank.key | {"dataset_id": dataset_id, "prefix": _prefix(dataset)}
    this = bank.owns(bank_sources), bank_sources.c.dataset_id == dataset_id
    connection.execute(upsert(connection, bank_sources).on_conflict_do_nothing(), row)
    return str(connection.scalar(sa.select(bank_sources.c.prefix).where(*this)))


def _still_listed(connection: sa.Connection, tenant: str, dataset_id: str, loaded: Dataset) -> Mask:
    """Which of the persons have not been erased since. They leave the dataset before the log."""
    with suppress(NotFound):
        datasets.get(connection, tenant, dataset_id, hold=True)
        listed = datasets.stored_frame(tenant, dataset_id, "persons").read(connection)
        assert listed is not None
        return loaded.persons["id"].is_in(listed["id"].implode()).to_numpy()
    raise Conflict(
        "erased_meanwhile",
        "While this dataset was being appended, it was deleted and a person was erased, so the "
        "rest was not added. Upload it again without that person, and append that.",
    )


def _require_room(
    connection: sa.Connection, bank: Bank, ids: pl.Series, person: Ints, attempts: NDArray[Any]
) -> None:
    """Refuses now what `_merge` would refuse in a later transaction."""
    n_new = np.bincount(person, minlength=len(ids))
    if not len(person):
        return
    long = bank_persons.c.n_responses > MAX_PER_PERSON - int(n_new.max())
    known = connection.scalars(sa.select(bank_persons.c.id).where(bank.owns(bank_persons), long))
    at_risk = (n_new > MAX_PER_PERSON) | ((n_new > 0) & ids.is_in(known.all()).to_numpy())
    for at in np.flatnonzero(at_risk).tolist():
        stored = responses.packed_of(connection, bank, [ids[at]]).get(ids[at], b"")
        new = attempts[person == at]
        is_new = _are_new([stored], np.zeros(len(new), np.int32), new)
        _row(ids[at], stored + new[is_new].tobytes())


def _check(dataset: Dataset, bank: Bank) -> None:
    """A log cannot be corrected, so whatever would stop a recalibration is refused here."""
    if weighted := {"weight", "count"} & set(dataset.persons.columns):
        raise InputError(
            "weighted_data",
            f"A bank counts each person once. Upload the file without `{weighted.pop()}`.",
        )
    if "rater" in dataset.cells:
        raise InputError("rated_data", "A bank does not tell raters apart. Leave out `rater`.")
    items.check_ids(dataset.persons["id"])
    items.check_ids(dataset.items["id"])
    model, value = bank.options.model, dataset.cells["value"].to_numpy()
    highest = MAX_SCORE if (stated := highest_score(model)) is None else stated
    wrong = (value < 0) | (value > highest) | (value != np.round(value))
    if wrong.any():
        cell = dataset.cells.row(int(wrong.argmax()), named=True)
        raise InputError(
            "invalid_score",
            f"The value {cell['value']:g} at {dataset.locate(cell['person'], cell['item'])} is not "
            f"a whole score from 0 to {highest}, as this bank's {model.type!r} model needs. If it "
            "means 'not observed', send null, or list it under `missing` when uploading.",
        )


def _attempts(dataset: Dataset, now: int) -> tuple[Ints, NDArray[Any]]:
    """Each one's person, and the attempts with the dataset's own item numbers; sorted by person."""
    cells = dataset.cells
    # A mere order is no date: such attempts are dated now, and stored in that order.
    is_dated = dataset.summary.times != "order"
    order = "^(person|repeat)$" if is_dated else "^(person|time)$"
    cells = cells.sort(cells.select(pl.col(order)).columns, maintain_order=True)
    attempts = np.zeros(cells.height, responses.ATTEMPT)
    attempts["item"], attempts["score"] = cells["item"].to_numpy(), cells["value"].to_numpy()
    attempts["time"], attempts["event"] = now, NO_TIME
    if "time" in cells:
        times = cells["time"].cast(pl.Int64)
        attempts["time"] = times.fill_null(now).to_numpy() if is_dated else now
        attempts["event"] = times.fill_null(NO_TIME).to_numpy()
    if "event_id" in cells:
        ids = cells["event_id"]
        digests = (hashlib.blake2b(i.encode(), digest_size=8).digest() for i in ids.drop_nulls())
        attempts["event"][ids.is_not_null().to_numpy()] = np.frombuffer(b"".join(digests), "<i8")
    return cells["person"].to_numpy(), attempts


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


def _merge(
    connection: sa.Connection, bank: Bank, ids: list[str], person: Ints, new: NDArray[Any]
) -> int:
    """Stores the attempts that these persons lack, and counts them."""
    stored = responses.packed_of(connection, bank, ids)
    is_new = _are_new([stored.get(name, b"") for name in ids], person, new)
    if not is_new.any():
        return 0
    changed, starts = np.unique(person[is_new], return_index=True)
    rows = [
        bank.key | _row(ids[at], stored.get(ids[at], b"") + own.tobytes())
        for at, own in zip(changed.tolist(), np.split(new[is_new], starts[1:]), strict=True)
    ]
    insert = upsert(connection, bank_persons)
    replacing = {name: insert.excluded[name] for name in ("n_responses", "last_time", "responses")}
    connection.execute(
        insert.on_conflict_do_update(index_elements=bank_persons.primary_key, set_=replacing), rows
    )
    n_added = int(is_new.sum())
    catalog.change(
        connection,
        bank,
        n_persons=bank.n_persons + len(ids) - len(stored),
        n_responses=bank.n_responses + n_added,
        n_batches=bank.n_batches + 1,
    )
    return n_added


def _are_new(packed: list[bytes], person: Ints, new: NDArray[Any]) -> Mask:
    earlier, old = responses.unpack(packed)
    keys = {field: np.append(old[field], new[field]) for field in ("item", "event")}
    events = pl.DataFrame({"person": np.append(earlier, person), **keys}).to_struct()
    return events.is_first_distinct().to_numpy()[len(old) :]


def _row(person: str, packed: bytes) -> dict[str, Any]:
    times = np.frombuffer(packed, responses.ATTEMPT)["time"]
    if len(times) > MAX_PER_PERSON:
        raise TooLarge(
            "too_many_responses",
            f"One person would have over {MAX_PER_PERSON:,} responses, which is the limit. "
            "Check that the right column names the persons.",
        )
    sizes = {"n_responses": len(times), "last_time": int(times.max())}
    return {"id": person, "format": FORMAT, "responses": packed} | sizes
