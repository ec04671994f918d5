"""Fits a window's fresh responses directly on the bank's scale.

A known item's earlier estimate is its prior, and these priors together hold the scale, so the
population is free to move. A person's other answers enter as answers to fixed copies of the items:
they are that person's prior, and explain why an adaptive test chose what it did. The copies share
one free shift, which is how much the learners have gained since.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Ints, Mask, renumbered
from ogive_engine.banks.by_item import (
    ItemPosterior,
    RecentLikelihood,
    inverse,
    logit_errors,
    resized,
    slope_and_level,
)
from ogive_engine.banks.following import likelihood_of
from ogive_engine.banks.new_items import NewItems
from ogive_engine.banks.window import Window
from ogive_engine.data.links import linked_sets
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.quadrature import Quadrature
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.distribution import Posteriors
from ogive_engine.items.parameters import ItemErrors
from ogive_engine.items.priors import (
    GaussianPrior,
    OnlyOn,
    Prior,
    Quadratic,
    log_prior,
    named_priors,
)
from ogive_engine.items.specification import Specification
from ogive_engine.items.unused import held_gap_covariance, still_unused, tie_own
from ogive_engine.learning.climb import climb
from ogive_engine.learning.filter import CENTER
from ogive_engine.learning.posterior import KnownPriors
from ogive_engine.progress import Progress
from ogive_engine.solve.averaging import item_errors
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.em import Effort
from ogive_engine.solve.fit import fit
from ogive_engine.solve.model import Model
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK, Thin, observed_shares

# Fewer persons say too little about their population, which is then taken to be the last one.
LEAST_PERSONS = 20
# Far below any standard error, and much quicker to reach than the estimators' own tolerance.
_TOLERANCE, _LEAST_GAIN_EACH = 1e-4, 1e-3
# A new item with many responses is not shrunk. A prior this much wider only keeps it finite.
_WIDE = 8.0
_FEW_THIN = 0.02  # a share of the items that cannot bend the scale


class _Columns(NamedTuple):
    """The items of a fit: those with fresh responses, and then the copies."""

    of_answers: Ints
    item: Ints  # each one's place in the window
    is_copy: Mask
    of_returners: Mask  # the copies for persons who have answered since the published version

    @classmethod
    def of(cls, window: Window) -> "_Columns":
        log, n_items = window.log, len(window.items)
        # Others are here only for an old answer to an item that starts afresh.
        has_returned = log.of_persons_with(log.batch > window.intake.last_batch)
        kind = np.where(window.fresh, 0, np.where(has_returned, 1, 2))
        columns, of_answers = renumbered(log.item + n_items * kind)
        kind, item = np.divmod(columns, n_items)
        return cls(of_answers, item, kind > 0, kind == 1)

    def responses(self, window: Window) -> Responses:
        ids = [window.log.item_ids[at] for at in self.item.tolist()]
        log = replace(window.log, item_ids=ids, item=self.of_answers, score=window.categories)
        return log.without_absent_persons().responses()


class _Found(NamedTuple):
    """For each column."""

    values: Floats
    covariance: Floats
    likelihood: Quadratic  # as if the abilities were known
    unbounded: Mask


@dataclass(frozen=True, eq=False)
class WindowFit:
    """Its arrays are laid out as the window's items, with 0 for those that were not fitted."""

    window: Window
    values: Floats
    covariance: Floats
    gradient: Floats  # of the likelihood, at the `values`
    information: Floats  # of the fresh responses alone
    unbounded: Mask
    population: tuple[float, float]
    log_likelihood: float
    converged: bool
    iterations: int

    def likelihood(self, about: Floats) -> RecentLikelihood:
        """Of the fresh responses, with its gradient moved to the values `about`."""
        gradient = self.gradient + np.einsum("jab,jb->ja", self.information, self.values - about)
        n = self.window.n_fresh.astype(np.float64)
        return RecentLikelihood(gradient, self.information, n, n)

    @property
    def n_parameters(self) -> float:
        """The effective number, Σ trace(covariance · information), as in Akaike's criterion."""
        return float(np.einsum("jab,jba->", self.covariance, self.information))

    def not_joined_to(self, link_items: Mask) -> Mask:
        """The fitted items that no chain of persons joins to one of the `link_items`."""
        columns = _Columns.of(self.window)
        fitted, sets = columns.item[~columns.is_copy], linked_sets(columns.responses(self.window))
        unlinked, sets = np.zeros(len(link_items), np.bool_), sets[: len(fitted)]
        unlinked[fitted] = ~np.isin(sets, sets[link_items[fitted]])
        return unlinked


def fit_fresh(
    window: Window, earlier: ItemPosterior, expected: NewItems, progress: Progress
) -> WindowFit:
    """The posterior mode, with `earlier` as the known items' prior and `expected` as the rest's.

    The responses' own information is the posterior's precision less the prior's.
    """
    columns, scale = _Columns.of(window), window.scale
    item, is_copy = columns.item, columns.is_copy
    is_known, is_new = scale.known[item] & ~is_copy, ~scale.known[item]
    start = window.items.take(item)
    start.values[is_known] = earlier.values[item[is_known]]
    # A drifted item's prior mean may have crossed thresholds around a narrow category.
    start = start.trimmed().admissible()
    width = start.values.shape[1]
    blocks, size = (item, slice(width), slice(width)), start.layout.n_steps + 1
    totals = np.bincount(columns.of_answers * size + window.categories, minlength=len(item) * size)
    unused = (
        still_unused(start, totals.reshape(-1, size).astype(np.float64), is_new) & ~is_copy[:, None]
    )
    own = window.directions[blocks] * ~is_copy[:, None, None]
    tie_own(own, unused)

    precision = inverse(earlier.covariance[blocks] * is_known[:, None, None])
    priors: list[Prior] = [GaussianPrior(start.values.copy(), precision)]
    if is_new.any():
        priors += _of_new_items(window, expected, item, is_new, width)
    constraints = Constraints(own, own[:, :, :0].copy())
    specification = Specification(start, constraints, is_copy, is_copy, True, *scale.population)
    is_free = bool(is_known.any() and window.log.n_persons >= LEAST_PERSONS)
    effort = Effort(window.model.max_iterations, _TOLERANCE, progress)
    problem = _Problem(window, columns, specification, priors, is_free, effort)
    found, outcome = _changing(problem) if scale.learning else _constant(problem)

    def by_item(of_columns: Floats | Mask) -> Floats:
        spread = np.zeros((len(window.items), *of_columns.shape[1:]))
        spread[item[~is_copy]] = of_columns[~is_copy]
        return resized(spread, *window.items.values.shape)

    items, onto = start.at(found.values), window.projector[blocks]
    covariance = found.covariance + held_gap_covariance(items, unused)
    prior = log_prior(priors, items).information
    roots, axes = np.linalg.eigh(inverse(covariance) - onto @ prior @ onto)
    observed = (axes * np.maximum(roots, 0)[:, None]) @ axes.transpose(0, 2, 1)
    # A few responses can leave no curvature, where their gradient would then prove anything.
    information = observed + 0.01 * onto @ found.likelihood.information @ onto
    gradient = np.einsum("jab,jb->ja", onto, found.likelihood.gradient)
    arrays = map(by_item, (found.values, covariance, gradient, information))
    return WindowFit(window, *arrays, by_item(found.unbounded) > 0, *outcome)  # type: ignore[arg-type, call-arg]


_Outcome = tuple[tuple[float, float], float, bool, int]  # the last fields of a `WindowFit`


@dataclass(frozen=True, eq=False)
class _Problem:
    window: Window
    columns: _Columns
    specification: Specification
    priors: list[Prior]
    is_free: bool  # the population
    effort: Effort

    @cached_property
    def thin(self) -> Mask:
        """The columns whose errors are averaged over, as in `solve.shrinkage`."""
        window = self.window
        is_thin = window.scale.current.n + window.n_fresh < LEAST_UNSHRUNK
        return is_thin[self.columns.item] & (window.model.priors == "auto")

    def posterior(self, information: Floats) -> ItemPosterior:
        """With only its covariance, roughly: after responses with this information."""
        start, current = self.specification.start, self.window.scale.current
        prior = log_prior(self.priors, start).information
        covariance = self.specification.constraints.own_covariance(information + prior)
        item, is_copy = self.columns.item, self.columns.is_copy
        covariance[is_copy] = resized(current.covariance[item], *start.values.shape)[is_copy]
        return replace(current, values=start.values, covariance=covariance)


def _with_gain(problem: _Problem) -> tuple[Specification, list[Prior]]:
    """Lets the returners' copies move as one. What they gained since, beyond any dynamics, would
    otherwise make tonight's items seem easier."""
    given, priors, moving = problem.specification, problem.priors, problem.columns.of_returners
    gain = given.start.scale_directions()[0] * moving[:, None]
    if not gain.any():
        return given, priors
    shared = replace(given.constraints, shared=gain[:, :, None].copy())
    # The gain is taken to be within about one SD, which matters only with next to no histories.
    precision = np.eye(gain.shape[1]) / (given.spread**2 * (gain**2).sum())
    of_gain = GaussianPrior(given.start.values, precision * moving[:, None, None])
    return replace(given, constraints=shared), [*priors, of_gain]


def _constant(problem: _Problem) -> tuple[_Found, _Outcome]:
    given, priors = _with_gain(problem)
    responses = problem.columns.responses(problem.window)
    population = Populations.normal(given.center, given.spread)
    model = Model(given, Groups.of(population, responses.n_persons, problem.is_free), priors)
    if problem.thin.any():
        model = model.averaging_over(_errors(problem, model, responses), None)
    solution = fit(model, responses, problem.effort)
    estimate, likelihood = solution.estimate, complete_data(solution.expectation).items
    mean, sd = (float(own[0]) for own in estimate.populations)
    return (
        _Found(estimate.items.values, solution.own_covariances(), likelihood, estimate.unbounded),
        ((mean, sd), estimate.log_likelihood, estimate.converged, estimate.iterations),
    )


def _errors(problem: _Problem, model: Model, responses: Responses) -> ItemErrors:
    integration, start = Quadrature(responses, model.start), model.start.items
    found, thin = integration.settled(model.start), Thin.none(model)._replace(items=problem.thin)
    complete = information = complete_data(found).items.information
    if problem.thin.mean() > _FEW_THIN:
        # Part of what the answers tell goes to the persons; to overlook that shrinks the scale.
        share = np.sqrt(observed_shares(model, integration, found, thin)[0])
        information = complete * np.outer(share, share)
    posterior, takers = problem.posterior(information), found.takers
    shares = (posterior.covariance @ information)[:, 0]
    # The share of the slope's precision that these responses supply, at their takers' mean.
    reliability = shares[:, 0] - takers[1] / takers[0] * shares[:, start.steps].sum(axis=1)
    values, covariance = slope_and_level(posterior, start.has_step)
    posteriors = Posteriors(values, covariance, reliability.clip(0, 1)[:, None])
    errors = item_errors(start, complete, posteriors, np.zeros(len(start)), takers, problem.thin)
    # A doubtful slope costs least where the item is best known. Under adaptive choice that is
    # nearer the middle than tonight's takers are, and to overlook it stretches the scale.
    return errors._replace(center=logit_errors(posterior, start.has_step)[:, CENTER].copy())


def _changing(problem: _Problem) -> tuple[_Found, _Outcome]:
    """The dynamics are held, and so is the SD at the start, which is their unit."""
    window, columns = problem.window, problem.columns
    given, priors = _with_gain(problem)
    start = given.start
    likelihood, further = likelihood_of(
        window, window.scale, columns.of_answers, columns.item, start.layout
    )
    errors = np.zeros((len(start), 3))
    if problem.thin.any():
        information = likelihood.evaluate(start.values, further, errors, True).information
        errors = (
            logit_errors(problem.posterior(information), start.has_step) * problem.thin[:, None]
        )
    free = (np.arange(len(further)) == len(further) - 2) & problem.is_free
    posterior = KnownPriors.of(likelihood, given, priors, free, errors)
    enough = _LEAST_GAIN_EACH * given.constraints.n_free
    summit = climb(posterior, np.append(start.values, further), problem.effort, enough)
    (items, further), found = posterior.unpack(summit.point.vector), summit.point.found
    information = found.information + summit.point.prior.information
    own = Quadratic(np.empty(0), found.by_items, found.information)
    covariance = given.constraints.own_covariance(information)
    population = float(further[-2]), float(further[-1])
    return (
        _Found(
            items.values,
            covariance,
            own,
            np.abs(items.intercepts).max(axis=1) > 20 + abs(items.slopes * given.center),
        ),
        (population, found.log_likelihood, summit.converged, summit.iterations),
    )


def _of_new_items(
    window: Window, expected: NewItems, item: Ints, is_new: Mask, width: int
) -> list[Prior]:
    """A known item's estimate has these priors in it already."""
    named = OnlyOn(is_new, named_priors(window.model, window.items.layout.extras))
    if window.model.priors != "auto":
        return [named]
    prior = expected.prior()
    weight = is_new / np.where(window.n_fresh[item] < LEAST_UNSHRUNK, 1.0, _WIDE**2)
    precision = prior.precision[item, :width, :width] * weight[:, None, None]
    return [named, GaussianPrior(prior.mean[item, :width], precision)]
