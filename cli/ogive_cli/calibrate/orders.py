"""Sorts the command's options into those of the reader, of the model and of the calibration."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from ogive_engine.errors import InputError
from ogive_engine.export.anchors import read_anchors
from ogive_engine.read.options import ReadOptions
from ogive_engine.schema.request import CalibrationRequest, Model

Given = Mapping[str, Any]


def reading(given: Given) -> ReadOptions:
    options = _fields_of(given, ReadOptions)
    if key_file := _key_file(given):
        # From bytes, `json` takes any of the encodings that an editor may have saved it in.
        options["key"] = _parsed("key", key_file.read_bytes())
    return ReadOptions.model_validate(options)


def request(given: Given) -> CalibrationRequest:
    # The options of every model, so that one which does not suit this model is refused.
    model = _fields_of(given, *get_args(get_args(Model)[0]))
    model["type"] = given["model"].lower()
    if "anchors" in model:
        model["anchors"] = read_anchors(model["anchors"])
    if model.get("priors", "auto") not in ("auto", "none"):
        model["priors"] = _parsed("priors", model["priors"])
    for sizes in model.keys() & {"classes", "components"}:
        model[sizes] = _listed(model[sizes])
    options = _fields_of(given, CalibrationRequest)
    if options.get("diagnostics", "auto") not in ("auto", "none"):
        options["diagnostics"] = _listed(options["diagnostics"])
    return CalibrationRequest.model_validate(options | {"model": model})


def input_files(given: Given) -> list[Path]:
    return [Path(name) for name in (given["file"], given.get("anchors"), _key_file(given)) if name]


def _key_file(given: Given) -> Path | None:
    key = given.get("key")
    return Path(key) if key and not key.lstrip().startswith("{") else None


def _fields_of(given: Given, *shapes: type[BaseModel]) -> dict[str, Any]:
    return {name: given[name] for shape in shapes for name in shape.model_fields if name in given}


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parsed(option: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError("invalid_json", f"`{option}` is not valid JSON: {error}.") from None
