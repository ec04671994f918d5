"""Sorts the command's options into those of the reader, of the model and of the calibration."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from ogive_cli.calibrate.apart import read_apart
from ogive_engine.errors import InputError
from ogive_engine.export.anchors import read_anchors
from ogive_engine.export.severities import read_severities
from ogive_engine.read.item_sheet import read_item_sheet
from ogive_engine.read.names import plain
from ogive_engine.read.options import ReadOptions
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.request import CalibrationRequest, Model

Given = Mapping[str, Any]


def with_item_sheet(given: Given) -> tuple[Given, list[str]]:
    """The options that the item sheet fills, beside those given; and the columns it left unread."""
    if "item_sheet" not in given:
        return given, []
    sheet = read_apart(read_item_sheet, given["item_sheet"], given.get("encoding", "utf-8"))
    filled = sheet.model_options | ({"key": sheet.key} if sheet.key else {})
    if twice := sorted(filled.keys() & given.keys()):
        raise InputError(
            "conflicting_options", f"`{twice[0]}` is also in `item_sheet`. Give it only once."
        )
    return {**given, **filled}, sheet.unread


def reading(given: Given) -> ReadOptions:
    options = _fields_of(given, ReadOptions)
    # A column that predicts ability, or that forms groups to compare, is a covariate.
    if named := [
        name for key in ("covariates", "regression", "dif") for name in given.get(key, ())
    ]:
        options["covariates"] = list(dict.fromkeys(named))
    if key_file := _key_file(given):
        options["key"] = read_apart(read_item_sheet, key_file, given.get("encoding", "utf-8")).key
        if not options["key"]:
            raise InputError("invalid_key", "The file under `key` holds no right answers.")
    return ReadOptions.model_validate(options)


def request(given: Given) -> CalibrationRequest:
    # The options of every model, so that one which does not suit this model is refused.
    model = _fields_of(given, *get_args(get_args(Model)[0]))
    model["type"] = given["model"].lower()
    if "anchors" in model:
        model["anchors"] = read_apart(read_anchors, model["anchors"])
    if "rater_anchors" in model:
        model["rater_anchors"] = read_apart(read_severities, model["rater_anchors"])
    if model.get("priors", "auto") not in ("auto", "none"):
        model["priors"] = _parsed("priors", model["priors"])
    for name in model.keys() & {"item_types", "dimensions", "testlets"}:
        if isinstance(model[name], str):  # and not from the item sheet
            model[name] = _parsed(name, model[name])
    for sizes in model.keys() & {"classes", "components"}:
        model[sizes] = _listed(model[sizes])
    options = _fields_of(given, CalibrationRequest)
    if options.get("diagnostics", "auto") not in ("auto", "none"):
        options["diagnostics"] = _listed(options["diagnostics"])
    for name in options.keys() & {"scale", "cuts"}:
        options[name] = _pairs(name, options[name])
    options["compare"] = [
        _parsed("compare", rival) if rival.lstrip().startswith("{") else {"type": rival.lower()}
        for rival in options.get("compare", ())
    ]
    return CalibrationRequest.model_validate(options | {"model": model})


def with_covariates_as_read(asked: CalibrationRequest, read: Sequence[str]) -> CalibrationRequest:
    """The reader finds the column `Sex` under `sex`, and the engine takes only its exact name."""
    found = {plain(name): name for name in read}

    def as_read(names: Sequence[str]) -> list[str]:
        return [name if name in read else found.get(plain(name), name) for name in names]

    model = asked.model
    if isinstance(model, ItemModel):
        model = model.model_copy(update={"regression": as_read(model.regression)})
    return asked.model_copy(update={"dif": as_read(asked.dif), "model": model})


def input_files(given: Given) -> list[Path]:
    options = "file", "reference", "anchors", "rater_anchors", "score_with", "item_sheet"
    return [Path(name) for name in (*map(given.get, options), _key_file(given)) if name]


def _key_file(given: Given) -> Path | None:
    key = given.get("key")
    return Path(key) if isinstance(key, str) and not key.lstrip().startswith("{") else None


def _fields_of(given: Given, *shapes: type[BaseModel]) -> dict[str, Any]:
    return {name: given[name] for shape in shapes for name in shape.model_fields if name in given}


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _pairs(option: str, text: str) -> Any:
    """JSON, or `name=value,name=value`, which needs no quoting in any shell."""
    if text.lstrip().startswith("{"):
        return _parsed(option, text)
    pairs = [[side.strip() for side in pair.rpartition("=")[::2]] for pair in text.split(",")]
    found = {name: value for name, value in pairs if name}
    if len(found) < len(pairs):
        raise InputError(
            "invalid_option",
            f"`{option}` takes pairs such as a=1.5,b=2, with each name once and decimal points.",
        )
    return found


def _parsed(option: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError("invalid_json", f"`{option}` is not valid JSON: {error}.") from None
