"""Learns what it says of a new item that these learners were given it.

Teachers and curricula give hard items to able learners. A prior that overlooked that would draw
new items toward the old ones and their takers with them, and night by night shrink the scale. So a
new item's logit is regressed on how easy a usual item would be for everyone, and for its takers.
The evidence is the latest items' debuts, their first nights: later on an item may be chosen for its
own estimate, which says nothing new.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.banks.by_item import ItemPosterior, inverse, slope_and_level
from ogive_engine.banks.following import Follower
from ogive_engine.banks.fresh_fit import WindowFit, fit_fresh
from ogive_engine.banks.new_items import NewItems
from ogive_engine.banks.scale import Debuts
from ogive_engine.banks.window import Window
from ogive_engine.items.distribution import LEVEL, refined_sd
from ogive_engine.progress import Progress
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# In well-known items. A thin one counts by its reliability, and for at least this much.
_REMEMBERED, _LEAST_WORTH = 80, 0.1
# Before any evidence: the SDs of the intercept and of tonight's own, in logits, and of the two
# coefficients.
_USUAL = np.array([0.5, 0.25, 0.7, 0.3])
_USUAL_NARROWING = 0.5
_STEPS = 12
_LEAST_ERROR = 0.25  # of a debut's own
_EVIDENCE = 4.0  # the logarithm of a Bayes factor


@dataclass(frozen=True, eq=False)
class Targeting:
    """Of a night's new items."""

    usual: NewItems
    chosen: Mask  # those that it bears on
    takers: Floats  # each item's, by their mean ability
    everyone: float  # and that of all learners
    earlier: Debuts
    tonight: Debuts

    def debuts(self, at_least: int = 0) -> Debuts:
        """The latest, since how items are given out changes as the learners do."""
        both = Debuts(*map(np.append, self.earlier, self.tonight))
        reliability = both.spread**2 / (both.spread**2 + both.error)
        worth = np.maximum(reliability, _LEAST_WORTH)[::-1].cumsum()
        kept = max(at_least, int(worth.searchsorted(_REMEMBERED)))
        return Debuts(*(own[len(own) - kept :] for own in both))

    @cached_property
    def _covariates(self) -> Floats:
        return np.column_stack([self.usual.logits_at(own) for own in (self.takers, self.everyone)])

    @cached_property
    def expected(self) -> NewItems:
        usual, chosen = self.usual, self.chosen
        if not chosen.any():
            return usual
        n_tonight = len(self.tonight.found)
        (common, of_tonight, *coefficients), narrowing = _regression(
            self.debuts(n_tonight), n_tonight
        )
        # As far as an item is placed by its takers, that is where its curve is pinned.
        focus = usual.focus + max(1 - narrowing**2, 0) * (self.takers - usual.focus) * chosen
        traits, spread = usual.traits.copy(), usual.spread.copy()
        traits[:, LEVEL] = usual.logits_at(focus)
        traits[chosen, LEVEL] += common + of_tonight + self._covariates[chosen] @ coefficients
        spread[chosen, LEVEL] *= narrowing
        return replace(usual, traits=traits, spread=spread, focus=focus)

    def after(self, fit: WindowFit) -> "Targeting":
        """With what the answers said, which is what they added to the priors."""
        chosen, has_step = self.chosen, self.usual.items.has_step
        if not chosen.any():
            return self
        prior = self.expected.prior()
        found = replace(fit.window.scale.current, values=fit.values, covariance=fit.covariance)
        before = replace(found, values=prior.mean, covariance=inverse(prior.precision))
        at_takers = np.column_stack([self.takers, np.ones(len(chosen))])[chosen]

        def logits(posterior: ItemPosterior) -> tuple[Floats, Floats]:
            """Their distance from the usual, and their precision."""
            values, covariance = (own[chosen] for own in slope_and_level(posterior, has_step))
            mean = (values * at_takers).sum(axis=1) - self.usual.logits_at(self.takers)[chosen]
            return mean, 1 / np.einsum("ja,jab,jb->j", at_takers, covariance, at_takers)

        (old, of_old), (new, of_new) = logits(before), logits(found)
        information = np.maximum(of_new - of_old, 1e-3)
        own = new + (new - old) * of_old / information
        spread = self.usual.spread[chosen, LEVEL]
        # Items' spread shows only in how an item's answers agree, so one answer's worth is missing.
        # Else items with an answer or two would seem all alike, and get far too narrow a prior.
        missing = spread**2 / fit.window.n_fresh[chosen]
        error = np.maximum(1 / information - missing, _LEAST_ERROR / information)
        for_takers, for_everyone = self._covariates[chosen].T
        return replace(self, tonight=Debuts(for_takers, for_everyone, own, error, spread))


def first_look(window: Window, progress: Progress) -> tuple[Window, Targeting]:
    """Fits the takers of thin new items, to learn those items' prior and where they start.

    A fit takes thin items' errors at their start. Were that the share of right answers, extreme
    items would seem more doubtful than they are, and be put too far out.
    """
    scale, log, n = window.scale, window.log, window.n_fresh
    is_thin = ~scale.known & (n > 0) & (n < LEAST_UNSHRUNK) & (window.model.priors == "auto")
    usual, takers = NewItems.of(window, scale, window.intake.provisional), np.zeros(len(n))
    chosen = is_thin & np.isnan(window.intake.provisional)
    targeting = Targeting(usual, chosen, takers, scale.newcomers[0], scale.debuts, Debuts.none())
    if not is_thin.any():
        return window, targeting
    some = replace(window, log=log.where(log.of_persons_with(window.fresh & is_thin[log.item])))
    targeting = replace(targeting, takers=Follower.of(some, scale).fresh_takers())
    fit = fit_fresh(some, scale.current, targeting.expected, progress)
    start = window.items.at(np.where(is_thin[:, None], fit.values, window.items.values))
    return replace(window, items=start), targeting.after(fit)


def _regression(debuts: Debuts, n_tonight: int) -> tuple[Floats, float]:
    """By empirical Bayes: the coefficients, and the share of the usual SD that they leave.

    Without evidence for them the usual prior stands, since their noise would spread the items.
    """
    *covariates, own, error, spread = debuts
    is_tonight, narrowing = np.arange(len(own)) >= len(own) - n_tonight, np.ones(())
    design = np.column_stack([np.ones(len(own)), is_tonight, *covariates]) * _USUAL
    for _ in range(_STEPS):
        variance = (narrowing * spread) ** 2
        weighted = design.T / (variance + error)
        precision = weighted @ design + np.eye(len(_USUAL))
        coefficients = np.linalg.solve(precision, weighted @ own)
        residual, reliability = own - design @ coefficients, variance / (variance + error)
        deviation = reliability * residual / spread
        narrowing = refined_sd(narrowing, np.array(_USUAL_NARROWING), deviation, reliability)
        narrowing = np.minimum(narrowing, 1.0)

    def deviance(residual: Floats, variance: Floats) -> float:
        return float(np.sum(residual**2 / variance + np.log(variance)))

    saved = deviance(own, spread**2 + error) - deviance(residual, variance + error)
    saved -= coefficients @ coefficients + np.linalg.slogdet(precision).logabsdet
    if saved / 2 < _EVIDENCE:
        return np.zeros(len(_USUAL)), 1.0
    return coefficients * _USUAL, float(narrowing)
