"""A bank's items: the numbers that its log knows them by, and the owner's rules."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import sqlalchemy as sa

from ogive_engine.errors import InputError, name_some
from ogive_engine.schema.banks import ItemRule, ItemState
from ogive_store.banks import catalog
from ogive_store.banks.catalog import Bank
from ogive_store.banks.tables import bank_items
from ogive_store.errors import TooLarge, not_found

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


def in_parts(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """Few enough for one statement."""
    return (ids[start : start + 5_000] for start in range(0, len(ids), 5_000))


def register(connection: sa.Connection, bank: Bank, ids: Sequence[str]) -> list[int]:
    """The number of each of these distinct items, adding those that are new. Hold the bank."""
    numbers: dict[str, int] = {}
    query = sa.select(bank_items.c.id, bank_items.c.number).where(bank.owns(bank_items))
    for some in in_parts(ids):
        numbers |= dict(connection.execute(query.where(bank_items.c.id.in_(some))).all())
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
    numbers |= new
    return [numbers[name] for name in ids]


def ids_by_number(connection: sa.Connection, bank: Bank) -> list[str]:
    """An item keeps its number for good."""
    query = sa.select(bank_items.c.id).where(bank.owns(bank_items)).order_by(bank_items.c.number)
    return list(connection.scalars(query))


def rules(connection: sa.Connection, bank: Bank) -> dict[str, ItemRule]:
    """Of the items that have one."""
    item = bank_items.c
    ruled = sa.or_(item.state != "active", item.edited_at.is_not(None))
    rows = connection.execute(bank_items.select().where(bank.owns(bank_items), ruled))
    return {row.id: ItemRule(state=row.state, edited_at=row.edited_at) for row in rows}


def rule_of(connection: sa.Connection, bank: Bank, item: str) -> ItemRule:
    row = connection.execute(bank_items.select().where(_is(bank, item))).first()
    if row is None:
        raise not_found("item", item)
    return ItemRule(state=row.state, edited_at=row.edited_at)


def set_state(connection: sa.Connection, bank: Bank, item: str, state: ItemState) -> ItemRule:
    connection.execute(bank_items.update().where(_is(bank, item)).values(state=state))
    return rule_of(connection, bank, item)


def reset(connection: sa.Connection, bank: Bank, item: str, edited_at: datetime) -> ItemRule:
    values = {"state": "active", "edited_at": edited_at.isoformat()}
    connection.execute(bank_items.update().where(_is(bank, item)).values(values))
    return rule_of(connection, bank, item)


def _is(bank: Bank, item: str) -> sa.ColumnElement[bool]:
    return sa.and_(bank.owns(bank_items), bank_items.c.id == item)
