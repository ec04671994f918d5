"""An old version, in the little that it takes to read it, score with it and roll back to it.

The history already holds each item's id, count, slope and difficulty. The other parameters are
stored field by field, which compresses well. Parameters stay exact; errors keep two digits.
"""

import zlib
from operator import attrgetter

import msgspec
import polars as pl
from pydantic_core import from_json

from ogive_engine.schema.banks import Parameters, Recalibration
from ogive_store.banks import estimates

IN_VERSION = [name for name in Parameters.model_fields if name not in ("version", "held")]
_IN_HISTORY = "n", "discrimination", "difficulty", "change"
_ERRORS = "se", "logit_error"
_KEPT = [
    name
    for name in estimates.Estimate.__struct_fields__
    if name not in ("id", "intercept", *_IN_HISTORY)
]
_ROUNDING = msgspec.json.Decoder(float_hook=lambda text: float(f"{float(text):.2g}"))


def reduced(document: bytes, history: pl.DataFrame) -> tuple[bytes, pl.DataFrame]:
    others, items = estimates.split(document)
    fields = {name: list(map(attrgetter(name), items)) for name in _KEPT}
    fields |= {name: _ROUNDING.decode(msgspec.json.encode(fields[name])) for name in _ERRORS}
    rounded = history.with_columns(pl.col("se", "shift").round_sig_figs(2))
    return msgspec.json.encode(others | {"items": fields}), rounded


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


def remainder(result: Recalibration) -> bytes:
    """What the result of a version's job adds to the version, compressed."""
    return zlib.compress(result.model_dump_json(exclude=set(IN_VERSION)).encode())


def remainder_of(stored: bytes) -> bytes:
    """The same from a stored result, which may be whole."""
    if not is_whole(stored):
        return stored
    fields = estimates.fields_of(stored)
    rest = {name: value for name, value in fields.items() if name not in IN_VERSION}
    return zlib.compress(msgspec.json.encode(rest))


def is_whole(result: bytes) -> bool:
    """A whole result is plain JSON."""
    return result.startswith(b"{")
