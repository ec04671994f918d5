"""One item of a bank: its history, and what its owner decides about it."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Body
from pydantic import BaseModel, Field

from ogive_engine.read.inline import Id, Time
from ogive_engine.schema.banks import Change, ItemRule, ItemState
from ogive_engine.schema.base import Options
from ogive_service.heavy import heavy
from ogive_service.routing import new_router
from ogive_service.services import Running, Tenant
from ogive_store.banks import catalog, items, versions

router = new_router("/v1/banks/{name}/items", "banks")

_HISTORY = 100


class ItemVersion(BaseModel):
    version: int
    change: Change
    n: int
    discrimination: float | None
    difficulty: float | None
    se: float | None = Field(description="Of the difficulty.")
    shift: float | None = Field(description="Of the difficulty from its baseline, if tested.")
    flagged: bool


class ItemHistory(ItemRule):
    id: str
    history: list[ItemVersion] = Field(description="In the last 100 versions ever published.")


class NewState(Options):
    state: ItemState = Field(examples=["pinned"])


class Edit(Options):
    edited_at: Time | None = Field(None, description="Left out: now.")


@router.get("/{item:path}")
@heavy
def read_bank_item(name: str, item: Id, running: Running, tenant: Tenant) -> ItemHistory:
    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        rule = items.rule_of(connection, bank, item)
        rows = versions.history(connection, bank, _HISTORY, item).to_dicts()
    return ItemHistory(id=item, history=[ItemVersion(**row) for row in rows], **dict(rule))


@router.put("/{item:path}")
def set_item_state(
    name: str, item: Id, request: NewState, running: Running, tenant: Tenant
) -> ItemRule:
    """From the next version on, a pinned item keeps its parameters and a retired one has none."""
    with running.database.write() as connection:
        bank = catalog.get(connection, tenant, name)
        return items.set_state(connection, bank, item, request.state)


@router.post("/{item:path}/reset")
def reset_item(
    name: str,
    item: Id,
    running: Running,
    tenant: Tenant,
    edit: Annotated[Edit | None, Body()] = None,
) -> ItemRule:
    """After an edit: the next version takes the item as new, from its later responses alone."""
    with running.database.write() as connection:
        now = datetime.fromtimestamp(catalog.clock(connection), UTC)
        bank = catalog.get(connection, tenant, name)
        return items.reset(connection, bank, item, (edit and edit.edited_at) or now)
