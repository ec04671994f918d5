"""Learns the prior of a log's thin items: toward their skill, and by when and by whom they are met.

Growth against difficulty is a weak direction, and so is stretching targeted items together with
their takers. A common mean would decide both, so the mean follows a trend in each.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ogive_engine.arrays import Floats, Mask
from ogive_engine.items.distribution import LEVEL, ItemDistribution, refined_sd
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import GaussianPrior, Quadratic
from ogive_engine.learning.likelihood import Evaluation
from ogive_engine.learning.log import Log

# The prior of an item that is not shrunk, in vague SDs: enough to keep its estimate finite.
_WIDE = 8.0
_SKILLS_SHARE = 0.5  # of a vague SD: that of the skills' means, before it is learned
# As if so many items of the vague distribution said that there is no trend from one SD of ability
# to the next, or that the mean is the vague one. Were a trend counted in its own spread, it would
# magnify the least trace that an item's answers leave in its takers' mean, and never settle.
_AGAINST_TREND, _AT_MEAN = 1.0, 0.25
# In vague SDs. With an answer or two an item, estimates and their spread can grow without end.
_WIDEST = 2.0
_FIRST_KNOT = 12  # items from either end. Each further knot is three times as far in.
_REACH = 2.0  # of the slopes' trends, in SDs of the items that show them


@dataclass(frozen=True, eq=False)
class Shrinkage:
    distribution: ItemDistribution
    vague: ItemDistribution
    between_skills: Floats  # (columns,): the SD of the skills' means
    skills: sparse.csr_array  # (items, skills): each row sums to 1, or to 0
    when: Floats  # when each is met
    varies: Mask  # (items, columns)
    shrunk: Mask
    logit_errors: Floats  # as in a `Bank`, of all items

    @classmethod
    def start(
        cls, log: Log, items: Items, spread: float, varies: Mask, shrunk: Mask, when: Floats
    ) -> "Shrinkage":
        vague, first = ItemDistribution.vague(items, spread), np.append(0, log.n_skills.cumsum())
        shares = np.repeat(1 / np.maximum(log.n_skills, 1), log.n_skills)
        skills = sparse.csr_array((shares, log.skill, first), (len(items), len(log.skill_names)))
        between, logit_errors = _SKILLS_SHARE * vague.sd, np.zeros((len(items), 3))
        return cls(vague, vague, between, skills, when, varies, shrunk, logit_errors)

    def prior(self, items: Items) -> GaussianPrior:
        own = self.distribution.prior(items, self.varies & self.shrunk[:, None])
        wide = self.varies * ~self.shrunk[:, None] / (_WIDE * self.vague.sd) ** 2
        return GaussianPrior(own.mean, own.precision + wide[:, None, :] * np.eye(len(wide.T)))

    def refined(
        self, items: Items, found: Evaluation, offset: Floats, unit: float, learn: bool
    ) -> "Shrinkage":
        """The logits' errors and, to `learn`, one scoring step as in `ItemDistribution.refined`."""
        now = self.distribution._replace(focus=found.takers)
        likelihood = Quadratic(np.empty(0), found.by_items, found.information)
        posteriors = now.posteriors(items, likelihood, self.varies)
        covariance = posteriors.covariance
        of_slope, of_both = covariance[:, SLOPE, SLOPE], covariance[:, SLOPE, LEVEL]
        apart = -of_both / np.maximum(of_slope, 1e-300)
        least = covariance[:, LEVEL, LEVEL] + apart * of_both
        logit_errors = np.column_stack([least, now.focus + apart, of_slope])
        if not learn:
            return replace(self, logit_errors=logit_errors)
        if items.layout.n_steps > 1:  # whose gaps stand in for one another, so must move together
            level = now._replace(focus=np.zeros(len(items)))
            now = now._replace(mean=level.refined(self.vague, posteriors).mean)
            posteriors = now.posteriors(items, likelihood, self.varies)
        deviation, _, reliability = posteriors
        farthest = 3 * self.vague.sd[SLOPE]
        deviation[:, SLOPE] = deviation[:, SLOPE].clip(-farthest, farthest)
        trends = np.column_stack([now.focus / unit, offset, self.when])
        trends -= trends.mean(axis=0)
        bending = np.column_stack([trends, _bends(self.when)])
        bounded = _within_evidence(trends, reliability[:, SLOPE])
        mean, between = now.mean.copy(), self.between_skills.copy()
        for column in np.flatnonzero(self.varies.any(axis=0)).tolist():
            # For the same reason a gap's means take only the step of EM.
            weight = (
                reliability[:, column] if column <= LEVEL else self.varies[:, column].astype(float)
            )
            own = now.mean[:, column], deviation[:, column], weight
            followed = {SLOPE: bounded, LEVEL: bending}.get(column, trends[:, :0])
            mean[:, column], between[column] = self._regressed(column, *own, followed)
        sd = refined_sd(
            now.sd, self.vague.sd, deviation - reliability * (mean - now.mean), reliability
        )
        learned = ItemDistribution(mean, np.minimum(sd, _WIDEST * self.vague.sd), now.focus)
        return replace(
            self, distribution=learned, between_skills=between, logit_errors=logit_errors
        )

    def _regressed(
        self, column: int, mean: Floats, deviation: Floats, reliability: Floats, trends: Floats
    ) -> tuple[Floats, float]:
        """The items' means, and the SD of the skills' own. An item's own estimate lies
        deviation/reliability from its present `mean`, and has the weight `reliability`."""
        sd, between = self.distribution.sd[column], self.between_skills[column]
        center, n_skills = self.vague.mean[0, column], self.skills.shape[1]
        target = reliability * (mean - center) + deviation
        dense = np.column_stack([np.ones(len(trends)), trends])
        weighted = dense * reliability[:, None]
        ridge = np.append(_AT_MEAN, [_AGAINST_TREND] * len(trends.T))
        ridge *= (sd / self.vague.sd[column]) ** 2
        normal, right = dense.T @ weighted + np.diag(ridge), dense.T @ target
        if not n_skills:
            return center + dense @ np.linalg.solve(normal, right), between
        # The skills' means are eliminated first, since there may be thousands.
        across = self.skills.T
        within = across.multiply(reliability) @ self.skills + (
            sd / between
        ) ** 2 * sparse.eye_array(n_skills)
        sums = across @ np.column_stack([weighted, target])
        solved = spsolve(sparse.csc_array(within), sums).reshape(sums.shape)
        reduced = np.column_stack([normal, right]) - sums[:, :-1].T @ solved
        slopes = np.linalg.solve(reduced[:, :-1], reduced[:, -1])
        of_skills = solved[:, -1] - solved[:, :-1] @ slopes
        known = 1 - (sd / between) ** 2 / within.diagonal()
        between = refined_sd(between, _SKILLS_SHARE * self.vague.sd[column], of_skills, known)
        return center + dense @ slopes + self.skills @ of_skills, float(between)

    def moved_from(self, before: "Shrinkage") -> float:
        """By how many SDs. A move of all means alike is left out: the groups' values undo it."""
        now, then = self.distribution, before.distribution
        move = now.mean - then.mean
        mean = np.abs(move - move.mean(axis=0)).mean(axis=0)
        return float(
            (np.maximum(mean, abs(now.sd - then.sd)) / np.maximum(now.sd, self.vague.sd / 2)).max()
        )


def _within_evidence(trends: Floats, reliability: Floats) -> Floats:
    """An item whose only taker is far abler than any item's takers on average would follow a
    straight line to a slope of 0, and beyond."""
    shares = (reliability + 1e-9) / (reliability + 1e-9).sum()
    middle = shares @ trends
    reach = _REACH * np.sqrt(shares @ (trends - middle) ** 2)
    return trends.clip(middle - reach, middle + reach)


def _bends(when: Floats) -> Floats:
    """A centred basis of broken lines. A curriculum's difficulty is no straight line in when its
    items are met, least of all at its ends, and growth would pay for what the trend missed."""
    ranks = _FIRST_KNOT * 3 ** np.arange(8)
    ranks = ranks[ranks < 0.4 * len(when)]
    if not len(ranks):
        return np.empty((len(when), 0))
    knots = np.unique(np.sort(when)[[0, *ranks, *(-1 - ranks), -1]])
    basis = np.column_stack([np.interp(when, knots, own) for own in np.eye(len(knots))])
    return basis - basis.mean(axis=0)  # type: ignore[no-any-return]
