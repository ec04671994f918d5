"""What the content team should look at. A flag stays open until somebody acknowledges it.

An acknowledged flag is not raised again while each new version still shows it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa
from pydantic import Field

from ogive_engine.schema.banks import BankItem
from ogive_engine.schema.diagnostics import Flag
from ogive_store.banks.catalog import Bank
from ogive_store.banks.tables import bank_flags
from ogive_store.database import Now
from ogive_store.webhooks.outbox import announce_each

_flag = bank_flags.c
Shown = Mapping[tuple[str, str], str]  # from item and code to the message


class OpenFlag(Flag):
    version: int = Field(description="The one that raised it.")
    raised_at: datetime
    is_current: bool = Field(description="Whether the newest version still shows it.")


def shown_by(items: Sequence[BankItem]) -> Shown:
    return {(item.id, flag.code): flag.message for item in items for flag in item.flags}


def record(connection: sa.Connection, bank: Bank, version: int, shown: Shown) -> None:
    """Of a new version, published or not. Hold the bank."""
    mine = bank.owns(bank_flags)
    rows = connection.execute(sa.select(_flag.item, _flag.code, _flag.is_current).where(mine))
    known = {(item, code): is_current for item, code, is_current in rows}
    if turned := [key for key, is_current in known.items() if is_current != (key in shown)]:
        this = _flag.item == sa.bindparam("name"), _flag.code == sa.bindparam("kind")
        connection.execute(
            bank_flags.update().where(mine, *this).values(is_current=~_flag.is_current),
            [{"name": item, "kind": code} for item, code in turned],
        )
    _forget_settled(connection, bank)
    if not (new := [key for key in shown if key not in known]):
        return
    connection.execute(
        bank_flags.insert().values(**bank.key, version=version, raised_at=Now(), is_current=True),
        [{"item": item, "code": code, "message": shown[item, code]} for item, code in new],
    )
    codes = defaultdict(list)
    for item, code in new:
        codes[item].append(code)
    about = {"bank": bank.name, "version": version}
    details = [about | {"item": item, "flags": own} for item, own in codes.items()]
    announce_each(connection, bank.tenant, "item.flagged", details)


def open_flags(
    connection: sa.Connection, bank: Bank, item: str | None = None
) -> dict[str, list[OpenFlag]]:
    query = bank_flags.select().where(bank.owns(bank_flags), _flag.acknowledged_at.is_(None))
    if item is not None:
        query = query.where(_flag.item == item)
    found = defaultdict(list)
    for row in connection.execute(query.order_by(_flag.version.desc(), _flag.code)):
        found[row.item].append(OpenFlag.model_validate(row._asdict()))
    return dict(found)


def acknowledge(
    connection: sa.Connection, bank: Bank, item: str, codes: Collection[str] | None
) -> list[str]:
    """Gives the codes that this closed. Hold the bank."""
    closing = bank_flags.update().where(
        bank.owns(bank_flags), _flag.item == item, _flag.acknowledged_at.is_(None)
    )
    if codes is not None:
        closing = closing.where(_flag.code.in_(codes))
    closed = sorted(connection.scalars(closing.values(acknowledged_at=Now()).returning(_flag.code)))
    _forget_settled(connection, bank)
    return closed


def _forget_settled(connection: sa.Connection, bank: Bank) -> None:
    settled = ~_flag.is_current, _flag.acknowledged_at.is_not(None)
    connection.execute(bank_flags.delete().where(bank.owns(bank_flags), *settled))
