"""What each `type` of item model is. All other code asks this table, and never tests a name."""

from typing import TYPE_CHECKING, Literal, NamedTuple

Link = Literal["logit", "probit"]


class ItemType(NamedTuple):
    title: str
    family: str  # its module and class in `items.families`, which the schema must not import
    is_ordered: bool  # else its scores are 0 and 1
    slopes: Literal["one", "shared", "free"] = "free"
    shares_steps: bool = False  # whether all items have the same spacing of thresholds
    least_items: int = 3  # the fewest whose pattern frequencies are as many as the parameters
    extras: tuple[str, ...] = ()  # its parameters beyond a slope and thresholds
    cost: int = 1  # of a fit, in fits of the 2PL


ITEM_TYPES = {
    "rasch": ItemType("Rasch", "partial_credit.PartialCredit", False, "one", least_items=2),
    "pcm": ItemType("Partial credit", "partial_credit.PartialCredit", True, "one", least_items=2),
    "rsm": ItemType("Rating scale", "partial_credit.PartialCredit", True, "one", True, 2),
    "1pl": ItemType("1PL", "ogives.TwoParameter", False, "shared", least_items=2),
    "2pl": ItemType("2PL", "ogives.TwoParameter", False),
    "3pl": ItemType(
        "3PL", "ogives.ThreeParameter", False, least_items=4, extras=("guessing",), cost=4
    ),
    "4pl": ItemType(
        "4PL", "ogives.FourParameter", False, least_items=5, extras=("guessing", "upper"), cost=8
    ),
    "gpcm": ItemType("Generalised partial credit", "partial_credit.PartialCredit", True, cost=2),
    "grm": ItemType("Graded response", "graded.Graded", True, cost=3),
}

if TYPE_CHECKING:
    TypeName = str
    RaschName = str
    BinaryName = str
    OrderedName = str
else:
    _SLOPE_ONE = [name for name, kind in ITEM_TYPES.items() if kind.slopes == "one"]
    _OTHERS = {name: kind for name, kind in ITEM_TYPES.items() if name not in _SLOPE_ONE}
    TypeName = Literal[*ITEM_TYPES]
    RaschName = Literal[*_SLOPE_ONE]
    BinaryName = Literal[*(name for name, kind in _OTHERS.items() if not kind.is_ordered)]
    OrderedName = Literal[*(name for name, kind in _OTHERS.items() if kind.is_ordered)]
