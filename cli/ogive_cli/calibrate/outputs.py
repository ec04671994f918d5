"""The files that the command writes."""

import os
from collections.abc import Iterable
from pathlib import Path

import polars as pl
from pydantic import BaseModel

import ogive_engine
from ogive_cli.calibrate.orders import Given, input_files
from ogive_engine.errors import InputError, quoted
from ogive_engine.export.tables import (
    TableFormat,
    export_coefficients,
    export_items,
    export_persons,
    export_raters,
)
from ogive_engine.read.dataset import Dataset, DatasetSummary
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration

_FORMATS: dict[str, TableFormat] = {".csv": "csv", ".parquet": "parquet"}
_FROM_RESULT = {
    "items_out": export_items,
    "raters_out": export_raters,
    "coefficients_out": export_coefficients,
}
_OF_LEARNERS = "paths_out", "mastery_out"
_SUFFIXES = {"report": [".html", ".htm"]} | {
    option: [*_FORMATS] for option in (*_FROM_RESULT, "persons_out", *_OF_LEARNERS)
}
_NEEDS = {"raters_out": "rater", "coefficients_out": "regression"}


def planned(given: Given) -> dict[str, Path]:
    """Checked before the fit, so that a slip costs no time, and above all no data."""
    paths = {option: Path(given[option]) for option in _SUFFIXES if option in given}
    taken = input_files(given)
    for option, path in paths.items():
        if any(_is_same(path, other) for other in taken):
            fault = "is already an input or output of this command"
        elif path.suffix.lower() not in _SUFFIXES[option]:
            fault = f"must end in {' or '.join(_SUFFIXES[option])}"
        elif path.is_dir() or not os.access(path.parent, os.W_OK):
            fault = "is not in a folder that exists and can be written to"
        else:
            taken.append(path)
            continue
        raise InputError(
            "bad_output", f"`{option}`: {quoted(str(path))} {fault}. Choose another name."
        )
    is_graded = given.keys() & {"scale", "cuts"}
    if "persons_out" in paths and given.get("diagnostics") == "none" and not is_graded:
        raise InputError(
            "no_persons", "`persons_out` needs scores, which `diagnostics=none` leaves out."
        )
    for option, needed in _NEEDS.items():
        if option in paths and needed not in given:
            raise InputError("bad_output", f"`{option}` needs `{needed}`. Name the column.")
    for option in _OF_LEARNERS:
        if option in paths and "mixture" in given["model"].lower():
            raise InputError(
                "bad_output", f"`{option}` needs one set of item parameters, which a mixture lacks."
            )
    return paths


def require_skills(given: Given, dataset: Dataset) -> None:
    """Dimensions and testlets count as skills."""
    has_skills = "skills" in dataset.items or given.keys() & {"dimensions", "testlets"}
    if "mastery_out" in given and not has_skills:
        raise InputError("bad_output", "`mastery_out` needs `skill`. Name the column.")


def write_tables(paths: dict[str, Path], result: BaseModel) -> None:
    for option, export in _FROM_RESULT.items():
        if path := paths.get(option):
            _write(path, export(result.model_dump(mode="json"), _FORMATS[path.suffix.lower()]))


def write(paths: dict[str, Path], result: Result, name: str, summary: DatasetSummary) -> None:
    write_tables(paths, result)
    if path := paths.get("persons_out"):
        assert result.persons is not None
        write_persons(path, result.persons)
    if path := paths.get("report"):
        _write(path, [ogive_engine.render_report(result, name, summary).encode()])


def write_learners(paths: dict[str, Path], result: Result, dataset: Dataset, given: Given) -> None:
    if paths.keys().isdisjoint(_OF_LEARNERS):
        return
    from ogive_engine.predict import tables

    assert isinstance(result, Calibration)
    predictor = ogive_engine.Predictor(result)
    excluded = given.get("exclude_items", ()), given.get("exclude_persons", ())
    for option, rows in zip(_OF_LEARNERS, (tables.paths, tables.mastery), strict=True):
        if path := paths.get(option):
            parts = tables.counted_records(predictor, dataset, *excluded)
            frames = [rows(predictor, records) for records in parts]
            _write(path, export_persons(frames, _FORMATS[path.suffix.lower()]))


def write_persons(path: Path, persons: pl.DataFrame) -> None:
    _write(path, export_persons([persons], _FORMATS[path.suffix.lower()]))


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()
