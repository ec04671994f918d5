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
from ogive_engine.banks.by_item import ItemPosterior, RecentLikelihood, inverse
from ogive_engine.banks.fresh_fit import WindowFit, fit_fresh
from ogive_engine.banks.new_items import NewItems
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
class Differences:
    """Each item's d, as a score and its information."""

    window: Window
    score: Floats  # W·d: (items, columns)
    information: Floats  # W: (items, columns, columns)
    # D: how the scale's origin and, if free, its unit move the items: (items, columns, 1 or 2)
    scale_directions: Floats

    @classmethod
    def of(
        cls, fit: WindowFit, earlier: ItemPosterior, likelihood: RecentLikelihood
    ) -> "Differences":
        """`likelihood` is taken about the `earlier` values.

        With its gradient g and information H, and the earlier covariance V, d = H⁻¹g and
        W = (H⁻¹ + V)⁻¹. So W·d = (I + HV)⁻¹g and W = (I + HV)⁻¹H.
        """
        gradient, information = likelihood.gradient, likelihood.information
        damping = np.linalg.inv(np.eye(gradient.shape[1]) + information @ earlier.covariance)
        shift, stretch = fit.window.items.at(earlier.values).scale_directions()
        directions = [shift]
        if fit.window.directions[:, 0].any():
            directions.append(stretch - fit.population[0] * shift)
        score = np.einsum("jab,jb->ja", damping, gradient)
        return cls(fit.window, score, damping @ information, np.stack(directions, axis=2))

    def link_information(self, link_items: Mask) -> Floats:
        """Σ DᵀWD: what these items say about the origin, at the population's mean, and the unit."""
        directions = self.scale_directions[link_items]
        by_item = directions.transpose(0, 2, 1) @ self.information[link_items] @ directions
        return by_item.sum(axis=0)  # type: ignore[no-any-return]

    def tests(self, tested: Mask, link_items: Mask) -> DriftTests:
        """Wald tests of the residuals r = d − D·m, where m = (Σ DᵀWD)⁻¹ Σ DᵀWd is the change of
        scale that fits the `link_items` best.

        One test is of a common shift of the item's intercepts, and one of rᵀWr. A weighted
        Bonferroni rule joins them.
        """
        steps, directions = self.window.items.steps, self.scale_directions
        link_score = np.einsum("jau,ja->u", directions[link_items], self.score[link_items])
        change_of_scale = inverse(self.link_information(link_items)) @ link_score
        # W·r, without the asymptotes
        score = (self.score - self.information @ directions @ change_of_scale)[:, : steps.stop]
        precision = np.maximum(self.information[:, steps, steps].sum(axis=(1, 2)), 1e-12)
        shift = score[:, steps].sum(axis=1) / precision
        overall = np.maximum(np.einsum("ja,jab,jb->j", score, self._variance, score), 0)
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
        return inverse(self.information[:, :stop, :stop])


def recent_counts(window: Window) -> Floats:
    """How many responses each item's test rests on."""
    n = window.n_fresh.astype(np.float64)
    faded = window.scale.recent.faded(window.n_fresh)
    return replace(faded, weight=faded.weight + n, squared_weight=faded.squared_weight + n).n


def with_fresh(fit: WindowFit) -> RecentLikelihood:
    """With this fit's responses added, so that evidence adds up however short the window."""
    scale = fit.window.scale
    return scale.recent.faded(fit.window.n_fresh).plus(fit.likelihood(scale.baseline.values))


def with_vague_prior(window: Window, prior: ItemPosterior, drifted: Mask) -> ItemPosterior:
    """With so wide a prior on the drifted items that they follow their responses alone."""
    items, (mean, sd) = window.items, window.scale.population
    shift, stretch, apart = np.zeros((3, *items.values.shape))
    shift[:, items.steps], apart[:, items.steps] = 2.0 * items.has_step, items.has_step
    stretch[:, 0], stretch[:, items.steps] = 0.5 / sd, -0.5 * mean / sd * items.has_step
    directions = np.stack([shift, stretch], axis=2)
    vague = directions @ directions.transpose(0, 2, 1) + apart[:, None] * np.eye(apart.shape[1])
    added = window.projector @ vague @ window.projector * drifted[:, None, None]
    return replace(prior, covariance=prior.covariance + added)


def find_drift(window: Window, expected: NewItems, progress: Progress) -> DriftTests:
    """Tests recent responses against the baselines, refitting until the flags settle."""
    baseline, common = window.scale.baseline, window.scale.known & (window.n_fresh > 0)
    enough = np.clip(baseline.n / 2, LEAST_TESTED, _ALWAYS_TESTED)
    recent = np.where(window.n_fresh > 0, recent_counts(window), window.scale.recent.n)
    tested = common & (recent.round() >= enough)
    tests = DriftTests.none(len(common))
    for _ in range(_MOST_FITS if tested.any() else 0):
        dropped = tests.flagged
        fit = fit_fresh(window, with_vague_prior(window, baseline, dropped), expected, progress)
        differences = Differences.of(fit, baseline, with_fresh(fit).variance_adjusted())
        tests = differences.purified(tested, common, dropped)
        if (tests.flagged == dropped).all():
            break
    return tests._replace(n=recent)


def prior_for_fresh(window: Window, drifted: Mask) -> ItemPosterior:
    """The published posterior; for a drifted item, only what its recent responses say."""
    scale = window.scale
    if not drifted.any():
        return scale.current
    vague, recent = (
        with_vague_prior(window, scale.baseline, drifted),
        scale.recent.faded(window.n_fresh),
    )
    covariance = inverse(inverse(vague.covariance) + recent.information)
    values = vague.values + np.einsum("jab,jb->ja", covariance, recent.gradient)
    # A reversed key is beyond the reach of a quadratic, whose thresholds may then cross.
    items = window.items.at(values)
    crossed = (values - items.admissible().values > 1e-9).any(axis=1)
    move = ((values - vague.values)[:, items.steps] * items.has_step).sum(axis=1, keepdims=True)
    shifted = (
        vague.values[:, items.steps] + items.has_step * move / (items.n_categories - 1)[:, None]
    )
    values[crossed, items.steps] = shifted[crossed]
    n = recent.weight.round().astype(np.int64)
    return scale.current.replaced(drifted, ItemPosterior(values, covariance, n, vague.through))
