"""A bank's items: the numbers that its log knows them by, and the owner's rules."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

import sqlalchemy as sa

from ogive_engine.data.skills import SEPARATOR
from ogive_engine.errors import InputError, name_some
from ogive_engine.schema.banks import ItemRule
from ogive_store.banks import catalog
from ogive_store.banks.catalog import Bank
from ogive_store.banks.tables import bank_items, banks
from ogive_store.errors import TooLarge, not_found

T = TypeVar("T")

# Half of the engine's limit, since a fit may need a fixed copy of each.
MAX_ITEMS = 100_000
# Postgres indexes at most about 2,700 bytes.
MAX_ID_LENGTH = 500


def check_ids(ids: Iterable[str]) -> None:
    if faulty := [name[:40] for name in ids if len(name) > MAX_ID_LENGTH or "\0" in name]:
        raise InputError(
            "invalid_ids",
            f"In a bank an id has at most {MAX_ID_LENGTH} characters, and no NUL. "
            f"Change those that begin with {name_some(faulty)}.",
        )


def in_parts(ids: Sequence[T]) -> Iterator[Sequence[T]]:
    """Few enough for one statement."""
    return (ids[start : start + 5_000] for start in range(0, len(ids), 5_000))


def register(
    connection: sa.Connection,
    bank: Bank,
    ids: Sequence[str],
    skills: Sequence[Sequence[str]] | None = None,
) -> list[int]:
    """The number of each of these distinct items, adding those that are new. Hold the bank.

    An item keeps every skill that it has been logged with.
    """
    item, numbers, logged = bank_items.c, {}, {}
    query = sa.select(item.id, item.number, item.logged_skills).where(bank.owns(bank_items))
    for some in in_parts(ids):
        for name, number, own in connection.execute(query.where(item.id.in_(some))):
            numbers[name], logged[name] = number, own
    wider = {}
    for name, sent in zip(ids, skills, strict=True) if skills else ():
        if not (known := set(_split(logged.get(name)))).issuperset(sent):
            check_ids(sent)
            wider[name] = SEPARATOR.join(sorted(known.union(sent)))
    new = {name: at for at, name in enumerate((i for i in ids if i not in numbers), bank.n_items)}
    if bank.n_items + len(new) > MAX_ITEMS:
        raise TooLarge(
            "too_many_items",
            f"The bank would have {bank.n_items + len(new):,} items, and the limit is "
            f"{MAX_ITEMS:,}. Check that the right column names the items, or use several banks.",
        )
    if new:
        rows = [bank.key | {"id": i, "number": at, "state": "active"} for i, at in new.items()]
        connection.execute(bank_items.insert(), rows)
        catalog.change(connection, bank, n_items=bank.n_items + len(new))
    if wider:
        update = bank_items.update().where(bank.owns(bank_items), item.id == sa.bindparam("name"))
        connection.execute(update, [{"name": i, "logged_skills": own} for i, own in wider.items()])
    if wider.keys() - new.keys():
        _count_edit(connection, bank)
    numbers |= new
    return [numbers[name] for name in ids]


def ids_by_number(connection: sa.Connection, bank: Bank) -> list[str]:
    """An item keeps its number for good."""
    query = sa.select(bank_items.c.id).where(bank.owns(bank_items)).order_by(bank_items.c.number)
    return list(connection.scalars(query))


def rules(connection: sa.Connection, bank: Bank) -> dict[str, ItemRule]:
    """Of the items that have one."""
    item = bank_items.c
    given = item.edited_at, item.skills, item.difficulty, item.corrected_at
    ruled = sa.or_(item.state != "active", *(c.is_not(None) for c in given))
    rows = connection.execute(bank_items.select().where(bank.owns(bank_items), ruled))
    return {row.id: _rule(row) for row in rows}


def rule_of(connection: sa.Connection, bank: Bank, item: str) -> ItemRule:
    return _rule(row_of(connection, bank, item))


def row_of(connection: sa.Connection, bank: Bank, item: str) -> sa.Row[Any]:
    row = connection.execute(bank_items.select().where(_is(bank, item))).first()
    if row is None:
        raise not_found("item", item)
    return row


def change(connection: sa.Connection, bank: Bank, item: str, **values: Any) -> ItemRule:
    """Hold the bank. `skills` are a list, or None for those of the log."""
    if values.get("skills") is not None:
        values["skills"] = SEPARATOR.join(sorted(set(values["skills"])))
    connection.execute(bank_items.update().where(_is(bank, item)).values(values))
    _count_edit(connection, bank)
    return rule_of(connection, bank, item)


def note_corrections(connection: sa.Connection, bank: Bank, numbers: Sequence[int]) -> None:
    """Past scores of these items are changing."""
    now = datetime.fromtimestamp(catalog.clock(connection), UTC).isoformat()
    update = bank_items.update().where(bank.owns(bank_items)).values(corrected_at=now)
    for some in in_parts(numbers):
        connection.execute(update.where(bank_items.c.number.in_(some)))


def skills(connection: sa.Connection, bank: Bank) -> dict[str, list[str]]:
    """Of the items that have any: the owner's, or else those of the log."""
    own = sa.func.coalesce(bank_items.c.skills, bank_items.c.logged_skills)
    query = sa.select(bank_items.c.id, own).where(bank.owns(bank_items), own != "")
    return {item: _split(joined) for item, joined in connection.execute(query)}


def _rule(row: sa.Row[Any]) -> ItemRule:
    return ItemRule(
        state=row.state,
        edited_at=row.edited_at,
        skills=None if row.skills is None else _split(row.skills),
        difficulty=row.difficulty,
        corrected_at=row.corrected_at,
    )


def _split(skills: str | None) -> list[str]:
    return skills.split(SEPARATOR) if skills else []


def _count_edit(connection: sa.Connection, bank: Bank) -> None:
    catalog.change(connection, bank, n_edits=banks.c.n_edits + 1)


def _is(bank: Bank, item: str) -> sa.ColumnElement[bool]:
    return sa.and_(bank.owns(bank_items), bank_items.c.id == item)
