"""Each group's own parameters of each item: a step of Fisher's scoring from the pooled ones.

The test of that step is the score test, which holds its level in small groups. Where the step is
long, the item is moved there and the group is looked at again. So a large difference is measured in
full, and does not bend the abilities by which the other items are judged.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data.booklets import form_matrix
from ogive_engine.data.responses import Responses
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.groups.evidence import ConditionalStack, MarginalStack, Stack
from ogive_engine.diagnose.groups.linking import own_inverse, times
from ogive_engine.diagnose.workings.parts import members
from ogive_engine.integrate.expectation import Parameters
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import specify
from ogive_engine.score.abilities import expected_abilities
from ogive_engine.solve.clusters import squared_mass

LEAST_PERSONS = 20  # of each group, on an item
# SDs around the pooled estimates, wide enough to matter only where a group has no finite one.
_SLOPE_PRIOR, _INTERCEPT_PRIOR = 2.0, 4.0
_LONG = 3e-3  # the p-value of a step that moves its item
# A moved item has settled once its step is this short: as a χ², or else in logits.
_SETTLED, _NEGLIGIBLE = 0.25, 0.02
_LONGEST_STEP, _MOST_ROUNDS = 1.5, 8
_NARROWEST = 0.8  # share of a graded category's pooled width


class OwnItems(NamedTuple):
    departure: Floats  # (groups, items, columns): from the pooled values, in items' own directions
    covariance: Floats
    slopes: Floats  # the pooled ones, but for the items that were moved


class _Scored(NamedTuple):
    """One step, on each group's own scale."""

    gradient: Floats
    step: Floats  # with what the items share at rest
    whole_step: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class GroupedItems:
    case: Case
    responses: Responses
    items: Items  # pooled
    constraints: Constraints
    positions: Ints

    @classmethod
    def of(cls, case: Case) -> "GroupedItems":
        """Every item is free, since anchors may differ between groups too. Asymptotes are held."""
        if case.is_conditioned:
            pooled = case.by_raw_score.pooled
            given, groups = pooled.specification, pooled.groups
            telling = groups.responses.of_persons(groups.person_group >= 0)
            return cls(case, telling, given.start, given.constraints, pooled.coding.fitted)
        responses, items = case.responses, replace(case.items, errors=None)
        free = specify(
            case.unanchored_model, responses.item_ids, items.n_categories, responses.totals
        ).constraints
        free.own[:, items.steps.stop :] = 0
        if case.is_rasch:  # a group's SD was found with the items held, so it may be off
            slope = np.broadcast_to(np.eye(items.layout.width, 1, -SLOPE), (*items.values.shape, 1))
            free = Constraints(free.own, np.concatenate([free.shared, slope], axis=2))
        if responses.weight is not None:  # so that a group's mass is its effective size
            group, sizes = case.groups.population, case.groups.sizes
            factor = sizes / np.bincount(group, squared_mass(responses))
            responses = replace(responses, weight=responses.weight * factor[group])
        return cls(case, responses, items, free, case.positions)

    @cached_property
    def rows_of(self) -> list[Ints]:
        return members(replace(self.case.groups, responses=self.responses))

    @cached_property
    def answered(self) -> Floats:
        """(groups, items)"""
        responses, shape = self.responses, (len(self.rows_of), self.responses.n_forms)
        cells = self.case.groups.population, responses.person_form
        return (csr_array((responses.heads, cells), shape) @ form_matrix(responses)).toarray()  # type: ignore[no-any-return]

    @cached_property
    def usable(self) -> Mask:
        return self.answered >= LEAST_PERSONS - 1e-6

    @cached_property
    def scales(self) -> Populations:
        """Each group's mean and SD. CML needs none."""
        if self.case.is_conditioned:
            return Populations.normal(copies=len(self.rows_of))
        (population, populations), groups = self.case.group_populations, self.case.groups
        share = self.case.responses.mass / groups.sizes[groups.population]
        mean, sd = (own[population] for own in populations)
        centre = np.bincount(groups.population, share * mean)
        squares = sd**2 + (mean - centre[groups.population]) ** 2
        return Populations(centre, np.sqrt(np.bincount(groups.population, share * squares)))  # type: ignore[arg-type]

    @cached_property
    def _stack(self) -> Callable[[Ints], Stack]:
        """Of some groups, each on its own scale."""
        responses, rows_of = self.responses, self.rows_of
        if self.case.is_conditioned:
            return lambda groups: ConditionalStack(
                responses, [rows_of[at] for at in groups], self.items.n_categories
            )
        population, (mean, sd) = self.case.group_populations
        ability, counted = Groups.of(Populations(mean, sd), population), responses.heads > 0
        doubt = expected_abilities(self.case.responses, Parameters(self.items, ability))[1]
        owner = np.zeros(len(mean), np.int64)
        owner[population[counted]] = self.case.groups.population[counted]
        origin, unit = (own[owner] for own in self.scales)
        given = population, Populations((mean - origin) / unit, sd / unit)
        variance = (doubt / unit[population]) ** 2
        return lambda groups: MarginalStack(
            responses, [rows_of[at] for at in groups], *given, variance
        )

    def own_items(self, groups: Ints, inflation: Floats) -> OwnItems:
        """`inflation` is each group's design effect on each item."""
        items, width = self.items, self.items.layout.width
        onto_own = np.tile(np.eye(width), (len(groups), 1, 1))
        onto_own[:, items.steps, SLOPE] = self.scales.mean[groups, None]
        onto_own[:, SLOPE, SLOPE] = self.scales.sd[groups]
        pooled = items.values @ onto_own.swapaxes(1, 2) * items.layout.exists
        pending, stack = np.arange(len(groups)), self._stack(groups)
        usable = self.usable[groups]
        # The pooled estimates lean toward a large group, whose steps are the shorter for it.
        share = self.answered[groups] / self.answered.sum(axis=0)
        long = chdtri(self.constraints.n_own, _LONG) * (1 - share).clip(0.5)

        values, estimate, is_moved = pooled.copy(), pooled.copy(), np.zeros(usable.shape, np.bool_)
        covariance = np.empty((*pooled.shape, width))
        for _ in range(_MOST_ROUNDS):
            start = values[pending]
            gradient, step, whole, covariance[pending] = self._scored(stack, start, pooled[pending])
            estimate[pending], length = start + whole, np.abs(step).max(axis=2, keepdims=True)
            pull = gradient * (length > _NEGLIGIBLE) / inflation[pending, :, None]
            is_moved[pending] |= usable[pending] & ((step * pull).sum(axis=2) > long[pending])
            step *= is_moved[pending, :, None] * _LONGEST_STEP / length.clip(_LONGEST_STEP)
            values[pending] = self._kept_open(start + step)
            goes_on = (((values[pending] - start) * pull).sum(axis=2) > _SETTLED).any(axis=1)
            if not goes_on.any():
                break
            if not goes_on.all():
                pending = pending[goes_on]
                stack = self._stack(groups[pending])
        back = self.constraints.onto_own @ np.linalg.inv(onto_own)[:, None]
        covariance = back @ covariance @ back.swapaxes(2, 3) * inflation[:, :, None, None]
        slopes = values[:, :, SLOPE] / self.scales.sd[groups, None]
        return OwnItems(times(back, estimate - pooled), covariance, slopes)

    def _scored(self, stack: Stack, values: Floats, pooled: Floats) -> _Scored:
        n_groups, n_items, width = values.shape
        copies = self.items.take(np.tile(np.arange(n_items), n_groups))
        found = stack.evidence(copies.at(values.reshape(-1, width)))
        precision = np.where(np.arange(width) == SLOPE, _SLOPE_PRIOR, _INTERCEPT_PRIOR) ** -2
        gradient = found.gradient.reshape(values.shape) - precision * (values - pooled)
        information, variance = (
            own.reshape(*values.shape, width) + np.diag(precision) for own in found[1:]
        )
        covariance = own_inverse(self.constraints, information)
        whole = step = times(covariance, gradient)
        if (shared := self.constraints.shared).size:  # of which each group has its own value
            response = shared - covariance @ information @ shared
            stiffness = (response.swapaxes(2, 3) @ information @ response).sum(axis=1)
            moves = response @ np.linalg.inv(stiffness)[:, None]
            whole = step + times(moves, np.einsum("gjam,gja->gm", response, gradient)[:, None])
            covariance += moves @ response.swapaxes(2, 3)
        if found.variance is not found.information:
            covariance = covariance @ variance @ covariance
        return _Scored(gradient, step, whole, covariance)

    def _kept_open(self, values: Floats) -> Floats:
        """No graded category gets much narrower than it is for all. One that a small group happens
        to lack would close, and its width would then seem to be known exactly."""
        items = self.items
        steps, narrowest = values[:, :, items.steps], _NARROWEST * items.intercepts
        ordered = np.minimum.accumulate(steps - narrowest, axis=2) + narrowest
        np.copyto(steps, ordered, where=items.has_step & items.layout.is_cumulative[:, None])
        return values
