"""The distribution of the items' slopes and intercepts, toward which thin items shrink."""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.compiled import kernel
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import GaussianPrior, Quadratic

LEVEL = 1  # the column of the mean logit, among the traits
_VAGUE_SLOPE_SD, _VAGUE_LOGIT_SD = 0.5, 1.5
# Imaginary items at the vague distribution keep a short test from learning a spread of 0,
_IMAGINARY_ITEMS = 3.0
# and this many keep the mean finite.
_IMAGINARY_AT_MEAN = 0.25
# In vague SDs. A slope that runs away would otherwise widen the very prior that is to hold it.
_FARTHEST_SLOPE = 3.0
# Likewise. With asymptotes and a few answers an item, slopes and their spread can grow without end.
_WIDEST_SLOPES = 2.0
_MOST_GROWTH = 2.5  # of a variance, in one step


class Posteriors(NamedTuple):
    """Of each item's traits under the distribution; 0 for one that does not vary."""

    deviation: Floats  # (items, columns): the posterior mean less the distribution's
    covariance: Floats  # (items, columns, columns)
    reliability: Floats  # (items, columns): the share of the prior variance that the data remove


class ItemDistribution(NamedTuple):
    """Independent normal distributions of each item's *traits*: its slope, the mean of its step
    logits at its `focus`, and the gaps between its steps."""

    mean: Floats  # (items, columns)
    sd: Floats  # (columns,)
    # The mean ability of each item's takers where items are targeted; else 0, for intercepts.
    focus: Floats

    @classmethod
    def vague(cls, items: Items, spread: float, focus: Floats | None = None) -> "ItemDistribution":
        """What is assumed before learning, for abilities with this SD."""
        focus = np.zeros(len(items)) if focus is None else focus
        exists = items.layout.exists
        mean = _traits(items, focus).sum(axis=0) / np.maximum(exists.sum(axis=0), 1)
        sd = np.full(len(mean), _VAGUE_LOGIT_SD)
        sd[SLOPE] = _VAGUE_SLOPE_SD / spread
        return cls(np.tile(mean, (len(items), 1)), sd, focus)

    def prior(self, items: Items, applies: Mask | Floats) -> GaussianPrior:
        """As a prior on the entries marked, or weighted, in (items, columns)."""
        precision = (applies / self.sd**2)[:, None, :] * np.eye(len(self.sd))
        if self._are_values(items):
            return GaussianPrior(self.mean, precision)
        to_traits, to_values = _matrices(items, self.focus)
        mean = np.einsum("jab,jb->ja", to_values, self.mean * items.layout.exists)
        return GaussianPrior(mean, to_traits.transpose(0, 2, 1) @ precision @ to_traits)

    def _are_values(self, items: Items) -> bool:
        """Whether the traits are just the values, as for most binary items."""
        return items.layout.n_steps == 1 and not self.focus.any()

    def posteriors(self, items: Items, likelihood: Quadratic, varies: Mask) -> Posteriors:
        """By one Newton step from the `items`, were all of them shrunk."""
        deviation, (_, gradient, information) = items.values - self.mean, likelihood
        if not self._are_values(items):
            back, deviation = (
                _matrices(items, self.focus)[1],
                _traits(items, self.focus) - self.mean,
            )
            gradient = np.einsum("jab,ja->jb", back, gradient)
            information = back.transpose(0, 2, 1) @ information @ back
        both = varies[:, :, None] & varies[:, None, :]
        covariance = _covariances(np.ascontiguousarray(information * both), self.sd**-2) * both
        deviation += np.einsum("jab,jb->ja", covariance, gradient - deviation / self.sd**2)
        reliability = 1 - np.einsum("jaa->ja", covariance) / self.sd**2
        return Posteriors(deviation * varies, covariance, reliability * varies)

    def refined(self, vague: "ItemDistribution", found: Posteriors) -> "ItemDistribution":
        """A scoring step on the items' marginal likelihood. EM would need hundreds of steps for the
        spread, when most items say little about their own slope.

        With deviations d and reliabilities R, the means move by (ΣR)⁻¹Σd. R is a matrix: a slope
        and the gaps between steps can stand in for each other, so that to move each mean alone
        would overshoot. Where items are targeted, the logits also get a trend in the focus.
        """
        deviation, reliability = found.deviation.copy(), found.reliability
        farthest = _FARTHEST_SLOPE * vague.sd[SLOPE]
        deviation[:, SLOPE] = deviation[:, SLOPE].clip(-farthest, farthest)
        joint = -found.covariance / self.sd**2
        np.einsum("jaa->ja", joint)[:] = reliability
        imaginary = _IMAGINARY_AT_MEAN * self.sd**2 / vague.sd**2
        weight = reliability.sum(axis=0) + imaginary
        total = deviation.sum(axis=0) + imaginary * (vague.mean - self.mean).mean(axis=0)
        common = np.linalg.solve(joint.sum(axis=0) + np.diag(imaginary), total)
        shift = np.tile(common, (len(deviation), 1))
        deviation -= joint @ common
        if self.focus.any():
            centered = self.focus[:, None] - self.focus @ reliability / weight
            trend = (centered * deviation).sum(axis=0)
            trend /= (centered**2 * reliability).sum(axis=0) + self.focus.var()
            along = (trend * centered)[:, LEVEL]
            shift[:, LEVEL] += along
            deviation -= joint[:, :, LEVEL] * along[:, None]
        sd = refined_sd(self.sd, vague.sd, deviation, reliability)
        sd[SLOPE] = min(sd[SLOPE], _WIDEST_SLOPES * vague.sd[SLOPE])
        return ItemDistribution(self.mean + shift, sd, self.focus)

    def toward(self, other: "ItemDistribution", share: float) -> "ItemDistribution":
        pairs = zip(self, other, strict=True)
        return ItemDistribution(*(own + share * (new - own) for own, new in pairs))

    def rescaled(self, origin: Floats, unit: Floats) -> "ItemDistribution":
        """On the scale (θ − origin)/unit, which is given for each item."""
        sd, mean = self.sd.copy(), self.mean.copy()
        sd[SLOPE] *= unit.mean()
        focus = self.focus
        if focus.any():  # which moves with the scale, and keeps the logits there
            focus = (focus - origin) / unit
        else:
            mean[:, LEVEL] += origin * mean[:, SLOPE]
        mean[:, SLOPE] *= unit
        return ItemDistribution(mean, sd, focus)


def refined_sd(sd: Floats, vague_sd: Floats, deviation: Floats, reliability: Floats) -> Floats:
    """The scoring step for a normal distribution's SDs: the variance grows by the share
    (Σd²/variance − Σr)/Σr², where the sums are over the first axis and some imaginary members."""
    imaginary = _IMAGINARY_ITEMS * vague_sd**2 / sd**2
    excess = (deviation**2 / sd**2 - reliability).sum(axis=0) + imaginary - _IMAGINARY_ITEMS
    information = (reliability**2).sum(axis=0) + np.maximum(imaginary, _IMAGINARY_ITEMS)
    return sd * np.sqrt(np.clip(1 + excess / information, 1 / _MOST_GROWTH, _MOST_GROWTH))  # type: ignore[no-any-return]


def _traits(items: Items, focus: Floats) -> Floats:
    return np.einsum("jab,jb->ja", _matrices(items, focus)[0], items.values)  # type: ignore[no-any-return]


def _matrices(items: Items, focus: Floats) -> tuple[Floats, Floats]:
    """From each item's values to its traits, and back."""
    to_traits, to_values = np.empty((2, len(items), items.layout.width, items.layout.width))
    for block in items.layout.blocks:
        own, steps = np.eye(items.layout.width), slice(1, block.n_categories)
        own[steps, steps] -= np.eye(block.n_categories - 1, k=-1)
        own[LEVEL, steps] = 1 / (block.n_categories - 1)
        to_traits[block.items], to_values[block.items] = own, np.linalg.inv(own)
    to_traits[:, LEVEL, SLOPE] = focus
    to_values[:, items.steps, SLOPE] = -focus[:, None] * items.has_step
    return to_traits, to_values


@kernel
def _covariances(information: Floats, precision: Floats) -> Floats:
    """The inverse of each information plus a diagonal `precision`, by Gauss–Jordan. Quadrature can
    leave a thin item's information short of definite, which must not make a variance negative."""
    inverses, size = information.copy(), len(precision)
    for at in range(len(information)):
        for one in range(size):
            pivot, inverses[at, one, one] = max(inverses[at, one, one], 0.0) + precision[one], 1.0
            for column in range(size):
                inverses[at, one, column] /= pivot
            for row in range(size):
                if row != one:
                    share, inverses[at, row, one] = inverses[at, row, one], 0.0
                    for column in range(size):
                        inverses[at, row, column] -= share * inverses[at, one, column]
    return inverses
