"""What a family of items must give: its category probabilities and their derivatives.

An item's parameters are a row: the slope a, an intercept c_k for each step k between neighbouring
categories, then the family's extras. Ability enters only through the step logits aθ + c_k.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import ClassVar, NamedTuple

from ogive_engine.arrays import Floats
from ogive_engine.schema.types import ITEM_TYPES, Link

SLOPE = 0
LOGITS_PER_UNIT = {"logit": 1.0, "probit": 1.7}  # nearly


class Curves(NamedTuple):
    """Of items with one number of categories, at each node."""

    p: Floats  # (items, categories, nodes)
    log_p: Floats
    gradient: Floats  # ∂ log p / ∂ parameter: (items, categories, parameters, nodes)


@dataclass(frozen=True)
class Family(ABC):
    extras: ClassVar[tuple[str, ...]] = ()  # probabilities, held as logits
    # Whether log P(x | θ) is a·x·θ plus terms in x or θ alone, which the E-step exploits.
    is_exponential: ClassVar[bool] = False
    # Whether a step's logit is that of P(X ≥ k), so that the intercepts must descend.
    is_cumulative: ClassVar[bool] = False

    link: Link = "logit"

    @classmethod
    def with_link(cls, link: Link) -> "Family":
        return cls(link)

    @abstractmethod
    def curves(self, values: Floats, nodes: Floats) -> Curves:
        """`values` is (items, parameters). The number of nodes is a multiple of `blocks.WIDTH`."""


@cache
def family_of(item_type: str, link: Link = "logit") -> Family:
    module, name = ITEM_TYPES[item_type].family.split(".")
    family: type[Family] = getattr(import_module(f"{__package__}.{module}"), name)
    return family.with_link(link)
