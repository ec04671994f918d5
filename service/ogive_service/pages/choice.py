"""The form that chooses a model, and how it becomes the API's own options and back."""

import json
import secrets
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, Json, ValidationError, field_validator

from ogive_engine.errors import InputError, name_some
from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.report.words import MODEL_NAMES
from ogive_engine.schema.models import without_stored_default
from ogive_engine.schema.suitability import require_suitable
from ogive_service.pages.refusals import plainly
from ogive_store.calibrations import CalibrationOrder

MODELS = {
    "Right or wrong answers": {
        "rasch": "Items differ in difficulty only. The best choice below some 200 persons.",
        "2pl": "Items also differ in how well they tell strong from weak.",
        "3pl": "Also allows for lucky guesses. Needs about 1,000 persons.",
        "4pl": "Also allows for careless slips. Needs several thousand.",
        "1pl": "As Rasch, on a scale where abilities have a spread of 1.",
    },
    "Partial credit or ratings": {
        "pcm": "Each item has its own steps. The best choice below some 200 persons.",
        "gpcm": "Items also differ in how well they tell strong from weak.",
        "rsm": "All items share one set of steps, as in a questionnaire.",
        "grm": "For ratings, with items that differ in how much they tell.",
    },
    "Hidden groups": {
        "rasch-mixture": "Looks for kinds of respondent who find different items hard.",
        "2pl-mixture": "The same, with a slope per item in each kind.",
        "logistic-mixture": "Looks for clusters in columns of measurements.",
    },
}
# Below this many persons, slopes are too uncertain to be worth estimating.
ENOUGH_FOR_SLOPES = 200


def suggested_model(summary: DatasetSummary) -> str:
    few, many = ("pcm", "gpcm") if (summary.max_value or 0) > 1 else ("rasch", "2pl")
    return few if summary.n_persons < ENOUGH_FOR_SLOPES else many


def options_of(order: CalibrationOrder) -> dict[str, Any]:
    """Those of the job and of its model that differ from the defaults, side by side."""
    order = order.model_copy(update={"model": without_stored_default(order.model)})
    options = order.model_dump(mode="json", exclude_defaults=True)
    model = options.pop("model")
    return {name: value for name, value in model.items() if name != "type"} | options


def in_brief(option: str, value: Any) -> str:
    if option == "exclude_persons":
        return f"`{option}` ({len(value):,})"
    if isinstance(value, list | dict):
        return f"`{option}` {name_some([str(part)[:40] for part in value], 4)}"
    return f"`{option}` {str(value)[:40]}"


class Kept(NamedTuple):
    """An option that has no box of its own, but a tick: from an item sheet or an earlier job."""

    label: str
    value: str

    @classmethod
    def each_of(cls, options: dict[str, Any]) -> list[Self]:
        return [cls(in_brief(*option), json.dumps(dict([option]))) for option in options.items()]


class ModelChoice(BaseModel):
    """Empty text leaves an option to its default."""

    model: str = "2pl"
    method: str = ""
    scoring: str = ""
    diagnostics: str = ""
    sizes: str = ""
    max_score: str = ""
    exclude_items: list[str] = []
    regression: list[str] = []
    kept: list[Json[dict[str, Any]]] = []
    key: str | None = None
    # New each time that the form is drawn, so that sending it twice starts one job.
    token: str = ""

    @field_validator("exclude_items")
    @classmethod
    def _filled(cls, ids: list[str]) -> list[str]:
        return [name for name in ids if name]

    def order(self) -> CalibrationOrder:
        if self.model not in MODEL_NAMES:
            raise InputError("invalid_option", "Choose one of the models.")
        options = {name: value for kept in self.kept for name, value in kept.items()}
        boxes = {name: value for name in _BOXES if (value := getattr(self, name))}
        # A long list is kept whole, and the boxes add to it.
        if "exclude_items" in options:
            boxes["exclude_items"] = [*options["exclude_items"], *self.exclude_items]
        options |= boxes
        if self.sizes.strip():
            sizes = "components" if self.model == "logistic-mixture" else "classes"
            options[sizes] = self.sizes.replace(",", " ").split()
        request = {name: options.pop(name) for name in options.keys() & _OF_THE_JOB}
        try:
            order = CalibrationOrder(**request | {"model": options | {"type": self.model}})
        except ValidationError as invalid:
            subject = f"the {MODEL_NAMES[self.model]} model"
            raise InputError("invalid_option", plainly(invalid, subject)) from None
        require_suitable(order)
        return order


_BOXES = "method", "scoring", "diagnostics", "max_score", "exclude_items", "regression"
_OF_THE_JOB = CalibrationOrder.model_fields.keys() - {"model"}
MOST_BOXES = 50  # for the values of one option


def model_form(
    summary: DatasetSummary, options: dict[str, Any], model: str | None = None
) -> dict[str, Any]:
    """What the template needs, filled in with these options."""
    options, boxes = dict(options), {}
    for name in _BOXES:
        value, is_list = options.get(name), name in ("exclude_items", "regression")
        if len(value or ()) <= MOST_BOXES if is_list else isinstance(value, str | int):
            boxes[name] = options.pop(name, [])
    if isinstance(sizes := options.pop("classes", options.pop("components", "")), list):
        sizes = ", ".join(map(str, sizes))
    return {
        "models": MODELS,
        "suggested": suggested_model(summary),
        "model": model or suggested_model(summary),
        "boxes": {name: value for name, value in (boxes | {"sizes": sizes}).items() if value},
        "kept": Kept.each_of(options),
        "token": secrets.token_hex(16),
    }
