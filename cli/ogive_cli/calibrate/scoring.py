"""Scores a file against a saved result, and estimates nothing."""

from pathlib import Path

import polars as pl

import ogive_engine
from ogive_cli.calibrate.orders import Given
from ogive_engine.errors import InputError
from ogive_engine.export.saved import saved_json
from ogive_engine.read.dataset import Dataset
from ogive_engine.read.options import ReadOptions
from ogive_engine.schema.results import Calibration

_OWN_OPTIONS = {"file", "score_with", "persons_out", "scoring", "exclude_items", "exclude_persons"}


def saved_result(given: Given) -> Calibration:
    """Checked before the file is read. Of an item sheet, only the key is used."""
    allowed = {*_OWN_OPTIONS, *ReadOptions.model_fields, "item_sheet"}
    if others := [
        name for name, value in given.items() if name not in allowed and value is not False
    ]:
        raise InputError(
            "invalid_option", f"Leave out `{others[0]}`: under `score_with` nothing is estimated."
        )
    if "persons_out" not in given:
        raise InputError("bad_output", "`score_with` needs `persons_out`. Name the file to write.")
    try:
        return Calibration.model_validate(saved_json(Path(given["score_with"])))
    except ValueError:
        raise InputError(
            "invalid_result",
            "`score_with` takes the whole result of an item model, as `json` prints it or the API "
            "gives it. Exported items go under `anchors`.",
        ) from None


def scored(dataset: Dataset, result: Calibration, given: Given) -> pl.DataFrame:
    responses = dataset.responses(given.get("exclude_items", ()), given.get("exclude_persons", ()))
    return ogive_engine.Scorer(result).score(responses, given.get("scoring"))
