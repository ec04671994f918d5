"""The one-population item response models, and their options."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from ogive_engine.errors import InputError, quoted
from ogive_engine.limits import (
    MAX_CATEGORIES,
    MAX_COVARIATES,
    MAX_DIMENSIONS,
    MAX_SCORE,
    MAX_TESTLETS,
)
from ogive_engine.schema.base import Options
from ogive_engine.schema.frames import set_by_item
from ogive_engine.schema.grades import ReportingScale
from ogive_engine.schema.types import (
    ITEM_TYPES,
    BinaryName,
    ItemType,
    Link,
    OrderedName,
    RaschName,
    TypeName,
)

Location = Annotated[float, Field(ge=-1_000, le=1_000)]
Spread = Annotated[float, Field(ge=1e-3, le=1_000)]
Score = Annotated[int, Field(ge=0, le=MAX_SCORE)]
Design = Literal["fixed", "adaptive"]
SetName = Annotated[str, Field(min_length=1, max_length=100)]
ItemSets = dict[SetName, list[str]]
_Model = TypeVar("_Model", bound=BaseModel)


class Anchor(Options):
    """The parameters of one item that are held fixed."""

    discrimination: Annotated[float, Field(ge=-50, le=50)] | None = None
    difficulty: Location | None = Field(None, description="For ordered items, their mean.")
    thresholds: list[Location] | None = Field(None, min_length=1, max_length=MAX_CATEGORIES - 1)
    guessing: Annotated[float, Field(ge=0, lt=1)] | None = None
    upper: Annotated[float, Field(gt=0, le=1)] | None = None
    categories: list[Score] | None = Field(
        None,
        min_length=2,
        max_length=MAX_CATEGORIES,
        description="The scores that `thresholds` lie between, if the data may not show them all.",
    )
    item_type: TypeName | None = Field(None, description="As if named in `item_types`.")
    reversed_from: Score | None = Field(
        None, description="As if named in `reverse`: its score is this less the one submitted."
    )
    dimension: SetName | None = Field(None, description="As if listed there in `dimensions`.")
    testlet: SetName | None = Field(None, description="As if listed there in `testlets`.")
    n: int | None = Field(None, ge=0, le=10**12, description="How many responses it rests on.")
    model: TypeName | None = Field(None, description="The `type` that it was calibrated with.")
    link: Link | None = Field(None, description="Refused if it is not the model's.")
    scale: ReportingScale | None = Field(None, description="It holds unless a `scale` is given.")

    @property
    def holds_nothing(self) -> bool:
        held = self.discrimination, self.difficulty, self.thresholds, self.guessing, self.upper
        return all(value is None for value in held)


def anchors_from_items(items: Iterable[Mapping[str, Any]]) -> dict[str, Anchor]:
    """Items without a finite estimate are passed over."""
    anchors: dict[str, Anchor] = {}
    for item in items:
        name = str(item["id"])
        given = {field: item[field] for field in Anchor.model_fields if item.get(field) is not None}
        if "thresholds" in given:
            given.pop("difficulty", None)  # only their mean
        if item.get("status") == "unbounded" or Anchor.model_construct(**given).holds_nothing:
            continue
        if name in anchors:
            raise InputError(
                "invalid_anchors",
                f"The item {quoted(name[:60])} has two sets of parameters. Keep one.",
            )
        anchors[name] = checked_anchor(name, given)
    if not anchors:
        raise no_parameters()
    return anchors


def items_with_origin(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    """As JSON has a result's items, with the model, link, scale and set that give them sense."""
    model, items = result.get("model"), list(result.get("items", []))
    if not isinstance(model, Mapping) or model.get("type") not in ITEM_TYPES:
        return items
    origin = {"model": model["type"], "link": model.get("link", "logit")}
    for column in "dimension", "testlet":
        name_of = set_by_item(model.get(f"{column}s") or {})
        items = [item | {column: name_of.get(item.get("id"))} for item in items]
    return [item | origin | {"scale": result.get("scale")} for item in items]


def checked_anchor(name: str, fields: Mapping[str, Any]) -> Anchor:
    try:
        return Anchor.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            "invalid_anchors",
            f"The anchor {quoted(name[:60])} is faulty. {fault['loc'][0]}: {fault['msg']}.",
        ) from None


def no_parameters() -> InputError:
    return InputError(
        "invalid_anchors",
        "The anchors hold no item parameters. Give a result's items, as exported or as JSON, or a "
        "table with the columns `id` and `difficulty` (and `discrimination`, `thresholds_1`, …).",
    )


class NormalPrior(Options):
    mean: Location
    sd: Spread


class LogNormalPrior(Options):
    meanlog: Annotated[float, Field(ge=-3, le=3)]
    sdlog: Spread


class BetaPrior(Options):
    """A beta density on the parameter itself."""

    alpha: float = Field(ge=1, le=1e6)
    beta: float = Field(ge=1, le=1e6)


class Priors(Options):
    """All the priors to use; a parameter that is not listed has none."""

    discrimination: NormalPrior | LogNormalPrior | None = None
    difficulty: NormalPrior | None = Field(None, description="On each threshold, too.")
    intercept: NormalPrior | None = None
    guessing: BetaPrior | None = None
    upper: BetaPrior | None = None


class ItemModelOptions(Options):
    """The options that every one-population model takes."""

    type: TypeName
    item_types: dict[str, TypeName] = Field(
        default_factory=dict, description="The items whose type differs from `type`."
    )
    reverse: list[str] = Field(
        default_factory=list, description="The items whose scores run the other way."
    )
    regression: list[str] = Field(
        default_factory=list, max_length=MAX_COVARIATES, description="Covariates of ability."
    )
    dimensions: ItemSets = Field(
        default_factory=dict,
        max_length=MAX_DIMENSIONS,
        description="Each ability's name, and its items. Every item is in one.",
    )
    testlets: ItemSets = Field(
        default_factory=dict,
        max_length=MAX_TESTLETS,
        description="Each testlet's name, and its items, which share an effect beside ability.",
    )
    ability: Literal["auto", "constant", "changing"] = Field(
        "auto",
        description="Whether persons' abilities change from answer to answer. `auto`: in a log "
        "with times or an order, where allowing for that matters.",
    )
    design: Design | None = Field(
        None, description="`adaptive` if earlier answers chose later items. Left out: detected."
    )
    populations: Literal["auto", "one", "booklets"] = "auto"
    reference_group: str | None = Field(None, description="The group that sets the scale.")
    anchors: dict[str, Anchor] = Field(default_factory=dict)
    rater_anchors: dict[str, Location] = Field(
        default_factory=dict,
        description="Beside `anchors`, the severities that are held. Or a result's `raters`.",
    )
    priors: Literal["auto", "none"] | Priors = "auto"
    max_score: Score | None = Field(
        None, description="The highest real score, where the data do not show it plainly."
    )
    max_iterations: int = Field(1_000, ge=1, le=100_000)

    @property
    def traits(self) -> ItemType:
        return ITEM_TYPES[self.type]

    @property
    def link_function(self) -> Link:
        link: Link = vars(self).get("link", "logit")
        return link

    def anchors_by_place(self, items: Sequence[str]) -> dict[int, Anchor]:
        """Those of these items."""
        named = enumerate(items) if self.anchors else ()
        return {at: self.anchors[name] for at, name in named if name in self.anchors}

    def type_of(self, item: str) -> str:
        return self.item_types.get(item, self.type)

    def are_ordered(self, items: Sequence[str]) -> list[bool]:
        """For each item, whether its scores may be other than 0 and 1."""
        if not self.item_types:
            return [self.traits.is_ordered] * len(items)
        return [ITEM_TYPES[self.type_of(item)].is_ordered for item in items]

    @field_validator(
        "anchors", mode="before", json_schema_input_type=dict[str, Anchor] | list[dict[str, Any]]
    )
    @classmethod
    def _from_items(cls, anchors: object) -> object:
        """A result, or its `items`, can be passed as they are."""
        whole = anchors.model_dump() if isinstance(anchors, BaseModel) else anchors
        if isinstance(whole, dict) and isinstance(whole.get("items"), list):
            are_items = all(isinstance(item, dict) for item in whole["items"])
            anchors = items_with_origin(whole) if are_items else whole["items"]
        if not isinstance(anchors, list):
            return anchors
        items = [item.model_dump() if isinstance(item, BaseModel) else item for item in anchors]
        if not all(isinstance(item, dict) and "id" in item for item in items):
            raise ValueError("a list of anchors must hold items, each with its `id`")
        return anchors_from_items(items)

    @field_validator(
        "rater_anchors",
        mode="before",
        json_schema_input_type=dict[str, Location] | list[dict[str, Any]],
    )
    @classmethod
    def _from_raters(cls, raters: object) -> object:
        if not isinstance(raters, list):
            return raters
        rows = [rater.model_dump() if isinstance(rater, BaseModel) else rater for rater in raters]
        if not all(isinstance(row, dict) and "id" in row for row in rows):
            raise ValueError("a list must hold raters, each with its `id` and `severity`")
        if len({str(row["id"]) for row in rows}) < len(rows):
            raise ValueError("a rater is listed twice")
        return {str(row["id"]): row["severity"] for row in rows if row.get("severity") is not None}

    @model_validator(mode="after")
    def _follow_the_anchors(self) -> Self:
        """Parameters mean something only with the curve and the direction that they came from."""
        named = set(self.reverse)
        for name, anchor in self.anchors.items():
            if anchor.reversed_from is not None and name not in named:
                self.reverse.append(name)
            if anchor.item_type not in (None, self.type_of(name)):
                if name in self.item_types:
                    raise ValueError(
                        f"`item_types` and the anchor of {quoted(name)} differ in its type"
                    )
                self.item_types[name] = str(anchor.item_type)
        return self


class RaschModel(ItemModelOptions):
    """Slope 1: the Rasch, partial credit and rating scale models."""

    type: RaschName
    method: Literal["cml", "jml", "mml"] | None = Field(
        None, description="Left out: `cml` for a fixed design, `mml` for an adaptive one."
    )
    bias_correction: bool | None = Field(
        None, description="For `jml` only: multiplies its estimates by (k − 1)/k. Left out: true."
    )
    origin: Literal["items", "persons", "anchors"] | None = Field(
        None, description="What sets 0 on the scale. Left out: anchors if any, else the items."
    )


class BinaryModel(ItemModelOptions):
    """Right or wrong answers, with one to four parameters per item."""

    type: BinaryName
    link: Link = "logit"
    method: Literal["mml", "mcem"] = "mml"


class OrderedModel(ItemModelOptions):
    """Ordered scores with a slope per item: generalised partial credit or graded response."""

    type: OrderedName
    method: Literal["mml", "mcem"] = "mml"


ItemModel = RaschModel | BinaryModel | OrderedModel


def without_stored_default(model: _Model) -> _Model:
    """Stored requests and banks may hold `bias_correction: true` for a method that has none."""
    if isinstance(model, RaschModel) and model.method != "jml" and model.bias_correction:
        return model.model_copy(update={"bias_correction": None})
    return model
