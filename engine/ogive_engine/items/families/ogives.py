"""Binary items: P(1) = guessing + (upper − guessing) · F(aθ + c), with F logistic or normal."""

from typing import ClassVar

import numpy as np
from scipy.special import expit, log_ndtr

from ogive_engine.arrays import Floats
from ogive_engine.items.families.base import SLOPE, Curves, Family
from ogive_engine.items.families.partial_credit import PartialCredit
from ogive_engine.schema.types import Link


class Ogive(Family):
    """Without extras, guessing is 0 and the upper asymptote 1."""

    def curves(self, values: Floats, nodes: Floats) -> Curves:
        logit = values[:, SLOPE, None] * nodes + values[:, 1, None]
        if self.link == "logit":
            fall, rise = expit(np.stack([-logit, logit]))
            density = fall * rise
        else:
            fall, rise = np.exp(log_ndtr(np.stack([-logit, logit])))
            density = np.exp(-0.5 * logit**2) / np.sqrt(2 * np.pi)
        asymptotes = np.array([[0.0], [1.0]])[:, None].repeat(len(values), axis=1)
        asymptotes[: len(self.extras), :, 0] = expit(values[:, 2:].T)
        low, high = asymptotes
        p = np.stack([(1 - low) * fall + (1 - high) * rise, low * fall + high * rise], axis=1)
        p = np.maximum(p, 1e-300)
        slope = (high - low) * density
        change = [slope * nodes, slope, fall * (low * (1 - low)), rise * (high * (1 - high))]
        signed = np.array([[-1.0], [1.0]]) / p
        gradient = np.stack(change[: values.shape[1]], axis=1)[:, None] * signed[:, :, None]
        return Curves(p, np.log(p), gradient)


class TwoParameter(Ogive):
    @classmethod
    def with_link(cls, link: Link) -> Family:
        """The logistic one is partial credit with two categories, which has the short cut."""
        return PartialCredit() if link == "logit" else cls(link)


class ThreeParameter(Ogive):
    extras: ClassVar[tuple[str, ...]] = ("guessing",)


class FourParameter(Ogive):
    extras = ("guessing", "upper")
