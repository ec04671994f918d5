"""The tables of a result as CSV or Parquet, a chunk of bytes at a time."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl

from ogive_engine.errors import InputError
from ogive_engine.export.escaping import escape
from ogive_engine.schema.frames import flat_table, flatten, item_table
from ogive_engine.schema.models import items_with_origin
from ogive_engine.schema.results import Population

TableFormat = Literal["csv", "parquet"]
MEDIA_TYPES: dict[TableFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}
ROWS_PER_CHUNK = 20_000
BYTES_PER_CHUNK = 2**20


def export_items(result: Mapping[str, Any], format: TableFormat) -> Iterator[bytes]:
    """`result` is as JSON has it. Latent classes give a row per class and item."""
    if "populations" in result:
        population = _population_columns(result["populations"])
        result = {**result, "items": [item | population for item in items_with_origin(result)]}
    return write([item_table(result)], format)


def _population_columns(populations: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """Who took the items, which a link needs to know."""
    from ogive_engine.ability.base import whole_population  # loads numba

    parts = [Population.model_validate(own) for own in populations]
    if not parts or parts[0].dimension:
        return {}
    mean, sd = whole_population(parts)
    return {
        "population_n": sum(own.n for own in parts),
        "population_mean": mean,
        "population_sd": sd,
    }


def export_raters(result: Mapping[str, Any], format: TableFormat) -> Iterator[bytes]:
    if not (raters := result.get("raters")):
        raise InputError("no_raters", "This result has no raters. Name their column as `rater`.")
    return write([flat_table(raters)], format)


def export_coefficients(result: Mapping[str, Any], format: TableFormat) -> Iterator[bytes]:
    """A row per term; with several dimensions, per dimension and term."""
    if not (terms := result.get("regression")):
        raise InputError(
            "no_coefficients", "This result has no coefficients. Name covariates in `regression`."
        )
    return write([flat_table(terms)], format)


def export_persons(frames: Iterable[pl.DataFrame], format: TableFormat) -> Iterator[bytes]:
    """The frames share their columns, and all the lists in a column are equally long."""
    return write(_flat_frames(iter(frames)), format)


def _flat_frames(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    # The header needs each list's length, which persons without an estimate do not show.
    held = []
    for frame in frames:
        held.append(frame)
        if all(column.count() for column in frame if column.dtype.is_nested()):
            break
    nothing = None
    for frame in chain([pl.concat(held)] if held else [], frames):
        flat = pl.DataFrame([column for field in frame for column in flatten(field)])
        nothing = flat.clear() if nothing is None else nothing
        yield pl.concat([nothing, flat], how="diagonal")


def write(frames: Iterable[pl.DataFrame], format: TableFormat) -> Iterator[bytes]:
    return _csv(frames) if format == "csv" else _parquet(frames)


def _csv(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    is_first = True
    for frame in frames:
        for start in range(0, max(len(frame), is_first), ROWS_PER_CHUNK):
            rows = frame[start : start + ROWS_PER_CHUNK]
            rows = rows.with_columns(escape(texts) for texts in rows if texts.dtype == pl.String)
            text = rows.fill_nan(None).write_csv(include_header=is_first, quote_style="non_numeric")
            # Without the byte-order mark, Excel shows accents as pairs of other letters.
            yield text.encode("utf-8-sig" if is_first and not text.isascii() else "utf-8")
            is_first = False


def _parquet(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """polars cannot append to a Parquet file, so the frames wait on disk rather than in memory."""
    with TemporaryDirectory() as folder:
        parts = []
        for number, frame in enumerate(frames):
            parts.append(Path(folder, f"{number}.arrow"))
            frame.write_ipc(parts[-1])
        whole = Path(folder, "whole.parquet")
        (pl.scan_ipc(parts, glob=False) if parts else pl.LazyFrame()).sink_parquet(whole)
        with whole.open("rb") as file:
            while chunk := file.read(BYTES_PER_CHUNK):
                yield chunk
