"""Reads a file of responses."""

from pathlib import Path

import polars as pl

from ogive_engine.errors import InputError
from ogive_engine.read.dataset import Dataset
from ogive_engine.read.inline import from_matrix, from_records
from ogive_engine.read.options import ReadOptions

MAX_BYTES = 4 * 2**30


def read_file(
    path: str | Path, options: ReadOptions | None = None, max_bytes: int = MAX_BYTES
) -> Dataset:
    """Reads a clean CSV file, wide or long, whose first column holds the persons."""
    options = options or ReadOptions()
    try:
        table = pl.read_csv(Path(path).read_bytes(), infer_schema=False).drop(options.ignore)
        if table.columns[1:2] == ["item"]:
            records = [{"person": p, "item": i, "score": float(s)} for p, i, s in table.rows()]
            return from_records(records, options.repeats)
        scores = table[:, 1:].cast(pl.Float64)
        return from_matrix(scores.rows(), scores.columns, table[:, 0].to_list(), options.repeats)
    except pl.exceptions.PolarsError as error:
        raise InputError("unreadable_file", "The file is not a CSV table of scores.") from error
