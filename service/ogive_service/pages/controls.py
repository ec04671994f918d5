"""The form that says how to read a file: a menu above each column, and a box for other options."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, get_args, get_origin

from starlette.datastructures import FormData

from ogive_engine.errors import name_some
from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.refusal import ReadError

IN_ROWS = "item_in_rows"
# What a column's menu offers: the options that then name it, and the words for that.
ROLES = {
    "person": "Person",
    "include": "Item",
    "ignore": "Left out",
    "group": "Group",
    "covariates": "Covariate",
    "cluster": "Cluster",
    "group cluster": "Group and cluster",
    "group covariates": "Group and covariate",
    "cluster covariates": "Cluster and covariate",
    "rater": "Rater",
    "weight": "Weight",
    "count": "Count",
    "time": "Time",
    "item": "Item id",
    IN_ROWS: "Item id, with items in rows",
    "score": "Score",
    "skill": "Skill",
    "event_id": "Event id",
}


def roles_for(summary: DatasetSummary | None) -> dict[str, str]:
    is_on_its_side = summary and summary.layout == "items-in-rows"
    return ROLES | {"include": "A person's answers"} if is_on_its_side else ROLES


class Box(NamedTuple):
    name: str  # by which messages call it
    description: str
    choices: list[str]
    is_list: bool


def _words(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [word for part in get_args(annotation) for word in _words(part)]


_FIELDS = ReadOptions.model_fields
LISTS = {name for name, field in _FIELDS.items() if get_origin(field.annotation) is list}
BOXES = {
    name: Box(
        name,
        field.description or "What stands between the cells.",
        _words(field.annotation),
        name in LISTS,
    )
    for name, field in _FIELDS.items()
    if name not in ROLES
}


@dataclass
class Typed:
    """The form as it was filled in, sound or not, so that it can be drawn again."""

    boxes: dict[str, list[str]]
    roles: dict[str, str]  # by column

    @classmethod
    def of(cls, form: FormData) -> Self:
        def filled(name: str) -> list[str]:
            return [text for text in form.getlist(name) if isinstance(text, str) and text.strip()]

        chosen = (value.partition(":") for value in filled("role"))
        # A browser sends each line break as CR LF.
        roles = {name.replace("\r\n", "\n"): role for role, _, name in chosen if role in ROLES}
        return cls({name: filled(name) for name in BOXES if filled(name)}, roles)

    def text(self, name: str) -> str:
        return self.boxes.get(name, [""])[-1]

    def options(self) -> dict[str, Any]:
        """For `ReadOptions`, but with the key still as text."""
        named = defaultdict(list)
        for column, role in self.roles.items():
            for option in ["item"] if role == IN_ROWS else role.split():
                named[option].append(column)
        for option, columns in named.items():
            if columns[1:] and option not in LISTS:
                message = f"Only one column can be `{option}`. Choose one of {name_some(columns)}."
                raise ReadError("conflicting_options", message, columns)
        implied = {"layout": ["items-in-rows"]} if IN_ROWS in self.roles.values() else {}
        given = implied | self.boxes | named
        return {name: values if name in LISTS else values[-1] for name, values in given.items()}
