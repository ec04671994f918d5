"""Each class's items on their reported scale, and what tells the classes apart."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError
from scipy.special import expit, ndtri

from ogive_engine.arrays import Floats, Mask
from ogive_engine.data.coding import Coding
from ogive_engine.data.responses import Responses
from ogive_engine.items.parameters import Items
from ogive_engine.items.reporting import item_fields
from ogive_engine.mixtures.modality import analyse_mixed_curve
from ogive_engine.schema.latent_classes import ClassItem, ItemContrast
from ogive_engine.schema.modality import MixedCurve, Modality
from ogive_engine.solve.covariance import Covariance
from ogive_engine.solve.model import STEEPEST_SLOPE

# With fewer expected right answers, or wrong ones, an item is on its way to infinity.
_NOBODY = 0.01
_SHOWN_INTERCEPT = 15.0
_ABILITIES = ndtri((np.arange(15) + 0.5) / 15)


@dataclass(frozen=True, eq=False)
class Profile:
    """The fitted items in one class."""

    items: Items
    totals: Floats  # (items, 2): the members' wrong and right answers
    shrunk: Mask
    unseen: Mask
    unbounded: Mask
    is_rasch: bool
    direction: float  # −1 if the scale was mirrored

    @classmethod
    def of(cls, items: Items, totals: Floats, shrunk: Mask, is_rasch: bool) -> "Profile":
        """Rasch difficulties average 0 over the finite ones; 2PL slopes sum above 0."""
        unseen = (totals.sum(axis=1) < 2 * _NOBODY) & ~shrunk
        constant = (totals.min(axis=1) < _NOBODY) & ~shrunk & ~unseen
        unbounded = constant | (np.abs(items.slopes) >= 0.98 * STEEPEST_SLOPE)
        finite = ~(unseen | unbounded)
        if is_rasch and finite.any():
            items = items.rescaled(-float(items.intercepts[finite].mean()), 1.0)
        direction = -1.0 if items.slopes.sum() < 0 else 1.0
        items = items.rescaled(0.0, direction)
        # Where EM happened to stop on the way means nothing.
        passed = totals[constant, 1] > totals[constant, 0]
        items.slopes[constant], items.intercepts[constant, 0] = (
            1,
            _SHOWN_INTERCEPT * (2 * passed - 1),
        )
        return cls(items, totals, shrunk, unseen, unbounded, is_rasch, direction)

    @property
    def held(self) -> Mask:
        return self.unseen | self.unbounded

    def described(
        self, submitted: Responses, coding: Coding, covariance: Covariance | None
    ) -> list[ClassItem]:
        blocks = covariance and self._on_reported_scale(covariance)
        fields = item_fields(self.items, blocks, coding.scores, is_ordered=False)
        counts = self.totals.sum(axis=1)
        status = np.select([self.unbounded, self.shrunk], ["unbounded", "shrunk"], "estimated")
        described: list[dict[str, Any]] = [
            {"id": name, "status": coding.left_out.get(at, "no_responses"), "n": 0}
            for at, name in enumerate(submitted.item_ids)
        ]
        for j in np.flatnonzero(~self.unseen).tolist():
            described[coding.fitted[j]] |= fields[j] | {
                "status": str(status[j]),
                "n": round(counts[j]),
                "proportion_correct": self.totals[j, 1] / counts[j] if counts[j] else None,
            }
        return [ClassItem(**item) for item in described]

    def _on_reported_scale(self, covariance: Covariance) -> Floats:
        finite = ~self.held
        if self.is_rasch and finite.any():
            factor = covariance.factor - finite[:, None, None] * covariance.factor[finite].mean(
                axis=0
            )
            covariance = covariance._replace(factor=factor)
        sign = np.array([self.direction, 1.0])
        blocks: Floats = covariance.within_rows() * np.outer(sign, sign)
        return blocks


def contrasts(
    submitted: Responses, coding: Coding, profiles: list[Profile], weights: Floats, modality: bool
) -> list[ItemContrast]:
    counts = submitted.answered.round().astype(np.int64).tolist()
    described: list[dict[str, Any]] = [
        {"id": name, "status": coding.left_out.get(at, "estimated"), "n": counts[at]}
        for at, name in enumerate(submitted.item_ids)
    ]
    if len(profiles) > 1:
        for j, separation in enumerate(_separations(profiles, weights).tolist()):
            described[coding.fitted[j]]["separation"] = separation
            if modality and len(profiles) == 2:
                described[coding.fitted[j]]["modality"] = _modality(profiles, weights[0], j)
    return [ItemContrast(**item) for item in described]


def _separations(profiles: list[Profile], weights: Floats) -> Floats:
    slopes, intercepts = np.array([profile.items.values for profile in profiles]).transpose(2, 0, 1)
    common = ~np.any([profile.held for profile in profiles], axis=0)
    if common.any():
        # A class that finds every item easier is abler, and no item in particular shows that.
        levels = intercepts[:, common].mean(axis=1)
        intercepts = intercepts - (levels - weights @ levels)[:, None]
    curves = expit(slopes[..., None] * _ABILITIES + intercepts[..., None])
    shares = weights[:, None] * [~profile.unseen for profile in profiles] + 1e-300
    shares = (shares / shares.sum(axis=0))[..., None]
    variance = (shares * (curves - (shares * curves).sum(axis=0)) ** 2).sum(axis=0)
    return np.sqrt(variance.mean(axis=1))  # type: ignore[no-any-return]


def _modality(profiles: list[Profile], weight: float, j: int) -> Modality | None:
    values = [profile.items.values[j].tolist() for profile in profiles if not profile.held[j]]
    curves = [{"discrimination": a, "difficulty": -c / a} for a, c in values if a > 0]
    with suppress(ValidationError):  # There are not two rising curves.
        return analyse_mixed_curve(MixedCurve.model_validate({"weight": weight, "items": curves}))
    return None
