"""Learns the priors of thin items and raters from the data: empirical Bayes.

The thin ones are integrated out, not maximised over: the persons meet their curves averaged over
their errors, as in variational EM. Otherwise their noise would narrow the scale.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Mask, any_along
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.expectation import Expectation, Integration
from ogive_engine.items.distribution import LEVEL, ItemDistribution, refined_sd
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import ItemErrors
from ogive_engine.items.priors import log_prior, slope_terms
from ogive_engine.items.specification import Specification
from ogive_engine.solve.averaging import item_errors
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.em import Effort, iterate
from ogive_engine.solve.information import ObservedInformation
from ogive_engine.solve.maximization import maximize
from ogive_engine.solve.model import LearnedPriors, Model
from ogive_engine.solve.runaways import Runaways
from ogive_engine.solve.scale_terms import balanced

# With fewer responses, an item or a rater is shrunk toward the others.
LEAST_UNSHRUNK = 200
# The distribution is settled once a round moves it by less than this share of its SD.
_SETTLED = 0.02
_MOST_ROUNDS = 40
# Where most are thin, the spread is a small difference between how their estimates vary and how
# they would by chance. That needs the observed information, which is worked out in this round.
_LOOK_CLOSER = 3
_TARGETED = 0.04  # about 0.4 in an adaptive test, 0 where items are drawn at random
_LEFT_BY_TAKERS = 1 / 3  # of the vague SD: a targeted item lies near its takers
# The SD of intercepts in a nearly free fit, and where that fit stops.
_WIDE_SD, _ROUGHLY, _MOST_FREE_ITERATIONS = 10.0, 1e-4, 200
_VAGUE_SEVERITY_SD = 0.7


class Thin(NamedTuple):
    """Those to shrink."""

    items: Mask
    raters: Mask

    @classmethod
    def none(cls, model: Model) -> "Thin":
        n_items, n_raters = len(model.specification.start), len(model.raters or ())
        return cls(np.zeros(n_items, np.bool_), np.zeros(n_raters, np.bool_))

    @classmethod
    def of(cls, model: Model, responses: Responses) -> "Thin":
        """Those with few responses, or with only one score."""

        def is_thin(answered: Floats, totals: Floats) -> Mask:
            return (answered < LEAST_UNSHRUNK) | ((totals > 0).sum(axis=1) < 2)  # type: ignore[no-any-return]

        answered, totals, raters = responses.answered, responses.totals, model.raters
        if raters is None:
            return cls(is_thin(answered, totals), np.zeros(0, np.bool_))
        by_rater = np.column_stack([raters.sum_by_rater(own) for own in totals.T])
        of_items = is_thin(raters.sum_by_item(answered), raters.sum_by_item(totals))
        return cls(of_items, is_thin(raters.sum_by_rater(answered), by_rater) & ~raters.is_held)


def shrinkable(specification: Specification) -> Mask:
    """The slopes and intercepts that each item has for itself: (items, columns)."""
    varies = any_along(specification.constraints.own)
    varies[:, specification.start.steps.stop :] = False
    varies[specification.located, specification.start.steps] = False
    return varies


@dataclass(frozen=True, eq=False)
class _Learned:
    items: ItemDistribution
    severity_sd: Floats  # (1,)
    errors: ItemErrors | None = None
    severity_variance: Floats | None = None

    def moved_from(self, before: "_Learned") -> float:
        """By how many SDs."""
        mean = np.abs(self.items.mean - before.items.mean).mean(axis=0)
        of_items = np.maximum(mean, abs(self.items.sd - before.items.sd)) / self.items.sd
        return float(max(*of_items, *abs(before.severity_sd / self.severity_sd - 1)))


def learn_priors(
    model: Model, integration: Integration, shrunk: Thin, point: Floats, effort: Effort
) -> tuple[Model, Thin, Floats, int]:
    """Settles the distributions in a few EM rounds, so that they can then be held as priors.

    Gives the model with those priors on the `shrunk`; the `shrunk`, with any item that has run away
    meanwhile; the point reached; and the iterations.
    """
    given, varies = model.specification, shrinkable(model.specification)
    if given.constraints.shared[:, given.start.steps].any():  # no item has gaps of its own
        varies[:, LEVEL + 1 :] = False

    def with_priors(learned: _Learned) -> Model:
        of_items = learned.items.prior(given.start, varies & shrunk.items[:, None])
        held = replace(
            model, learned=LearnedPriors(of_items, shrunk.raters / learned.severity_sd**2)
        )
        return held.averaging_over(learned.errors, learned.severity_variance)

    found, spent = integration.expect(model.unpack(point)), 0
    severity_sd = np.array([_VAGUE_SEVERITY_SD * given.spread])
    vague = _Learned(ItemDistribution.vague(given.start, given.spread), severity_sd)
    if shrunk.items.any() and _are_targeted(found, integration):
        # Stretching such items together with their takers costs the likelihood almost nothing, so
        # a common prior would squash the scale. A nearly free fit finds where each item belongs.
        wide = np.where(np.arange(varies.shape[1]) == SLOPE, vague.items.sd, _WIDE_SD)
        free = with_priors(replace(vague, items=vague.items._replace(sd=wide)))
        rough = replace(effort.at_most(_MOST_FREE_ITERATIONS), tolerance=_ROUGHLY)
        reached = iterate(free, integration, point, rough)
        found, spent = reached.step.state, reached.iterations
        size, first, _ = found.takers
        focused = ItemDistribution.vague(found.parameters.items, given.spread, first / size)
        # Where few are thin, they are the extreme ones, which were given for want of nearer ones.
        focused.sd[LEVEL] *= _LEFT_BY_TAKERS ** shrunk.items.mean()
        vague = replace(vague, items=focused)

    learned, most_rounds = vague, min(_MOST_ROUNDS, effort.less(spent).max_iterations)
    observed = np.ones((2, varies.shape[1]))
    runaway = Runaways(model, integration, any_along(varies) & ~shrunk.items)
    for rounds in range(1, most_rounds + 1):
        effort.progress("learning the items' distribution", rounds / _MOST_ROUNDS)
        before = learned
        if rounds > 1 or spent:
            if rounds == _LOOK_CLOSER and np.append(shrunk.items, shrunk.raters).mean() > 0.5:
                observed = observed_shares(with_priors(learned), integration, found, shrunk)
            learned = _refined(learned, vague, found, observed, varies, shrunk)
        _, parameters, origin, unit = maximize(with_priors(learned), found, learning=True)
        point, scale = model.pack(parameters), np.argmax(model.scale_items, axis=0)
        learned = _rescaled(learned, origin[scale], unit[scale])
        if runaway(found):
            shrunk = shrunk._replace(items=shrunk.items | runaway.items)
            point = runaway.restarted(model, parameters)
            runaway = Runaways(model, integration, any_along(varies) & ~shrunk.items)
        else:
            integration.adapt_to(parameters, found.quality)
            if rounds > _LOOK_CLOSER and learned.moved_from(before) < _SETTLED:
                break
        found = integration.expect(with_priors(learned).unpack(point))
    return balanced(with_priors(learned), found, parameters.items), shrunk, point, spent + rounds


def observed_shares(
    model: Model, integration: Integration, found: Expectation, shrunk: Thin
) -> Floats:
    """Of the complete-data information on each column, over the thin items and the thin raters."""
    information, n_items = ObservedInformation(model, integration, found), len(shrunk.items)
    members = np.zeros((2, information.n_blocks))
    members[0, :n_items], members[1, n_items:] = shrunk
    observed, complete = (
        members @ np.einsum("jaa->ja", blocks) + 1e-9
        for blocks in (information.blocks()[0], information.complete_blocks)
    )
    return (observed / complete).clip(0.1, 1)  # type: ignore[no-any-return]


def _refined(
    learned: _Learned,
    vague: _Learned,
    found: Expectation,
    observed: Floats,
    varies: Mask,
    shrunk: Thin,
) -> _Learned:
    (likelihood, of_raters), now = complete_data(found), found.parameters
    information = likelihood.information
    likelihood = likelihood._replace(
        gradient=likelihood.gradient + log_prior(slope_terms(now.items), now.items).gradient,
        information=information * np.sqrt(np.outer(observed[0], observed[0])),
    )
    posteriors, focus = learned.items.posteriors(now.items, likelihood, varies), learned.items.focus
    errors = item_errors(now.items, information, posteriors, focus, found.takers, shrunk.items)
    sd, variance = learned.severity_sd, None
    if now.raters and of_raters:
        of_raters.information[:] *= observed[1, 0]
        variance = 1 / (of_raters.information + sd**-2)
        deviation = variance * (of_raters.gradient + of_raters.information * now.raters.severity)
        sd = refined_sd(sd, vague.severity_sd, deviation, 1 - variance / sd**2)
        variance *= shrunk.raters
    # On a short test, answers tell of slopes only in pairs. That is up to twice as much about them
    # all together as the items' own information adds up to, so a full step would swing to and fro.
    pace = 1 / (2 - observed[0, SLOPE])
    items = learned.items.toward(learned.items.refined(vague.items, posteriors), pace)
    return _Learned(items, sd, errors, variance)


def _rescaled(learned: _Learned, origin: Floats, unit: Floats) -> _Learned:
    """While it is learned, all this moves with the scale and does not resist it."""
    errors = learned.errors and learned.errors.rescaled(origin, unit)
    items = learned.items.rescaled(origin, unit)
    return replace(learned, items=items, errors=errors)


def _are_targeted(found: Expectation, integration: Integration) -> bool:
    """Whether the item explains a material share of the variance of its takers' scores."""
    size, first, _ = found.takers
    mean = first / size
    between = float(np.mean(size * (mean - np.average(mean, weights=size)) ** 2))
    # Chance alone gives the scores' variance. That needs a pass, which most data can spare.
    spread = found.parameters.ability.union(found.moments.size)[0].sd.mean()
    by_share = 1 + _TARGETED * size.mean()
    if between < 0.1 * spread**2 * by_share:
        return False
    scores = integration.abilities(found.parameters).mean.mean(axis=1)
    weights = integration.responses.mass * integration.responses.lengths
    return bool(between > np.cov(scores, aweights=weights, bias=True) * by_share)
