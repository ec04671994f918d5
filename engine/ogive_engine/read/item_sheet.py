"""One table that describes the items: item, key, type, maximum, reversed, dimension, testlet."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress, starmap
from pathlib import Path
from typing import Any

import polars as pl

from ogive_engine.errors import InputError, name_some
from ogive_engine.read.formats.source import open_table
from ogive_engine.read.key import key_from_rows
from ogive_engine.read.names import USUAL_NAMES, plain
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.table import brief, tidy_row
from ogive_engine.read.values import WORDS, is_blank

MAX_BYTES = 2**26
_HEADINGS = {
    "item": [*USUAL_NAMES["item"], "id", "name"],
    "key": ["key", "answer", "correct", "correctanswer", "rightanswer", "answerkey"],
    "type": ["type", "itemtype", "model"],
    "maximum": ["maximum", "max", "maxscore"],
    "reversed": ["reversed", "reverse"],
    "dimension": ["dimension"],
    "testlet": ["testlet"],
}


@dataclass(frozen=True)
class ItemSheet:
    key: dict[str, str] = field(default_factory=dict)  # for `ReadOptions`
    # Those of `item_types`, `max_score`, `reverse`, `dimensions` and `testlets` that it fills.
    model_options: dict[str, Any] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # its other columns


def read_item_sheet(path: str | Path, encoding: str = "utf-8") -> ItemSheet:
    """From a table in any format. A bare key will do too: two columns, two rows, or JSON."""
    path = Path(path)
    if (key := _key_in_json(path)) is not None:
        return ItemSheet(key)
    rows = _rows(path, encoding)
    for at, row in enumerate(rows[:10]):
        if "item" in (places := _places(row)) and len(places) > 1:
            unread = [name for n, name in enumerate(row) if name and n not in places.values()]
            columns = {name: [row[n] for row in rows[at + 1 :]] for name, n in places.items()}
            return _from_columns(columns, unread)
    if len(rows) > 2 and len(rows[0]) > 2:
        raise _faulty(
            f"The item sheet needs a column 'item', and one of {name_some(list(_HEADINGS)[1:])}; "
            f"it has {name_some(rows[0])}. Rename them."
        )
    return ItemSheet(key_from_rows(rows))


def _key_in_json(path: Path) -> dict[str, str] | None:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES)
    if not content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
        return None
    try:
        # From bytes, `json` takes any of the encodings that an editor may have saved it in.
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":  # JSON Lines
            return None
        raise _faulty(f"The key is not valid JSON: {error}.") from None
    return ReadOptions(key=found).key


def _rows(path: Path, encoding: str) -> list[list[str]]:
    """The filled ones, from the very first."""
    with open_table(path, ReadOptions(header=0, encoding=encoding), MAX_BYTES) as table:
        blocks = list(table.blocks)
    rows = [tidy_row(row) for row in pl.concat(blocks).iter_rows()] if blocks else []
    if table.has_names:
        rows.insert(0, table.names)
    used = [any(column) for column in zip(*rows, strict=True)]
    return [list(compress(row, used)) for row in rows if any(row)]


def _places(row: list[str]) -> dict[str, int]:
    names = list(map(plain, row))
    found = {
        heading: [names.index(name) for name in usual if name in names]
        for heading, usual in _HEADINGS.items()
    }
    return {heading: places[0] for heading, places in found.items() if places}


def _from_columns(columns: dict[str, list[str]], unread: list[str]) -> ItemSheet:
    items = columns["item"]
    if faulty := [item for item, n in Counter(items).items() if n > 1 or not item]:
        raise _faulty(f"Each row of the item sheet needs its own item; see {name_some(faulty)}.")

    def filled(heading: str) -> dict[str, str]:
        cells = zip(items, columns.get(heading, ()), strict=False)
        return {item: cell for item, cell in cells if not is_blank(cell)}

    options = {
        "item_types": {item: name.lower() for item, name in filled("type").items()},
        "max_score": max(starmap(_maximum, filled("maximum").items()), default=None),
        "reverse": [item for item, cell in filled("reversed").items() if _is_ticked(item, cell)],
        "dimensions": _members(filled("dimension")),
        "testlets": _members(filled("testlet")),
    }
    return ItemSheet(
        filled("key"), {name: value for name, value in options.items() if value}, unread
    )


def _maximum(item: str, cell: str) -> int:
    if not (whole := re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", cell)):
        raise _faulty(f"The maximum of {brief(item)} is {brief(cell)}. Write a whole number.")
    return int(whole[1])


def _is_ticked(item: str, cell: str) -> bool:
    mark = WORDS.get(cell.lower(), cell.lower().removesuffix(".0"))
    if mark not in ("0", "1", "x", "r"):
        raise _faulty(f"{brief(item)} has {brief(cell)} under 'reversed'. Write yes or no.")
    return mark != "0"


def _members(set_of: dict[str, str]) -> dict[str, list[str]]:
    members: dict[str, list[str]] = {}
    for item, name in set_of.items():
        members.setdefault(name, []).append(item)
    return members


def _faulty(message: str) -> InputError:
    return InputError("invalid_item_sheet", message)
