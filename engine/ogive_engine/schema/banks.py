"""An item bank: its options, and what a recalibration reports."""

from datetime import datetime
from typing import Annotated, Literal

import polars as pl
from pydantic import AfterValidator, Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from ogive_engine.schema.base import Notice, Options, Record
from ogive_engine.schema.learning import Learning
from ogive_engine.schema.models import Anchor, ItemModel, Location, Spread
from ogive_engine.schema.results import Calibration, Item

ItemState = Literal["active", "pinned", "retired"]
Change = Literal[
    "new", "updated", "replaced", "kept", "pinned", "retired", "waiting", "provisional"
]


def _for_a_bank(model: ItemModel) -> ItemModel:
    if model.method not in (None, "mml"):
        raise ValueError("a bank is fitted by `mml`, which alone suits any log; leave `method` out")
    if model.anchors or getattr(model, "origin", None) == "anchors":
        raise ValueError("in place of `anchors`, start the bank from given parameters and pin them")
    if model.populations == "booklets" or model.reference_group is not None:
        raise ValueError("a bank has one population; leave out `populations` and `reference_group`")
    for option in "item_types", "reverse", "regression", "dimensions", "testlets", "rater_anchors":
        if getattr(model, option):
            raise ValueError(f"a bank has one ability and one type of item; leave out `{option}`")
    if getattr(model, "bias_correction", None) is not None:
        raise ValueError(
            "`bias_correction` is for `jml`, and a bank is fitted by `mml`; leave it out"
        )
    return model.model_copy(update={"method": "mml", "populations": "one"})


BankModel = Annotated[ItemModel, Field(discriminator="type"), AfterValidator(_for_a_bank)]


class Gate(Options):
    """A later version is held if the published one predicts the fresh answers better. One that
    misses a limit on the link or on drift gets a warning."""

    min_persons: int = Field(100, ge=1, description="For the version that sets the scale.")
    min_link_items: int = Field(5, ge=1, description="Or all the items of a smaller bank.")
    max_link_error: float = Field(
        0.1, gt=0, description="Of the origin, in SDs of the bank's prior, and of the unit."
    )
    max_drifted: float = Field(0.2, ge=0, le=1, description="A share of the tested items.")
    strict: bool = Field(False, description="Whether such a warning holds a version too.")


class ItemRule(Record):
    """What a bank's owner has decided about an item."""

    state: ItemState = "active"
    edited_at: datetime | None = Field(None, description="Earlier responses do not count.")
    skills: list[str] | None = Field(None, description="In place of those that the log gives.")
    difficulty: Location | None = Field(
        None, description="Provisional: it stands until there are responses, which start from it."
    )
    corrected_at: datetime | None = Field(
        None, description="When past scores were last corrected. A new value refits the item."
    )


class AbilityPrior(Options):
    """The normal distribution behind EAP and MAP scores. The first version sets it for good."""

    mean: Location = 0.0
    sd: Spread = 1.0


class GivenItem(Anchor):
    n: int = Field(1_000, ge=1, le=10**9, description="How many responses the values rest on.")


class Drift(Record):
    """An item's recent responses against its baseline. The figures are null if they are too few."""

    flagged: bool
    n: int = Field(description="The recent responses, in effect. None is in the baseline.")
    baseline_n: int
    baseline_difficulty: float
    shift: float | None = Field(None, description="In difficulty; below 0 if it became easier.")
    se: float | None = Field(None, description="Of `shift`.")
    effect: float | None = Field(None, description="How far the whole curve moved, in logits.")
    p_value: float | None = None
    q_value: float | None = Field(None, description="After Benjamini and Hochberg's correction.")


class BankItem(Item):
    n: int = Field(description="How many responses the parameters rest on.")
    n_fresh: int = Field(0, description="How many of them this version added.")
    change: Change = "new"
    edited_at: datetime | None = Field(None, description="Earlier responses do not count.")
    drift: Drift | None = Field(None, description="Null for a new item.")


class Link(Record):
    """An ability z, standardised among the fresh responses, is `slope` · z + `intercept`.

    Where the model fixes the slopes, z is only centred. The errors are those of the scale itself,
    without the sampling of persons, and are null if the common items say nothing about it.
    """

    n_items: int = Field(description="The common items that carry the scale.")
    n_tested: int
    n_drifted: int = Field(description="The common items that were dropped from the link.")
    slope: float
    intercept: float
    se_slope: float | None
    se_intercept: float | None


class LogLoss(Record):
    """The mean −log chance of some answers, each predicted from the learner's earlier ones."""

    n: int
    log_loss: float | None = Field(description="Null without answers.")


class Trial(Record):
    """The log loss of a version, and of the one that it builds on, on the fresh answers."""

    n: int
    published: float = Field(description="Of the earlier version, which had not seen them.")
    candidate: float = Field(description="Of this one, plus what it gains by having seen them.")
    se: float = Field(description="Of the difference.")


class Parameters(Record):
    """What a version of a bank holds."""

    version: int
    model: ItemModel = Field(discriminator="type")
    prior: AbilityPrior
    newcomers: AbilityPrior | None = Field(
        None, description="Where predictions start for an unknown learner. Null: at the `prior`."
    )
    learning: Learning | None = Field(None, description="Null where ability is constant.")
    trial: Trial | None = Field(None, description="Null where `link` is.")
    link: Link | None = Field(description="Null for a first version, and with nothing fresh.")
    held: list[Notice] = Field(description="Why the gate did not publish it.")
    items: list[BankItem]


class Recalibration(Parameters, Calibration):
    items: list[BankItem]  # type: ignore[assignment]
    published: bool = Field(description="Whether the gate published it.")
    since: datetime | None = Field(description="Where the window began.")
    # A row per item and recent version, this one included. See `link.history`.
    history: SkipJsonSchema[InstanceOf[pl.DataFrame] | None] = Field(
        default=None, exclude=True, repr=False
    )
