"""An earlier result as a user kept it: its JSON, or an exported table."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from ogive_engine.errors import InputError
from ogive_engine.export.escaping import unescape
from ogive_engine.read.formats.source import open_table
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.table import Table, tidy_all
from ogive_engine.read.values import interpret

MAX_BYTES = 2**28


def saved_json(path: Path) -> Any:
    """Of a job, only its result. None if the file is not JSON."""
    try:
        found = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_BYTES else None
    except (ValueError, RecursionError):
        return None
    return found.get("result") or found if isinstance(found, dict) else found


@dataclass(frozen=True)
class SavedTable:
    names: list[str]  # in lower case
    ids: pl.Series
    cells: list[pl.Series]
    table: Table

    @classmethod
    def read(cls, path: Path, id_names: Sequence[str]) -> Self | None:
        """None if it has no rows, or no column with one of these names."""
        with open_table(path, ReadOptions(), MAX_BYTES) as table:
            names, blocks = [name.lower() for name in table.names], list(table.blocks)
        id_column = next((names.index(name) for name in id_names if name in names), None)
        if id_column is None or not blocks:
            return None
        cells = [tidy_all(column) for column in pl.concat(blocks)]
        ids = cells[id_column] if table.format == "parquet" else unescape(cells[id_column])
        return cls(names, ids, cells, table)

    def texts(self, name: str) -> pl.Series:
        return self.cells[self.names.index(name)]

    def numbers(self, column: int, refusal_code: str) -> dict[int, float]:
        """By row, of the cells that are filled."""
        meanings = interpret(self.cells[column].str.replace(",", "."))
        if (faulty := np.isnan(meanings.number) & ~meanings.blank).any():
            place = self.table.place(column, faulty.argmax())
            raise InputError(refusal_code, f"The value at {place} is not a number. Correct it.")
        return {int(row): float(meanings.number[row]) for row in np.flatnonzero(~meanings.blank)}
