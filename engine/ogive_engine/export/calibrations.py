"""An earlier calibration, as far as a link needs it, from its JSON or its exported items."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ogive_engine.errors import InputError, quoted
from ogive_engine.export.anchors import items_in_table
from ogive_engine.export.saved import saved_json
from ogive_engine.schema.results import Calibration

# An export does not hold these, and a link does not use them.
_OF_THE_FIT = "converged", "iterations", "log_likelihood", "n_parameters", "aic", "bic"


def read_calibration(path: str | Path) -> Calibration:
    """The JSON may be a job or its result."""
    path = Path(path)
    try:
        return Calibration.model_validate(saved_json(path) or _in_export(items_in_table(path)))
    except (ValidationError, KeyError):
        raise InputError(
            "not_a_calibration",
            f"{quoted(path.name)} is not a calibration with one set of items. Give its result as "
            "JSON, or its exported items with all their columns.",
        ) from None


def _in_export(items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    first = next(iter(items), {})
    model: dict[str, Any] = {"type": first["model"]}
    if first["link"] == "probit":
        model["link"] = "probit"
    model["item_types"] = {item["id"]: item["item_type"] for item in items if item.get("item_type")}
    model["reverse"] = [item["id"] for item in items if "reversed_from" in item]
    for column in "dimension", "testlet":
        for item in filter(lambda item: item.get(column), items):
            model.setdefault(f"{column}s", {}).setdefault(item[column], []).append(item["id"])
    # After CML or JML without diagnostics, a result describes no population either.
    population = {
        key.removeprefix("population_"): first[key]
        for key in first
        if key.startswith("population_")
    }
    return dict.fromkeys([*_OF_THE_FIT, "n_responses"], 0) | {
        "model": model,
        "scoring": "eap",
        "scale": first.get("scale"),
        "n_persons": population.get("n", 0),
        "populations": [population | {"group": None}] if population else [],
        "items": items,
    }
