"""Fits some of a window's responses directly on the bank's scale.

A known item's earlier estimate is its prior, and these priors together hold the scale, so the
population is free to move. A person's other answers enter as answers to fixed copies of the items:
they are that person's prior, and explain why an adaptive test chose what it did. The copies share
one free shift, which is how much the learners have gained since.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.banks.scale import Knowledge, Trail, inverse, resized
from ogive_engine.banks.thin import thin_prior, typical_slope, with_slopes_averaged
from ogive_engine.banks.window import Window
from ogive_engine.data.links import linked_sets
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import GaussianPrior, Prior, Quadratic, log_prior, named_priors
from ogive_engine.items.specification import Specification
from ogive_engine.items.unused import held_gap_covariance, still_unused, tie_own
from ogive_engine.progress import Progress
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.em import Effort
from ogive_engine.solve.fit import MarginalFit, fit
from ogive_engine.solve.model import Model
from ogive_engine.solve.shrinkage import Thin

# Fewer persons say too little about their population, which is then taken to be the last one.
LEAST_PERSONS = 20
# Far below any standard error, and much quicker to reach than the estimators' own tolerance.
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class WindowFit:
    window: Window
    solution: MarginalFit
    fitted: Ints  # the window's items that are the solution's first; the copies follow
    unused: Mask  # the solution's categories whose thresholds were held at their distance

    @property
    def population(self) -> tuple[float, float]:
        mean, sd = self.solution.estimate.populations
        return float(mean[0]), float(sd[0])

    def by_item(self, of_solution: Floats | Mask) -> Floats:
        """Laid out as the window's items, with 0 for those that were not fitted."""
        spread = np.zeros((len(self.window.items), *of_solution.shape[1:]))
        spread[self.fitted] = of_solution[: len(self.fitted)]
        return resized(spread, *self.window.items.values.shape)

    @cached_property
    def values(self) -> Floats:
        return self.by_item(self.solution.estimate.items.values)

    @cached_property
    def covariance(self) -> Floats:
        blocks = self.solution.own_covariances()
        gaps = held_gap_covariance(self.solution.estimate.items, self.unused)
        return self.by_item(blocks) + self.by_item(gaps)

    def likelihood(self, about: Floats) -> Trail:
        """Of each item's fresh responses alone, with the observed information."""
        found, onto = self.solution.expectation, self.window.projector
        complete = complete_data(found).items
        prior = self.by_item(
            log_prior(self.solution.model.item_priors, found.parameters.items).information
        )
        roots, axes = np.linalg.eigh(inverse(self.covariance) - onto @ prior @ onto)
        observed = (axes * np.maximum(roots, 0)[:, None]) @ axes.transpose(0, 2, 1)
        # A few responses can leave no curvature, where their gradient would then prove anything.
        information = observed + 0.01 * onto @ self.by_item(complete.information) @ onto
        gradient = np.einsum("jab,jb->ja", onto, self.by_item(complete.gradient))
        gradient += np.einsum("jab,jb->ja", information, self.values - about)
        n = self.window.n_fresh.astype(np.float64)
        return Trail(gradient, information, n, n)

    def cut_off(self, carriers: Mask) -> Mask:
        """The fitted items that no chain of persons joins to one of the `carriers`."""
        sets = linked_sets(self.solution.integration.responses)
        joined = np.isin(sets, sets[: len(self.fitted)][carriers[self.fitted]])
        return self.by_item(~joined) > 0


def fit_fresh(window: Window, beliefs: Knowledge, progress: Progress) -> WindowFit:
    return _fit(window, window.fresh, beliefs, progress, held=False)


def fit_persons(window: Window, progress: Progress) -> WindowFit:
    """The population of the whole window, with the items held."""
    if not window.inside.any():
        raise InputError(
            "not_identified",
            'No item in the window has a finite estimate. Leave `priors` at "auto".',
        )
    return _fit(window, window.inside, window.scale.current, progress, held=True)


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


def with_copies(window: Window, chosen: Mask) -> tuple[Responses, Ints, Ints]:
    """The responses of the persons concerned, the items of those chosen, and those of the rest."""
    log, n_items = window.log, len(window.items)
    kept = log.of_persons_with(chosen)
    column = log.item[kept] + n_items * ~chosen[kept]
    columns, column = _renumbered(column)
    persons, person = _renumbered(log.person[kept])
    responses = Responses.from_indices(
        person,
        column,
        window.categories[kept],
        person_ids=log.person_ids.gather(persons),
        item_ids=[log.item_ids[at] for at in (columns % n_items).tolist()],
    )
    return responses, columns[columns < n_items], columns[columns >= n_items] - n_items


def _fit(
    window: Window, chosen: Mask, beliefs: Knowledge, progress: Progress, *, held: bool
) -> WindowFit:
    """Fits the `chosen` responses. If `held`, the items stay at `beliefs` and only persons move."""
    responses, fitted, copied = with_copies(window, chosen)
    item = np.concatenate([fitted, copied])
    is_copy, known = np.arange(len(item)) >= len(fitted), window.scale.known[item]
    start = window.items.take(item)
    start.values[known & ~is_copy] = beliefs.values[item[known & ~is_copy]]
    start = start.trimmed()
    # What a drifted item's trail suggests may cross the thresholds around a narrow category.
    start = start.admissible()
    blocks = item, slice(start.values.shape[1]), slice(start.values.shape[1])

    moves, is_new = ~is_copy & (not held), ~known & ~is_copy
    mean, sd = window.scale.population
    gain = start.scale_directions()[0] * is_copy[:, None]
    own, shared = window.directions[blocks] * moves[:, None, None], gain[:, :, None]
    unused = still_unused(start, responses.totals, is_new) & moves[:, None]
    tie_own(own, unused)
    constraints = Constraints(own, shared[:, :, : int(gain.any())].copy())
    precision = inverse(beliefs.covariance[blocks] * moves[:, None, None])
    # The gain is taken to be within about one SD, which matters only with next to no histories.
    precision[is_copy] = np.eye(gain.shape[1]) / (sd**2 * (gain**2).sum() or 1.0)
    priors: list[Prior] = [GaussianPrior(start.values.copy(), precision)]
    if is_new.any():
        priors += _of_new_items(window, start, is_new)

    is_free = (known & ~is_copy).any() and responses.heads.sum() >= LEAST_PERSONS
    specification = Specification(start, constraints, is_copy, ~moves, True, mean, sd)
    ability = Groups.of(Populations.normal(mean, sd), responses.n_persons, bool(is_free))
    model = with_slopes_averaged(Model(specification, ability, priors), responses)
    effort = Effort(window.model.max_iterations, _TOLERANCE, progress)
    thin = Thin.none(model) if window.model.priors == "auto" else None
    solution = fit(model, responses, effort, thin=thin)
    return WindowFit(window, solution, fitted, unused)


def _renumbered(codes: Ints) -> tuple[Ints, Ints]:
    occurs = np.bincount(codes) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1).astype(np.int32)[codes]


def _of_new_items(window: Window, items: Items, is_new: Mask) -> list[Prior]:
    """A known item's estimate has these priors in it already."""
    named = partial(_only_on, is_new, named_priors(window.model, items.layout.extras))
    if window.model.priors != "auto":
        return [named]
    examples, (mean, sd) = window.items.take(window.scale.known), window.scale.population
    slope = typical_slope(examples.slopes, sd)
    return [named, thin_prior(items, is_new, mean, slope, examples)]


def _only_on(chosen: Mask, priors: list[Prior], items: Items, sums: Quadratic) -> None:
    for total, part in zip(sums, log_prior(priors, items.take(chosen)), strict=True):
        total[chosen] += part
