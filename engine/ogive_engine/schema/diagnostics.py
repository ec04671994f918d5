"""Evidence of fit, as reported. A figure is null where it was skipped or does not exist."""

from typing import Literal

from pydantic import Field

from ogive_engine.schema.base import Record

DiagnosticName = Literal[
    "classical",
    "distractors",
    "item_fit",
    "conditional_fit",
    "s_x2",
    "person_fit",
    "rater_fit",
    "andersen",
    "bootstrap",
    "wald",
    "score_groups",
    "groups",
    "martin_loef",
    "equal_slopes",
    "m2",
    "q3",
    "dif",
    "mantel_haenszel",
]
# Gravest first, which is also the order of an item's flags.
FlagCode = Literal[
    "wrong_key",
    "negative_discrimination",
    "low_discrimination",
    "underfit",
    "misfit",
    "dif",
    "drift",
    "local_dependence",
    "overfit",
    "too_hard",
    "too_easy",
]


class Flag(Record):
    """A reason to look at an item: an effect that is both large and significant."""

    code: FlagCode
    message: str


class ChiSquare(Record):
    statistic: float
    df: int
    p_value: float


class AdjustedChiSquare(ChiSquare):
    """A test whose textbook p-value is off on some data."""

    adjusted_p_value: float | None = Field(
        None, description="Where given, it holds its level better than the χ² `p_value`."
    )

    @property
    def best_p_value(self) -> float:
        return self.p_value if self.adjusted_p_value is None else self.adjusted_p_value


class Part(Record):
    """One of the sets of persons, or of items, that a test compares."""

    label: str
    n: int


class FitTest(AdjustedChiSquare):
    """A test of the whole model."""

    effect_size: float = Field(
        description="√(max(statistic − df, 0) / (df · persons)), which is the RMSEA. It does not "
        "grow with the sample: up to 0.05 the fit is close, and above 0.1 poor."
    )
    parts: list[Part] = Field(default_factory=list)
    bootstrap_p_value: float | None = Field(None, description="Of `andersen`, given raw scores.")
    rmsea: float | None = Field(None, description="Of `m2`.")
    srmsr: float | None = Field(None, description="Of `m2`: the rms residual correlation.")
    note: str | None = Field(None, description="Any departure from the textbook form.")


class ScoreSplit(ChiSquare):
    """An item's difficulty among low and among high scorers, and the Wald test of the gap."""

    low: float
    high: float
    se_low: float
    se_high: float


class GroupDifference(ChiSquare):
    """The test of an item's parameters in one group against those in the reference group."""

    group: str
    shift: float = Field(
        description="How much harder the item is for this group's average person, in logits."
    )
    se: float = Field(description="Of `shift`.")
    effect_size: float = Field(description="The rms gap in logits, over this group's abilities.")
    is_anchor: bool = Field(description="Whether the item helped to link the two groups.")


class MantelHaenszel(AdjustedChiSquare):
    """One group against the reference group, matched on the item and the anchors' raw score."""

    group: str
    odds_ratio: float = Field(description="Above 1, the item favours the reference group.")
    delta: float = Field(description="−2.35 · log odds ratio. Below 0, harder for this group.")
    se: float = Field(description="Of `delta`.")
    ets_class: Literal["A", "B", "C"] = Field(description="Negligible, moderate or large.")
    is_anchor: bool = Field(True, description="Whether it is in the other items' matching score.")


class Choice(Record):
    """One of the answers that were given to a multiple-choice item."""

    choice: str
    is_key: bool
    n: int
    share: float
    mean_rest: float | None = Field(
        description="Its choosers' score on the other items, in SDs from that of all who answered."
    )
    correlation: float | None = Field(description="Of choosing it with that score.")


class ItemPair(Record):
    """Two items whose residuals correlate."""

    items: tuple[str, str]
    n: int
    q3: float
    adjusted: float = Field(description="`q3` less the mean of all pairs.")


class TiedSet(Record):
    """Items whose answers go together beyond what ability explains."""

    items: list[str] = Field(description="In sorted order. The first carries the set's flag.")
    q3: float = Field(description="The largest of its pairs.")


class ItemDiagnostics(Record):
    """What the diagnostics add to an item."""

    proportion_correct: float | None = Field(
        None, description="For ordered items, the mean score as a share of the highest seen."
    )
    item_rest_correlation: float | None = None
    infit: float | None = Field(
        None, description="After CML and JML, at ML abilities; after MML, over each posterior."
    )
    outfit: float | None = None
    conditional_infit: float | None = Field(None, description="Given the raw scores.")
    conditional_outfit: float | None = None
    conditional_infit_z: float | None = None
    conditional_outfit_z: float | None = None
    rmsd: float | None = Field(
        None, description="Between the observed and expected curves, as a share of the top score."
    )
    s_x2: ChiSquare | None = None
    wald: ScoreSplit | None = None
    dif: list[GroupDifference] | None = None
    mantel_haenszel: list[MantelHaenszel] | None = None
    distractors: list[Choice] | None = Field(None, description="The most chosen first.")
    better_key: str | None = Field(None, description="Set with the flag `wrong_key`.")
    flags: list[Flag] = Field(default_factory=list)


class ModelDiagnostics(Record):
    """What the diagnostics add to a result."""

    tests: dict[str, FitTest] = Field(default_factory=dict)
    q3: list[ItemPair] = Field(default_factory=list, description="The pairs with the largest Q3.")
    tied_sets: list[TiedSet] = Field(default_factory=list)
    skipped: dict[str, str] = Field(
        default_factory=dict, description="Each diagnostic that did not run, with the reason."
    )
