"""An old version, in the little that it takes to read it, score with it and roll back to it.

The history already holds each item's id, count, slope and difficulty. The other parameters are
stored field by field, which compresses well. Parameters stay exact; errors keep two digits.
"""

import zlib
from typing import Any

import polars as pl
from pydantic_core import from_json, to_json

from ogive_engine.schema.banks import BankItem, Parameters
from ogive_engine.schema.results import ItemEstimate

IN_VERSION = [name for name in Parameters.model_fields if name not in ("version", "held")]
_IN_HISTORY = "n", "discrimination", "difficulty", "change"
_ERRORS = "se", "logit_error"
_KEPT = [
    name
    for name in dict.fromkeys([*ItemEstimate.model_fields, "edited_at", "skills", *_ERRORS])
    if name in BankItem.model_fields and name not in ("id", "intercept", *_IN_HISTORY)
]


def reduced(document: bytes, history: pl.DataFrame) -> tuple[bytes, pl.DataFrame]:
    parameters = from_json(document)
    fields = {name: [item.get(name) for item in parameters["items"]] for name in _KEPT}
    fields |= {name: _rounded(fields[name]) for name in _ERRORS if name in fields}
    rounded = history.with_columns(pl.col("se", "shift").round_sig_figs(2))
    return to_json(parameters | {"items": fields}), rounded


def expanded(rest: bytes, history: pl.DataFrame) -> bytes:
    """The document again, with the defaults in place of what was dropped."""
    parameters = from_json(rest)
    items = history.select(*_IN_HISTORY, id="item").to_dicts()
    for name, values in parameters["items"].items():
        for item, value in zip(items, values, strict=True):
            if value is not None:
                item[name] = value
    for item in items:
        if None not in (item["discrimination"], item["difficulty"]):
            item["intercept"] = -item["discrimination"] * item["difficulty"]
    whole = Parameters.model_validate(parameters | {"items": items, "held": [], "version": 0})
    return whole.model_dump_json(include=set(IN_VERSION)).encode()


def remainder(result: bytes) -> bytes:
    """What the result of a version's job adds to the version, compressed."""
    rest = {name: value for name, value in from_json(result).items() if name not in IN_VERSION}
    return zlib.compress(to_json(rest), 9)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(part) for name, part in value.items() if part is not None}
    if isinstance(value, list):
        return [_rounded(part) for part in value]
    return float(f"{value:.2g}") if isinstance(value, float) else value
