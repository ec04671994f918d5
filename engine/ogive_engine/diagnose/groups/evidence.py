"""What each group's answers say of each item, for many groups in one pass.

The groups are *stacked*: each has a copy of every item, so the engine's own passes serve. An item's
information is that which is left once the group's scale is known. Items then depend on one another
through little but that scale, which the link takes out. So a block for each item will do.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import kernel
from ogive_engine.conditional.conditional import Conditional, steps_reached
from ogive_engine.conditional.groups import GroupArrays, ScoreGroups
from ogive_engine.conditional.joint import information_blocks
from ogive_engine.data.responses import Responses
from ogive_engine.data.subsets import gathered, only_persons
from ogive_engine.integrate.choice import integration_for
from ogive_engine.integrate.expectation import Expectation, Integration, Parameters
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.solve.clusters import squared_mass

_MOST_LOST = 0.9  # share of the information; a steep item in a short test could seem to lose all
# Being near an item narrows a posterior, in part already by the answer to it. At this share of the
# rest, simulated statistics of 4 to 15 items have means within a tenth of their degrees of freedom.
_NARROWING = 0.6


class Evidence(NamedTuple):
    gradient: Floats  # (stacked items, columns)
    information: Floats
    variance: Floats  # of the gradient, which sampling weights set apart from the information


class Stack(ABC):
    def __init__(self, responses: Responses, rows_of: list[Ints]) -> None:
        self.rows = np.concatenate(rows_of)
        self.group = np.arange(len(rows_of)).repeat([len(own) for own in rows_of])
        some, n_forms = only_persons(responses, self.rows), responses.n_forms
        keys, form = np.unique(self.group * n_forms + some.person_form, return_inverse=True)
        group, source = np.divmod(keys, n_forms)
        lengths = np.diff(some.form_start)[source]
        start = np.append(0, np.cumsum(lengths))
        items = gathered(some.form_items, some.form_start[source], start)
        items += (group * some.n_items).repeat(lengths)
        forms = {"person_form": form.astype(np.int32), "form_start": start, "form_items": items}
        self.responses = replace(some, item_ids=some.item_ids * len(rows_of), **forms)  # type: ignore[arg-type]
        self._n_items = some.n_items

    def not_taken(self, totals: Floats) -> Floats:
        """The share of its group that did not answer each item.

        An item helps to measure its own takers, and so loses information. The link allows for that
        as if they were all of the group, and this share of the loss is left to allow for.
        """
        sizes = np.bincount(self.group, self.responses.mass).repeat(self._n_items)
        return 1 - totals.sum(axis=1) / sizes  # type: ignore[no-any-return]

    @abstractmethod
    def evidence(self, items: Items) -> Evidence: ...


class ConditionalStack(Stack):
    """Given the raw scores, of which none is extreme. Any weights are effective counts already."""

    def __init__(self, responses: Responses, rows_of: list[Ints], n_categories: Ints) -> None:
        super().__init__(responses, rows_of)
        self._groups = ScoreGroups.of(self.responses, np.tile(n_categories, len(rows_of)))
        self._ability: Floats | None = None

    def evidence(self, items: Items) -> Evidence:
        groups = self._groups
        self._ability, whole, left = information_blocks(groups, items, self._ability, groups.mass)
        chances = Conditional(groups).by_group(items, self._ability)[1]
        expected, information = _moments_of_steps(groups.arrays, chances)
        regained = whole.sum(axis=(1, 2)) / left.sum(axis=(1, 2)) - 1
        information = _shift_scaled(
            information, items, regained * (1 - self.not_taken(groups.totals))
        )
        return Evidence(steps_reached(groups.totals) - expected, information, information)


class MarginalStack(Stack):
    """Over each person's posterior, whose `variance` is given."""

    _integration: Integration | None = None

    def __init__(
        self,
        responses: Responses,
        rows_of: list[Ints],
        population: Ints,
        populations: Populations,
        variance: Floats,
    ) -> None:
        super().__init__(responses, rows_of)
        present, number = np.unique(population[self.rows], return_inverse=True)
        self._ability = Groups.of(Populations(*(own[present] for own in populations)), number)
        self._variance = variance[self.rows]

    def evidence(self, items: Items) -> Evidence:
        responses, parameters = self.responses, Parameters(items, self._ability)
        self._integration = self._integration or integration_for(responses, parameters)
        found = self._integration.settled(parameters)
        information = variance = self._information(found, responses.mass)
        if responses.weight is not None:
            squares = squared_mass(responses)
            variance = self._information(self._integration.expect(parameters, squares), squares)
        return Evidence(found.derivatives[0], information, variance)

    def _information(self, found: Expectation, mass: Floats) -> Floats:
        """Fisher's, less what is lost by not knowing the abilities.

        A slope is a regression on ability, among the persons near the item's place. Of their
        `spread`, the part within each posterior is not seen.
        """
        assert self._integration is not None
        items, information = found.parameters.items, found.derivatives[1].copy()
        by_doubt = self._integration.expect(found.parameters, mass * self._variance).derivatives[1]
        steps, own = items.steps, slice(items.steps.stop)
        weight = information[:, steps, steps].sum(axis=(1, 2))
        doubt = by_doubt[:, steps, steps].sum(axis=(1, 2)) / weight
        inverse = np.linalg.inv(information[:, own, own] + 1e-9 * np.eye(steps.stop))
        spread, (n, first, second) = 1 / (weight * inverse[:, SLOPE, SLOPE]), found.takers
        nearness = (1 / spread - 1 / (second / n - (first / n) ** 2)).clip(0)
        unseen = np.minimum(1 / (1 / doubt + _NARROWING * nearness), _MOST_LOST * spread)
        information[:, SLOPE, SLOPE] -= np.nan_to_num(weight * unseen)
        lost = np.minimum(doubt * items.slopes**2 * weight / n, _MOST_LOST)
        return _shift_scaled(information, items, -lost * self.not_taken(self.responses.totals))


def _shift_scaled(information: Floats, items: Items, more: Floats) -> Floats:
    """With this share `more` about a shift of all an item's steps."""
    by_shift = information[:, :, items.steps].sum(axis=2)
    more = np.nan_to_num(more / by_shift[:, items.steps].sum(axis=1), posinf=0, neginf=0)
    return information + more[:, None, None] * by_shift[:, :, None] * by_shift[:, None]  # type: ignore[no-any-return]


@kernel
def _moments_of_steps(groups: GroupArrays, chances: Floats) -> tuple[Floats, Floats]:
    """Σ mass · the mean and covariance of reaching each item's steps. Spoils `chances`."""
    start, items, n_categories, _, _, mass = groups
    width = chances.shape[1]
    mean, covariance = (
        np.zeros((len(n_categories), width)),
        np.zeros((len(n_categories), width, width)),
    )
    for group in range(len(mass)):
        for cell in range(np.uint64(start[group]), np.uint64(start[group + 1])):
            item = np.uint32(items[cell])
            for step in range(width - 1, 0, -1):
                chances[cell, step - 1] += chances[cell, step]
                mean[item, step] += mass[group] * chances[cell, step]
                for later in range(step, width):
                    term = mass[group] * chances[cell, later] * (1 - chances[cell, step])
                    covariance[item, step, later] += term
                    covariance[item, later, step] = covariance[item, step, later]
    return mean, covariance
