"""What the pages' forms send, and how it becomes the API's own options."""

import re
from typing import Any, NamedTuple, get_args, get_origin

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError, field_validator, model_validator

from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.read.options import ReadOptions
from ogive_service.datasets import Upload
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


class Control(NamedTuple):
    name: str
    description: str
    choices: list[str]
    is_list: bool


def reading_controls() -> list[Control]:
    """One per reading option, under the name by which messages call it."""

    def words(annotation: Any) -> list[str]:
        if isinstance(annotation, str):
            return [annotation]
        return [word for part in get_args(annotation) for word in words(part)]

    return [
        Control(
            name,
            field.description or "What stands between the cells.",
            words(field.annotation),
            get_origin(field.annotation) is list,
        )
        for name, field in ReadOptions.model_fields.items()
    ]


class TypedUpload(Upload):
    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, form: dict[str, Any]) -> dict[str, Any]:
        """A browser also sends the boxes that were left empty, and people do not write JSON."""
        filled = {
            name: [part for part in value if part] if isinstance(value, list) else value
            for name, value in form.items()
            if not isinstance(value, str) or value.strip()
        }
        key = filled.get("key")
        if isinstance(key, str) and not key.lstrip().startswith("{"):
            filled["key"] = _typed_key(key)
        return filled


def _typed_key(text: str) -> dict[str, str]:
    """A line per item, or a row of items above a row of answers, as pasted from a spreadsheet."""
    rows = [_cells(line) for line in text.splitlines() if line.strip()]
    if len(rows) == 2 and len(rows[0]) == len(rows[1]) > 2:
        rows = [list(pair) for pair in zip(*rows, strict=True)]
    key: dict[str, str] = {}
    for cells in rows:
        if len(cells) != 2 or cells[0] in key:
            raise ValueError(
                f"`key` needs each item once, with its answer, as in 'q1 B'; see {cells[0][:60]!r}"
            )
        key[cells[0]] = cells[1]
    return key


def _cells(line: str) -> list[str]:
    cells = line.split("\t") if "\t" in line.strip() else re.split("[=:;,]", line, maxsplit=1)
    return [cell.strip() for cell in cells] if cells[1:] else line.strip().rsplit(maxsplit=1)


class ModelChoice(BaseModel):
    """Empty text leaves an option to its default."""

    model: str = "2pl"
    method: str = ""
    scoring: str = ""
    diagnostics: str = ""
    sizes: str = ""
    max_score: str = ""
    exclude_items: list[str] = []

    @field_validator("exclude_items")
    @classmethod
    def _filled(cls, ids: list[str]) -> list[str]:
        return [name for name in ids if name]

    def order(self) -> CalibrationOrder:
        sizes = "components" if self.model == "logistic-mixture" else "classes"
        model = {
            "type": self.model,
            "method": self.method,
            "max_score": self.max_score,
            sizes: self.sizes.replace(",", " ").split(),
        }
        order = self.model_dump(include={"scoring", "diagnostics", "exclude_items"})
        try:
            return CalibrationOrder.model_validate(_chosen(order) | {"model": _chosen(model)})
        except ValidationError as invalid:
            raise RequestValidationError(invalid.errors()) from None


def _chosen(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}
