"""Reads a version's estimates from its JSON, and skips its diagnostics.

A night does this for two or three versions. They were validated when they were made, and to build
a `BankItem` of each item again would take longer than the night's fit.
"""

from datetime import datetime
from typing import Any

import msgspec
from pydantic import BaseModel

from ogive_engine.schema.banks import Parameters
from ogive_engine.schema.learning import LogitError
from ogive_engine.schema.results import ItemEstimate, StandardErrors


def _struct_like(record: type[BaseModel], **types: Any) -> Any:
    """With the record's attributes, and any further ones in `types`. All default to None."""
    types = dict.fromkeys(record.model_fields, Any) | types
    fields = [(name, kind if kind is Any else kind | None, None) for name, kind in types.items()]
    return msgspec.defstruct(record.__name__, fields, omit_defaults=True, gc=False)


Estimate = _struct_like(
    ItemEstimate,
    se=_struct_like(StandardErrors),
    logit_error=_struct_like(LogitError),
    edited_at=datetime,
)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[Estimate])  # type: ignore[valid-type]


def fields_of(document: bytes) -> dict[str, msgspec.Raw]:
    """Of a JSON object, with their values left unparsed."""
    return _FIELDS.decode(document)


def split(document: bytes) -> tuple[dict[str, msgspec.Raw], list[Any]]:
    """A version's other fields, and an `Estimate` for each of its items."""
    fields = fields_of(document)
    return fields, _ITEMS.decode(fields.pop("items"))


def for_prediction(document: bytes, version: int) -> Parameters:
    """Its items are `Estimate`s, so it serves to predict, and not to be shown."""
    fields, items = split(document)
    without_items = msgspec.json.encode(fields | {"version": version, "held": [], "items": []})
    return Parameters.model_validate_json(without_items).model_copy(update={"items": items})
