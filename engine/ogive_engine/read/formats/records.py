"""Parquet and JSON Lines, whose columns come with names."""

import json
import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import chain
from typing import IO

import polars as pl

from ogive_engine.limits import MAX_CELLS
from ogive_engine.read.dataset import Format
from ogive_engine.read.formats.header import check_width
from ogive_engine.read.formats.size import check_unpacked
from ogive_engine.read.formats.text import BLOCK_LENGTH, read_block
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import SAMPLE_ROWS, Table, tidy_row

CELLS_PER_BLOCK = 2_000_000
# Not JSON, but what Python writes for a gap.
_NAN = re.compile(r": ?NaN([,}])")


def read_parquet(file: IO[bytes], max_bytes: int) -> Table:
    scan = pl.scan_parquet(file)
    schema = scan.collect_schema()
    check_width(len(schema))
    n_rows = scan.select(pl.len()).collect().item()
    check_unpacked(n_rows * len(schema), max_bytes)
    as_text = [_as_text(pl.nth(n), dtype).alias(str(n)) for n, dtype in enumerate(schema.dtypes())]

    def blocks() -> Iterator[pl.DataFrame]:
        n_bytes = 0
        step = max(CELLS_PER_BLOCK // max(len(schema), 1), SAMPLE_ROWS)
        for block in scan.select(as_text).collect_batches(chunk_size=step):
            n_bytes += int(block.estimated_size())
            check_unpacked(n_bytes, max_bytes)
            yield block

    return _table("parquet", schema.names(), blocks())


def _as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        # One gap turns a column of whole ids into floats; 7.0 is still person 7.
        return column.cast(pl.String).str.strip_suffix(".0")
    if dtype == pl.Binary:
        return column.bin.encode("hex")
    if dtype.is_nested() or dtype == pl.Duration:
        return pl.when(column.is_not_null()).then(pl.lit(f"<{dtype.base_type()}>"))
    return column.cast(pl.String, strict=False)


def read_json_lines(text: TextIOWrapper) -> Table:
    # A first pass for the names, since a wide table's last line may bring a new one.
    names: dict[str, None] = {}
    n_lines = 0
    for block in _line_blocks(text):
        names |= dict.fromkeys(_keys(block, n_lines))
        n_lines += len(block)
        check_width(len(names))
    if n_lines * len(names) > MAX_CELLS:
        raise ReadError(
            "too_many_cells",
            f"The lines and their keys make a table of more than {MAX_CELLS:,} cells, which is "
            "the limit. Write a line per response, with `person`, `item` and `score`.",
        )

    def blocks() -> Iterator[pl.DataFrame]:
        step = max(CELLS_PER_BLOCK // max(len(names), 1), SAMPLE_ROWS)
        for block in _line_blocks(text):
            for start in range(0, len(block), step):
                source = _NAN.sub(r":null\1", "\n".join(block[start : start + step])).encode()
                yield pl.read_ndjson(source, schema=dict.fromkeys(names, pl.String))

    return _table("jsonl", list(names), blocks())


def _line_blocks(text: TextIOWrapper) -> Iterator[list[str]]:
    """Empty lines become empty objects, so that rows keep the numbers of their lines."""
    text.seek(0)
    while block := read_block(text, BLOCK_LENGTH):
        yield [line.strip() or "{}" for line in block.removesuffix("\n").split("\n")]


def _keys(block: list[str], n_before: int) -> Iterator[str]:
    for number, line in enumerate(block, n_before + 1):
        try:
            yield from json.loads(line).keys()
        except (ValueError, AttributeError, RecursionError):
            raise ReadError(
                "invalid_json",
                f"Line {number} is not one JSON object. Write a line per row, such as "
                '{"person": "a", "item": "q1", "score": 1}, with no commas, brackets, comments or '
                "code fences around them.",
            ) from None


def _table(format: Format, names: list[str], blocks: Iterator[pl.DataFrame]) -> Table:
    first = next(blocks, None) if names else None
    if first is None:
        raise ReadError("empty_file", "The file has no rows. Export the table again.")
    sample = list(map(tidy_row, first.head(SAMPLE_ROWS).iter_rows()))
    return Table(format, tidy_row(names), sample, chain([first], blocks))
