"""Raters' severities from an earlier result, as the `rater_anchors` of a new one."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive_engine.errors import InputError
from ogive_engine.export.anchors import MAX_BYTES
from ogive_engine.export.escaping import unescape
from ogive_engine.read.formats.source import open_table
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.table import Table, tidy_all
from ogive_engine.read.values import interpret


def read_severities(path: str | Path) -> Any:
    """From exported raters, or from the JSON of a job, a result or the option itself."""
    path = Path(path)
    try:
        found = json.loads(path.read_bytes() if path.stat().st_size <= MAX_BYTES else b"")
    except (ValueError, RecursionError):
        with open_table(path, ReadOptions(), MAX_BYTES) as table:
            found = _raters_in_table(table)
    found = found.get("result", found) if isinstance(found, dict) else found
    if not (
        found := found.get("raters") if isinstance(found, dict) and "model" in found else found
    ):
        raise InputError(
            "invalid_rater_anchors",
            "`rater_anchors` holds no severities. Give a result with raters, as JSON, or a table "
            "with the columns `id` and `severity`, as `raters_out` writes it.",
        )
    return found


def _raters_in_table(table: Table) -> list[dict[str, Any]]:
    names, blocks = [name.lower() for name in table.names], list(table.blocks)
    id_column = next((names.index(name) for name in ("id", "rater") if name in names), None)
    if id_column is None or "severity" not in names or not blocks:
        return []
    cells, column = [tidy_all(own) for own in pl.concat(blocks)], names.index("severity")
    ids = cells[id_column] if table.format == "parquet" else unescape(cells[id_column])
    meanings = interpret(cells[column].str.replace(",", "."))
    if (faulty := np.isnan(meanings.number) & ~meanings.blank).any():
        raise InputError(
            "invalid_rater_anchors",
            f"The severity at {table.place(column, faulty.argmax())} is not a number. Correct it.",
        )
    rows = zip(ids, meanings.number.tolist(), meanings.blank, strict=True)
    return [{"id": name, "severity": value} for name, value, is_blank in rows if not is_blank]
