"""Creates, lists and deletes banks, and adds and erases their responses."""

from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import Body, Path, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ogive_engine.read.inline import Id, Records, from_records
from ogive_engine.schema.base import Options
from ogive_service.heavy import heavy
from ogive_service.routing import Cursor, Limit, cut_page, new_router
from ogive_service.services import Running, Tenant
from ogive_store.banks import appending, catalog, erasure
from ogive_store.banks.merging import OnConflict
from ogive_store.banks.options import BankOptions
from ogive_store.database import lock

router = new_router("/v1/banks", "banks")

NewName = Annotated[str, Path(pattern="^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]


class Bank(BankOptions):
    model_config = ConfigDict(json_schema_extra=None, extra="ignore")

    name: str
    id: str = Field(description="Stands for the bank in the metrics.")
    published_version: int | None
    n_versions: int
    n_persons: int
    n_items: int
    n_responses: int = Field(description="With the repeated attempts.")
    n_late: int = Field(description="Responses that were older than the window when they arrived.")
    next_run_at: datetime | None
    created_at: datetime

    @classmethod
    def of(cls, bank: catalog.Bank) -> Self:
        return cls.model_validate(vars(bank) | dict(bank.options))


class BankPage(BaseModel):
    banks: list[Bank]
    next_cursor: str | None


class NewResponses(Options):
    """Either `records` or `dataset_id`."""

    records: Records | None = Field(
        None, examples=[[{"person": "ada", "item": "q1", "score": 1, "event_id": "e-1"}]]
    )
    dataset_id: str | None = Field(None, description="The id of an upload.")
    on_conflict: OnConflict | None = Field(
        None, description="For a known `event_id` with another score. Left out: 409."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.records is None) == (self.dataset_id is None):
            raise ValueError("give either `records` or `dataset_id`")
        return self


@router.put("/{name}", responses={201: {"model": Bank, "description": "The bank is new."}})
def put_bank(
    name: NewName, options: BankOptions, response: Response, running: Running, tenant: Tenant
) -> Bank:
    """Creates a bank, or replaces all its options."""
    with running.database.write() as connection:
        bank, is_new = catalog.put(connection, tenant, name, options, catalog.clock(connection))
    response.status_code = 201 if is_new else 200
    return Bank.of(bank)


@router.patch("/{name}")
def patch_bank(
    name: str,
    changes: Annotated[dict[str, Any], Body(examples=[{"gate": {"min_persons": 50}}])],
    running: Running,
    tenant: Tenant,
) -> Bank:
    """Changes only the options named, also inside `model`, `gate` and `schedule`.

    Null sets an option to null, where `PUT` allows that.
    """
    with running.database.write() as connection:
        lock(connection, f"banks {tenant}")
        present = catalog.get(connection, tenant, name).options.model_dump(mode="json")
        if isinstance(model := changes.get("model"), dict) and model.get("type") not in (
            None,
            present["model"]["type"],
        ):
            del present["model"]  # another type has other options
        try:
            options = BankOptions.model_validate(_patched(present, changes))
        except ValidationError as invalid:
            faults = [fault | {"loc": ("body", *fault["loc"])} for fault in invalid.errors()]
            raise RequestValidationError(faults) from None
        return Bank.of(catalog.put(connection, tenant, name, options, catalog.clock(connection))[0])


def _patched(present: Any, changes: Any) -> Any:
    if not (isinstance(present, dict) and isinstance(changes, dict)):
        return changes
    return present | {name: _patched(present.get(name), new) for name, new in changes.items()}


@router.get("")
def list_banks(
    running: Running, tenant: Tenant, cursor: Cursor = None, limit: Limit = 50
) -> BankPage:
    """Newest first."""
    with running.database.read() as connection:
        found, next_cursor = cut_page(catalog.page(connection, tenant, cursor, limit + 1), limit)
    return BankPage(banks=[Bank.of(bank) for bank in found], next_cursor=next_cursor)


@router.get("/{name}")
def read_bank(name: str, running: Running, tenant: Tenant) -> Bank:
    with running.database.read() as connection:
        return Bank.of(catalog.get(connection, tenant, name))


@router.delete("/{name}", status_code=204)
def delete_bank(name: str, running: Running, tenant: Tenant) -> None:
    """Removes the bank with its responses, versions and recalibrations. Uploads stay."""
    catalog.delete(running.database, tenant, name)


@router.post("/{name}/responses")
@heavy
def append_responses(
    name: str, request: NewResponses, running: Running, tenant: Tenant
) -> appending.Appended:
    """Safe to repeat: a response that the bank already has is passed over."""
    data = from_records(request.records or []) if request.dataset_id is None else request.dataset_id
    return appending.append(running.database, tenant, name, data, request.on_conflict)


@router.delete("/{name}/persons/{person:path}")
@heavy
def erase_person(name: str, person: Id, running: Running, tenant: Tenant) -> erasure.Erased:
    """Removes a person from the bank, from the datasets appended to it, and from their jobs."""
    erased = erasure.erase(running.database, tenant, name, person)
    running.workers.wake()
    return erased
