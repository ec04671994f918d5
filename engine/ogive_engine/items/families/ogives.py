"""Binary items: P(1) = guessing + (upper − guessing) · F(aθ + c), with F logistic or normal."""

from typing import ClassVar

import numpy as np
from scipy.special import ndtr

from ogive_engine import blocks
from ogive_engine.arrays import Floats
from ogive_engine.blocks import WIDTH, load, store
from ogive_engine.compiled import kernel
from ogive_engine.items.families.base import SLOPE, Curves, Family
from ogive_engine.items.families.partial_credit import PartialCredit
from ogive_engine.schema.types import Link


class Ogive(Family):
    """Without extras, guessing is 0 and the upper asymptote 1."""

    def curves(self, values: Floats, nodes: Floats) -> Curves:
        normal, shape = np.empty((0, 0, 0)), (len(values), 2, len(nodes))
        if self.link == "probit":
            z = values[:, SLOPE, None] * nodes + values[:, 1, None]
            normal = np.stack([ndtr(-z), ndtr(z), np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)])
        gradient = np.empty((len(values), 2, values.shape[1], len(nodes)))
        curves = Curves(np.empty(shape), np.empty(shape), gradient)
        _fill_curves(values, nodes, normal, curves)
        return curves


class TwoParameter(Ogive):
    @classmethod
    def with_link(cls, link: Link) -> Family:
        """The logistic one is partial credit with two categories, which has the short cut."""
        return PartialCredit() if link == "logit" else cls(link)


class ThreeParameter(Ogive):
    extras: ClassVar[tuple[str, ...]] = ("guessing",)


class FourParameter(Ogive):
    extras = ("guessing", "upper")


@kernel
def _fill_curves(values: Floats, nodes: Floats, normal: Floats, curves: Curves) -> None:
    """`normal` holds 1 − F, F and its density for the probit link, and is empty for the logit."""
    width = values.shape[1]
    for item in range(len(values)):
        low = 1 / (1 + np.exp(-values[item, 2])) if width > 2 else 0.0
        high = 1 / (1 + np.exp(-values[item, 3])) if width > 3 else 1.0
        for at in range(0, len(nodes), WIDTH):
            ability = load(nodes, at)
            if len(normal):
                fall, rise = load(normal, (0, item, at)), load(normal, (1, item, at))
                density = load(normal, (2, item, at))
            else:
                logit = ability * values[item, SLOPE] + values[item, 1]
                odds = blocks.exp(0.0 - blocks.maximum(0.0 - logit, -600.0))
                fall = 1.0 / (odds + 1.0)
                rise = odds * fall
                density = rise * fall
            for score in range(2):
                floor, ceiling = (low, high) if score else (1 - low, 1 - high)
                p = blocks.maximum(fall * floor + rise * ceiling, 1e-300)
                store(curves.p, (item, score, at), p)
                store(curves.log_p, (item, score, at), blocks.log(p))
                signed = (1.0 if score else -1.0) / p
                by_logit = density * (high - low) * signed
                store(curves.gradient, (item, score, SLOPE, at), by_logit * ability)
                store(curves.gradient, (item, score, 1, at), by_logit)
                if width > 2:
                    store(curves.gradient, (item, score, 2, at), fall * (low * (1 - low)) * signed)
                if width > 3:
                    store(curves.gradient, (item, score, 3, at), rise * (high - high**2) * signed)
