"""Item parameters from an earlier result, as the `anchors` of a new one."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive_engine.errors import InputError
from ogive_engine.export.escaping import unescape
from ogive_engine.read.formats.source import open_table
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.table import Table, tidy_all
from ogive_engine.read.values import interpret
from ogive_engine.schema.models import (
    Anchor,
    anchors_from_items,
    checked_anchor,
    items_with_origin,
    no_parameters,
)
from ogive_engine.schema.types import ITEM_TYPES

MAX_BYTES = 2**28
_PARAMETER = re.compile(
    r"(discrimination|difficulty|guessing|upper|reversed_from|n|population_(?:n|mean|sd))"
    r"|(thresholds|categories)_(\d+)"
    r"|scale_(intercept|slope|decimals|lowest|highest)"
)
_WORDS = {"item_type": [*ITEM_TYPES], "model": [*ITEM_TYPES], "link": ["logit", "probit"]}


def read_anchors(path: str | Path) -> dict[str, Anchor]:
    """From exported items, in any format that a table may have, or from JSON.

    The JSON may be a job, its result, a list of items, or anchors as a model takes them.
    """
    path = Path(path)
    if path.stat().st_size <= MAX_BYTES and (anchors := _anchors_in_json(path)):
        return anchors
    return anchors_from_items(items_in_file(path))


def items_in_file(path: Path) -> list[Mapping[str, Any]]:
    with open_table(path, ReadOptions(), MAX_BYTES) as table:
        return _items_in_table(table)


def _anchors_in_json(path: Path) -> dict[str, Anchor] | None:
    """None if the file is not JSON."""
    try:
        found = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return None
    found = found.get("result", found) if isinstance(found, dict) else found
    if isinstance(found, dict) and isinstance(items := found.get("items"), list):
        found = items_with_origin(found) if all(isinstance(i, dict) for i in items) else items
    if isinstance(found, dict) and all(isinstance(fields, dict) for fields in found.values()):
        return {name: checked_anchor(name, fields) for name, fields in found.items()}
    if isinstance(found, list) and all(isinstance(item, dict) and "id" in item for item in found):
        return anchors_from_items(found)
    raise no_parameters()


def _items_in_table(table: Table) -> list[Mapping[str, Any]]:
    names = [name.lower() for name in table.names]
    id_column = next((names.index(name) for name in ("id", "item") if name in names), None)
    blocks = list(table.blocks)
    if id_column is None or not blocks:
        raise no_parameters()
    cells = [tidy_all(column) for column in pl.concat(blocks)]
    ids = cells[id_column] if table.format == "parquet" else unescape(cells[id_column])
    items: list[dict[str, Any]] = [{"id": name} for name in ids]
    for name in {"status", "dimension", "testlet"}.intersection(names):
        for item, word in zip(items, cells[names.index(name)], strict=True):
            item[name] = word or None
    for name in _WORDS.keys() & names:
        for item, word in zip(items, cells[names.index(name)], strict=True):
            # An office's own table may have such a column, with words like "essay".
            item[name] = word if word in _WORDS[name] else None
    matches = [
        (m, column) for column, name in enumerate(names) if (m := _PARAMETER.fullmatch(name))
    ]
    for match, column in sorted(matches, key=lambda found: int(found[0][3] or 0)):
        meanings = interpret(cells[column].str.replace(",", "."))
        if (faulty := np.isnan(meanings.number) & ~meanings.blank).any():
            raise InputError(
                "invalid_anchors",
                f"The value at {table.place(column, faulty.argmax())} is not a number. Correct it.",
            )
        for row in np.flatnonzero(~meanings.blank):
            if match[1]:
                items[row][match[1]] = float(meanings.number[row])
            elif match[4]:
                items[row].setdefault("scale", {})[match[4]] = float(meanings.number[row])
            else:
                items[row].setdefault(match[2], []).append(float(meanings.number[row]))
    return [item for item in items if item["id"]]
