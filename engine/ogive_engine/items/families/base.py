"""What a family of items must give: its category probabilities and their derivatives.

An item's parameters are a row: the slope a, an intercept c_k for each step k between neighbouring
categories, then the family's extras. Ability enters only through the step logits aθ + c_k.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import ClassVar, NamedTuple

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.schema.types import ITEM_TYPES, Link

SLOPE = 0
EXPECTED, OBSERVED = 0, 1
_NUDGE = 1e-6
LOGITS_PER_UNIT = {"logit": 1.0, "probit": 1.7}  # nearly


class Curves(NamedTuple):
    """Of items with one number of categories, at each node."""

    p: Floats  # (items, categories, nodes)
    log_p: Floats
    gradient: Floats  # ∂ log p / ∂ parameter: (items, categories, parameters, nodes)


class Derivatives(NamedTuple):
    """Of each item's Σ counts · log p."""

    gradient: Floats  # (items, parameters)
    # (items, 2, parameters, parameters): Fisher's information, which is EXPECTED under the model,
    # and minus the Hessian, which is OBSERVED.
    information: Floats

    @classmethod
    def zeros(cls, n_items: int, width: int) -> "Derivatives":
        return cls(np.zeros((n_items, width)), np.zeros((n_items, 2, width, width)))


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

    # The fit needs only the next two. They follow from `curves`, but a kernel is far quicker.

    def set_log_p(self, values: Floats, nodes: Floats, log_p: Floats) -> None:
        log_p[:] = self.curves(values, nodes).log_p

    def derivatives(self, values: Floats, nodes: Floats, counts: Floats) -> Derivatives:
        """`counts` is (items, categories, nodes). The Hessian is by central differences."""

        def gradient(change: Floats | float) -> Floats:
            return np.einsum("jkq,jkaq->ja", counts, self.curves(values + change, nodes).gradient)  # type: ignore[no-any-return]

        p, _, scores = self.curves(values, nodes)
        mass = counts.sum(axis=1, keepdims=True) * p
        expected = np.einsum("jkq,jkaq,jkbq->jab", mass, scores, scores)
        nudges = _NUDGE * np.eye(values.shape[1])
        observed = np.stack([gradient(-one) - gradient(one) for one in nudges], 1) / (2 * _NUDGE)
        return Derivatives(gradient(0.0), np.stack([expected, observed], axis=1))


@cache
def family_of(item_type: str, link: Link = "logit") -> Family:
    module, name = ITEM_TYPES[item_type].family.split(".")
    family: type[Family] = getattr(import_module(f"{__package__}.{module}"), name)
    return family.with_link(link)
