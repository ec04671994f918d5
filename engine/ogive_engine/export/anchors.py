"""Item parameters from an earlier result, as the `anchors` of a new one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ogive_engine.export.saved import SavedTable, saved_json
from ogive_engine.schema.models import (
    Anchor,
    anchors_from_items,
    checked_anchor,
    items_with_origin,
    no_parameters,
)
from ogive_engine.schema.types import ITEM_TYPES

_PARAMETER = re.compile(
    r"(?P<single>discrimination|difficulty|guessing|upper|reversed_from|n|population_(n|mean|sd))"
    r"|(?P<list>thresholds|categories)_(?P<place>\d+)"
    r"|scale_(?P<of_scale>intercept|slope|decimals|lowest|highest)"
)
_WORDS = {"item_type": [*ITEM_TYPES], "model": [*ITEM_TYPES], "link": ["logit", "probit"]}


def read_anchors(path: str | Path) -> dict[str, Anchor]:
    """From exported items, in any format that a table may have, or from JSON.

    The JSON may be a job, its result, a list of items, or anchors as a model takes them.
    """
    path = Path(path)
    if (found := saved_json(path)) is not None and (anchors := _anchors_in(found)):
        return anchors
    return anchors_from_items(items_in_table(path))


def _anchors_in(found: Any) -> dict[str, Anchor]:
    if isinstance(found, dict) and isinstance(items := found.get("items"), list):
        found = items_with_origin(found) if all(isinstance(i, dict) for i in items) else items
    if isinstance(found, dict) and all(isinstance(fields, dict) for fields in found.values()):
        return {name: checked_anchor(name, fields) for name, fields in found.items()}
    if isinstance(found, list) and all(isinstance(item, dict) and "id" in item for item in found):
        return anchors_from_items(found)
    raise no_parameters()


def items_in_table(path: Path) -> list[Mapping[str, Any]]:
    if (table := SavedTable.read(path, ("id", "item"))) is None:
        raise no_parameters()
    items: list[dict[str, Any]] = [{"id": name} for name in table.ids]
    for name in {"status", "dimension", "testlet"}.intersection(table.names):
        for item, word in zip(items, table.texts(name), strict=True):
            item[name] = word or None
    for name in _WORDS.keys() & table.names:
        for item, word in zip(items, table.texts(name), strict=True):
            # An office's own table may have such a column, with words like "essay".
            item[name] = word if word in _WORDS[name] else None
    matches = [(m, at) for at, name in enumerate(table.names) if (m := _PARAMETER.fullmatch(name))]
    for match, column in sorted(matches, key=lambda found: int(found[0]["place"] or 0)):
        for row, number in table.numbers(column, "invalid_anchors").items():
            if match["single"]:
                items[row][match["single"]] = number
            elif match["of_scale"]:
                items[row].setdefault("scale", {})[match["of_scale"]] = number
            else:
                items[row].setdefault(match["list"], []).append(number)
    return [item for item in items if item["id"]]
