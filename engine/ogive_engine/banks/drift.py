"""Finds the items whose responses no longer agree with what was known of them.

For an item, let d be the likelihood's own estimate less the earlier one, and W the inverse of d's
covariance. With few responses d may be infinite, but W·d and W never are, so only those are formed.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc
from scipy.stats import false_discovery_control

from ogive_engine.arrays import Floats, Mask
from ogive_engine.banks.fresh_fit import WindowFit, fit_fresh
from ogive_engine.banks.scale import Knowledge, Trail, inverse
from ogive_engine.banks.window import Window
from ogive_engine.progress import Progress

# A flagged item is estimated afresh, which a handful of odd responses must not bring about. So a
# test takes half as many responses as the baseline has, within these bounds.
LEAST_TESTED, _ALWAYS_TESTED = 15, 100
FALSE_DISCOVERY_RATE = 0.05
# In logits. Enough responses make any change significant.
LEAST_EFFECT = 0.2
# Most drift makes an item easier or harder, so the test of that gets most of the error rate.
_SHARE_OF_SHIFT = 0.8
_MOST_FITS = 4


class DriftTests(NamedTuple):
    """An entry per item; the figures mean something only where `tested`."""

    tested: Mask
    flagged: Mask
    shift: Floats  # of all the item's logits
    se: Floats
    effect: Floats
    p_value: Floats
    q_value: Floats
    n: Floats | None = None  # the recent responses, if any were fresh

    @classmethod
    def none(cls, n_items: int) -> "DriftTests":
        return cls(*np.zeros((2, n_items), np.bool_), *np.zeros((5, n_items)))


@dataclass(frozen=True, eq=False)
class Comparison:
    window: Window
    pull: Floats  # W·d: (items, columns)
    weight: Floats  # W: (items, columns, columns)
    ways: (
        Floats  # how the scale's origin and, if free, its unit move the items: (items, columns, n)
    )

    @classmethod
    def of(cls, fit: WindowFit, earlier: Knowledge, likelihood: Trail) -> "Comparison":
        """`likelihood` is taken about the `earlier` values."""
        gradient, information = likelihood.gradient, likelihood.information
        damping = np.linalg.inv(np.eye(gradient.shape[1]) + information @ earlier.covariance)
        shift, stretch = fit.window.items.at(earlier.values).scale_directions()
        ways = [shift]
        if fit.window.directions[:, 0].any():
            ways.append(stretch - fit.population[0] * shift)
        pull = np.einsum("jab,jb->ja", damping, gradient)
        return cls(fit.window, pull, damping @ information, np.stack(ways, axis=2))

    def link_information(self, carriers: Mask) -> Floats:
        """What these items say about the origin, at the population's mean, and the unit."""
        ways = self.ways[carriers]
        return (ways.transpose(0, 2, 1) @ self.weight[carriers] @ ways).sum(axis=0)  # type: ignore[no-any-return]

    def tests(self, tested: Mask, carriers: Mask) -> DriftTests:
        """Of what is left of each difference once the scale has been fitted to the `carriers`."""
        steps = self.window.items.steps
        force = np.einsum("jau,ja->u", self.ways[carriers], self.pull[carriers])
        move = inverse(self.link_information(carriers)) @ force
        left = (self.pull - self.weight @ self.ways @ move)[:, : steps.stop]
        precision = np.maximum(self.weight[:, steps, steps].sum(axis=(1, 2)), 1e-12)
        shift = left[:, steps].sum(axis=1) / precision
        overall = np.maximum(np.einsum("ja,jab,jb->j", left, self._variance, left), 0)
        df = self.window.directions[:, :, : steps.stop].any(axis=1).sum(axis=1)
        p_shift = chdtrc(1, shift**2 * precision)
        either = np.minimum(p_shift / _SHARE_OF_SHIFT, chdtrc(df, overall) / (1 - _SHARE_OF_SHIFT))
        p_value, q_value = np.where(df > 1, np.minimum(either, 1), p_shift), np.ones(len(df))
        q_value[tested] = false_discovery_control(p_value[tested])
        effect = np.sqrt(overall / precision)
        flagged = (q_value < FALSE_DISCOVERY_RATE) & (effect >= LEAST_EFFECT)
        return DriftTests(tested, flagged, shift, precision**-0.5, effect, p_value, q_value)

    def purified(self, tested: Mask, common: Mask, dropped: Mask) -> DriftTests:
        """Drops flagged items from the link, the worst first, as they make sound ones look bad."""
        dropped = dropped.copy()
        while True:
            tests = self.tests(tested, common & ~dropped)
            suspects = np.flatnonzero(tests.flagged & ~dropped)
            if not len(suspects):
                return tests
            worst = suspects[np.argsort(-(tests.effect / tests.se)[suspects], kind="stable")]
            dropped[worst[: 1 + len(worst) // 5]] = True

    @cached_property
    def _variance(self) -> Floats:
        # Asymptotes are left untested: recent responses say next to nothing about them.
        stop = self.window.items.steps.stop
        return inverse(self.weight[:, :stop, :stop])


def recent_counts(window: Window) -> Floats:
    """How many responses each item's test rests on."""
    n = window.n_fresh.astype(np.float64)
    faded = window.scale.trail.making_room(window.n_fresh)
    return replace(faded, weight=faded.weight + n, squared_weight=faded.squared_weight + n).n


def with_fresh(fit: WindowFit) -> Trail:
    """The trail with this fit's responses, so that evidence adds up however short the window."""
    scale = fit.window.scale
    return scale.trail.making_room(fit.window.n_fresh).plus(fit.likelihood(scale.baseline.values))


def released(window: Window, beliefs: Knowledge, drifted: Mask) -> Knowledge:
    """With so wide a prior on the drifted items that they follow their responses alone."""
    items, (mean, sd) = window.items, window.scale.population
    shift, tilt, apart = np.zeros((3, *items.values.shape))
    shift[:, items.steps], apart[:, items.steps] = 2.0 * items.has_step, items.has_step
    tilt[:, 0], tilt[:, items.steps] = 0.5 / sd, -0.5 * mean / sd * items.has_step
    ways = np.stack([shift, tilt], axis=2)
    vague = ways @ ways.transpose(0, 2, 1) + apart[:, None] * np.eye(apart.shape[1])
    added = window.projector @ vague @ window.projector * drifted[:, None, None]
    return replace(beliefs, covariance=beliefs.covariance + added)


def find_drift(window: Window, progress: Progress) -> DriftTests:
    """Tests recent responses against the baselines, refitting until the flags settle."""
    baseline, common = window.scale.baseline, window.scale.known & (window.n_fresh > 0)
    enough = np.clip(baseline.n / 2, LEAST_TESTED, _ALWAYS_TESTED)
    recent = np.where(window.n_fresh > 0, recent_counts(window), window.scale.trail.n)
    tested = common & (recent.round() >= enough)
    tests = DriftTests.none(len(common))
    for _ in range(_MOST_FITS if tested.any() else 0):
        dropped = tests.flagged
        fit = fit_fresh(window, released(window, baseline, dropped), progress)
        comparison = Comparison.of(fit, baseline, with_fresh(fit).at_full_strength())
        tests = comparison.purified(tested, common, dropped)
        if (tests.flagged == dropped).all():
            break
    return tests._replace(n=recent)


def beliefs_after(window: Window, drifted: Mask) -> Knowledge:
    """What is known before the fresh responses. Of a drifted item, that is only its trail."""
    scale = window.scale
    if not drifted.any():
        return scale.current
    vague, trail = (
        released(window, scale.baseline, drifted),
        scale.trail.making_room(window.n_fresh),
    )
    covariance = inverse(inverse(vague.covariance) + trail.information)
    values = vague.values + np.einsum("jab,jb->ja", covariance, trail.gradient)
    # A reversed key is beyond the reach of a quadratic, whose thresholds may then cross.
    items = window.items.at(values)
    crossed = (values - items.admissible().values > 1e-9).any(axis=1)
    move = ((values - vague.values)[:, items.steps] * items.has_step).sum(axis=1, keepdims=True)
    shifted = (
        vague.values[:, items.steps] + items.has_step * move / (items.n_categories - 1)[:, None]
    )
    values[crossed, items.steps] = shifted[crossed]
    n = trail.weight.round().astype(np.int64)
    return scale.current.replaced(drifted, Knowledge(values, covariance, n, vague.through))
