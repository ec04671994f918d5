"""A bank's items: their flags, their histories, and what the owner decides about them."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal

from fastapi import Body, Query, Response
from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from ogive_engine.read.inline import Id, Ids, Time
from ogive_engine.schema.banks import BankItem, Change, ItemRule, ItemState
from ogive_engine.schema.base import Options
from ogive_engine.schema.diagnostics import FlagCode
from ogive_engine.schema.models import Location
from ogive_service.banks.source import Source
from ogive_service.heavy import heavy
from ogive_service.jobs.answers import Once
from ogive_service.jobs.outputs import RowCursor, RowLimit
from ogive_service.routing import json_response, new_router
from ogive_service.services import Running, Tenant
from ogive_store.banks import catalog, flags, items, versions
from ogive_store.banks.corrections import Corrected, Correction, correct
from ogive_store.banks.flags import OpenFlag

router = new_router("/v1/banks/{name}/items", "banks")

_HISTORY = 100
_PLAIN = ItemRule()
_WAITING = BankItem(id="", status="no_responses", n=0, change="waiting").model_dump()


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
    open_flags: list[OpenFlag]
    history: list[ItemVersion] = Field(description="In the last 100 versions ever published.")


class ListedBankItem(BankItem):
    state: ItemState
    open_flags: list[OpenFlag] = Field(description="Raised by any version, and not acknowledged.")


class BankItemPage(BaseModel):
    version: int | None = Field(description="The published one.")
    items: list[ListedBankItem]
    next_cursor: str | None


class ItemChanges(Options):
    """What is left out stays as it is."""

    state: ItemState = Field("active", examples=["pinned"])
    skills: Ids | None = Field(None, max_length=100, description="Null: those of the log.")
    difficulty: Location | None = Field(None, description="Stands in until it has an estimate.")


class Acknowledgement(Options):
    flags: list[FlagCode] | None = Field(None, description="Left out: all the open ones.")


class Acknowledged(BaseModel):
    acknowledged: list[str]


class Edit(Options):
    edited_at: Time | None = Field(None, description="Left out: now.")


@router.get("", response_model=BankItemPage)
@heavy
def list_bank_items(
    name: str,
    running: Running,
    tenant: Tenant,
    flag: Annotated[Literal[FlagCode, "any"] | None, Query(description="An open one.")] = None,
    skill: str | None = None,
    cursor: RowCursor = None,
    limit: RowLimit = 1_000,
) -> Response:
    """The published items with their fit, then those that await their first version."""
    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        raised, rules = flags.open_flags(connection, bank), items.rules(connection, bank)
        ids, version = items.ids_by_number(connection, bank), bank.published_version
    source = Source.of(running, bank)
    described, skills = {} if version is None else _described(source, version), source.skills()
    matching = [
        item
        for item in dict.fromkeys([*described, *ids])
        if (flag is None or any(flag in ("any", own.code) for own in raised.get(item, ())))
        and (skill is None or skill in skills.get(item, ()))
    ]
    offset, listed = int(cursor or 0), []
    for item in matching[offset : offset + limit]:
        rule = rules.get(item, _PLAIN)
        fields = described.get(item) or _WAITING | {"id": item}
        now = {"state": rule.state, "skills": skills.get(item), "open_flags": raised.get(item, [])}
        listed.append(fields | now)
    next_cursor = str(offset + limit) if len(matching) > offset + limit else None
    return json_response(to_json({"version": version, "items": listed, "next_cursor": next_cursor}))


@lru_cache(maxsize=2)
def _described(source: Source, version: int) -> dict[str, dict[str, Any]]:
    with source.database.read() as connection:
        document = from_json(versions.document(connection, source.bank, version))
    return {item["id"]: item for item in document["items"]}


@router.get("/{item:path}")
@heavy
def read_bank_item(name: str, item: Id, running: Running, tenant: Tenant) -> ItemHistory:
    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        rule = items.rule_of(connection, bank, item)
        rows = versions.history(connection, bank, _HISTORY, item).to_dicts()
        raised = flags.open_flags(connection, bank, item).get(item, [])
    rule = rule.model_copy(update={"skills": Source.of(running, bank).skills().get(item)})
    history = [ItemVersion(**row) for row in rows]
    return ItemHistory(id=item, open_flags=raised, history=history, **dict(rule))


@router.put("/{item:path}")
def change_item(
    name: str, item: Id, request: ItemChanges, running: Running, tenant: Tenant
) -> ItemRule:
    """From the next version on, a pinned item keeps its parameters and a retired one has none.

    `skills` or a `difficulty` also adds an item that nobody has answered yet.
    """
    changes = request.model_dump(exclude_unset=True)
    with running.database.write() as connection:
        bank = catalog.get(connection, tenant, name, hold=True)
        if changes.keys() - {"state"}:
            items.check_ids([item, *(request.skills or ())])
            items.register(connection, bank, [item])
        if not changes:
            return items.rule_of(connection, bank, item)
        return items.change(connection, bank, item, **changes)


@router.post("/{item:path}/acknowledge")
def acknowledge_flags(
    name: str,
    item: Id,
    running: Running,
    tenant: Tenant,
    request: Annotated[Acknowledgement | None, Body()] = None,
) -> Acknowledged:
    """Closes open flags. One comes back only after a version has been without it."""
    with running.database.write() as connection:
        bank = catalog.get(connection, tenant, name, hold=True)
        items.row_of(connection, bank, item)
        closed = flags.acknowledge(connection, bank, item, request.flags if request else None)
    return Acknowledged(acknowledged=closed)


@router.post("/{item:path}/corrections")
@heavy
def correct_scores(
    name: str, item: Id, request: Correction, running: Running, tenant: Tenant, once: Once
) -> Corrected:
    """Changes the item's past scores in the log. The next version fits it afresh.

    Send an `Idempotency-Key`: a reversal that is repeated would undo itself.
    """
    with running.database.write() as connection:
        bank = catalog.get(connection, tenant, name, hold=True)
        return correct(connection, bank, item, request, once)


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
        bank = catalog.get(connection, tenant, name, hold=True)
        edited_at = ((edit and edit.edited_at) or now).isoformat()
        return items.change(connection, bank, item, state="active", edited_at=edited_at)
