"""Parquet, SPSS and JSON Lines, whose columns come with names."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import chain
from typing import IO, Any

import polars as pl

from ogive_engine.limits import MAX_CELLS
from ogive_engine.read.dataset import Format
from ogive_engine.read.formats.size import check_unpacked, check_width
from ogive_engine.read.formats.text import BLOCK_LENGTH, read_block
from ogive_engine.read.names import USUAL_NAMES, plain
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import SAMPLE_ROWS, Table, tidy_row

CELLS_PER_BLOCK = 2_000_000
# Not JSON, but what Python writes for a gap. Within text, a quote has a backslash before it.
_NAN = re.compile(r'"(?<!\\") ?: ?NaN([,}])')


def read_parquet(file: IO[bytes], max_bytes: int) -> Table:
    scan = pl.scan_parquet(file)
    schema = scan.collect_schema()
    check_width(len(schema))
    n_rows = scan.select(pl.len()).collect().item()
    check_unpacked(n_rows * len(schema), max_bytes)
    as_text = [_as_text(pl.nth(n), dtype).alias(str(n)) for n, dtype in enumerate(schema.dtypes())]

    def blocks() -> Iterator[pl.DataFrame]:
        n_bytes = 0
        step = _rows_per_block(len(schema))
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


def read_spss(file: IO[bytes], max_bytes: int) -> Table:
    """With the codes in place of their labels. Codes that SPSS calls missing are blank."""
    import pyreadstat  # on demand, since few files need it

    source: Any = file
    try:
        about = pyreadstat.read_sav(source, metadataonly=True, output_format="dict")[1]
        check_width(width := about.number_columns or 0)
        check_unpacked(8 * (about.number_rows or 0) * width, max_bytes)
        file.seek(0)
        frame = pyreadstat.read_sav(source, output_format="polars")[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise EOFError from error
    texts = frame.select(_as_text(pl.nth(n), dtype) for n, dtype in enumerate(frame.dtypes))
    return _table("sav", frame.columns, texts.iter_slices(_rows_per_block(frame.width)))


def read_json_lines(text: TextIOWrapper) -> Table:
    nested = _nested_field(text)

    def line_blocks() -> Iterator[list[str]]:
        n_lines = 0
        for block in _line_blocks(text):
            yield block if nested is None else _flattened(_objects(block, n_lines), nested)
            n_lines += len(block)

    # A first pass for the names, since a wide table's last line may bring a new one.
    names: dict[str, None] = {}
    n_lines = 0
    for block in line_blocks():
        names |= dict.fromkeys(chain.from_iterable(_objects(block, n_lines)))
        n_lines += len(block)
        check_width(len(names))
    if n_lines * len(names) > MAX_CELLS:
        raise ReadError(
            "too_many_cells",
            f"The lines and their keys make a table of more than {MAX_CELLS:,} cells, which is "
            "the limit. Write a line per response, with `person`, `item` and `score`.",
        )

    def blocks() -> Iterator[pl.DataFrame]:
        step = _rows_per_block(len(names))
        for block in line_blocks():
            for start in range(0, len(block), step):
                source = _NAN.sub(r'":null\1', "\n".join(block[start : start + step])).encode()
                yield pl.read_ndjson(source, schema=dict.fromkeys(names, pl.String))

    return _table("jsonl", list(names), blocks())


def _nested_field(text: TextIOWrapper) -> str | None:
    """The field of a person's line that holds the responses, if they are not fields themselves."""
    lines = list(_objects(next(_line_blocks(text), [])[:SAMPLE_ROWS], 0))
    sizes: Counter[str] = Counter()
    for name, value in chain.from_iterable(line.items() for line in lines):
        if plain(name) in USUAL_NAMES["item"]:
            return None
        if isinstance(value, dict | list):
            sizes[name] += len(value)
    n_numbers = sum(isinstance(value, int | float) for line in lines for value in line.values())
    return next((name for name, size in sizes.most_common(1) if size >= n_numbers), None)


def _flattened(lines: Iterable[dict[str, Any]], field: str) -> list[str]:
    """Responses by item, or a list of scores, become columns; a list of records becomes rows."""
    rows = []
    for line in lines:
        inner = line.pop(field, None) or {}
        if isinstance(inner, list) and not all(isinstance(entry, dict) for entry in inner):
            inner = {f"item{n}": score for n, score in enumerate(inner, 1)}
        for record in inner if isinstance(inner, list) else [inner]:
            fields = record.items() if isinstance(record, dict) else [(field, record)]
            rows.append(line | {f"{field}.{k}" if k in line else k: v for k, v in fields})
    return list(map(json.dumps, rows))


def _rows_per_block(width: int) -> int:
    return max(CELLS_PER_BLOCK // max(width, 1), SAMPLE_ROWS)


def _line_blocks(text: TextIOWrapper) -> Iterator[list[str]]:
    """Empty lines become empty objects, so that rows keep the numbers of their lines."""
    text.seek(0)
    while block := read_block(text, BLOCK_LENGTH):
        yield [line.strip() or "{}" for line in block.removesuffix("\n").split("\n")]


def _objects(block: list[str], n_before: int) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(block, n_before + 1):
        try:
            yield json.loads(line) | {}
        except (ValueError, TypeError, RecursionError):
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
