"""Conditional fits of all the persons, and of parts of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.conditional.conditional import Conditional
from ogive_engine.conditional.errors import rasch_covariance
from ogive_engine.conditional.existence import estimable_part
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import expected_totals, log_odds
from ogive_engine.conditional.newton import RaschFit, fit_rasch
from ogive_engine.data.coding import Coding
from ogive_engine.data.links import linked_sets
from ogive_engine.data.subsets import only_persons
from ogive_engine.diagnose.findings import Skipped
from ogive_engine.items.specification import Specification, specify
from ogive_engine.models.fitting import Fitted
from ogive_engine.models.populations import Partition
from ogive_engine.schema.models import ItemModel, RaschModel
from ogive_engine.solve.estimate import Estimate


class Effort(NamedTuple):
    # A part's counts are moved this share of the way to those expected. An item that the part
    # passes unanimously then has a finite estimate, and a likelihood all but at its supremum.
    smoothing: float
    tolerance: float


FOR_ESTIMATES = Effort(1e-5, 1e-6)
FOR_LIKELIHOOD = Effort(1e-5, 1e-3)  # flat at its maximum, it is exact long before the estimates
FOR_RANKING = Effort(2e-2, 3e-2)  # among replicates that are all treated alike


class PartFit(NamedTuple):
    fit: RaschFit
    log_likelihood: float
    n_parameters: int  # that the part's persons can tell apart
    is_finite: Mask  # the items that have an estimate in this part

    def with_covariance(self) -> Estimate:
        return replace(self.fit.estimate, covariance=rasch_covariance(self.fit, whole=True))


@dataclass(frozen=True, eq=False)
class Pooled:
    coding: Coding
    fit: RaschFit

    @classmethod
    def of(cls, fitted: Fitted, groups: ScoreGroups, model: ItemModel) -> "Pooled":
        """`groups` are those of the fitted items, and `model` has no anchors."""
        assert isinstance(model, RaschModel)
        solution, coding = fitted.solution, fitted.coding
        if isinstance(solution, RaschFit) and not fitted.model.anchors:
            if solution.method == "cml" and solution.groups is groups:
                return cls(coding, solution)
        else:
            coding, groups = estimable_part(replace(coding, responses=groups.responses), model)
        start = specify(model, coding.responses.item_ids, coding.n_categories, groups.totals)
        return cls(coding, fit_rasch(groups, start))

    @property
    def groups(self) -> ScoreGroups:
        return self.fit.groups

    @cached_property
    def specification(self) -> Specification:
        return self.fit.specification.starting_at(self.fit.estimate.items)

    @cached_property
    def chances(self) -> Floats:
        """P(category | raw score): (cells, categories)."""
        return Conditional(self.groups).by_group(self.fit.estimate.items, self.fit.ability)[1]

    @cached_property
    def n_parameters(self) -> int:
        return _n_identified(
            self.groups, _expected(self.groups, self.specification), self.specification
        )

    def part(self, chosen: Mask, effort: Effort = FOR_LIKELIHOOD) -> PartFit:
        """The fit of these score groups alone."""
        return fit_part(self.groups.subset(chosen), self.specification, effort)

    def likelihood_ratio(self, parts: list[PartFit]) -> tuple[float, int]:
        """Of these parts' own fits against the pooled one, and its degrees of freedom."""
        gain = sum(part.log_likelihood for part in parts) - self.fit.estimate.log_likelihood
        return 2 * gain, sum(part.n_parameters for part in parts) - self.n_parameters


def divide(whole: ScoreGroups, partition: Partition) -> Iterator[ScoreGroups]:
    """The raw-score groups of each part."""
    for rows in members(partition):
        yield ScoreGroups.of(only_persons(whole.responses, rows), whole.n_categories)


def members(partition: Partition) -> list[Ints]:
    """The rows of each part that count."""
    rows = np.flatnonzero(partition.responses.heads)
    rows = rows[np.argsort(partition.population[rows], kind="stable")]
    ends = np.searchsorted(partition.population[rows], np.arange(1, len(partition.labels)))
    return np.split(rows, ends)


def fit_part(
    groups: ScoreGroups,
    specification: Specification,
    effort: Effort = FOR_LIKELIHOOD,
) -> PartFit:
    """Starts at the pooled estimates in `specification`."""
    if not len(groups):
        raise Skipped("One of the parts to compare has nobody with a score between the extremes.")
    totals, expected = groups.totals, _expected(groups, specification)
    smoothed = totals + effort.smoothing * (expected - totals)
    fit = fit_rasch(
        groups,
        _started_near(smoothed, expected, specification),
        totals=smoothed,
        max_iterations=100,
        tolerance=effort.tolerance,
    )
    unsmoothing = float(np.vdot(totals - smoothed, log_odds(fit.estimate.items)))
    n_steps = specification.constraints.own.any(axis=1).sum(axis=1)
    return PartFit(
        fit,
        fit.estimate.log_likelihood + unsmoothing,
        _n_identified(groups, expected, specification),
        is_finite=(totals > 0).sum(axis=1) > n_steps,
    )


def _expected(groups: ScoreGroups, specification: Specification) -> Floats:
    """The totals at the start, which are positive wherever some raw score allows the category."""
    start = specification.start
    return Conditional(groups).expected(start, expected_totals(groups, start).ability)[1]


def _started_near(totals: Floats, expected: Floats, specification: Specification) -> Specification:
    """With each step moved by the log odds ratio of its counts. Newton's method would take an
    iteration for each logit that a unanimous item has to go."""
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.diff(np.log(totals / expected), prepend=np.nan)
    change = np.nan_to_num(change, posinf=0.0, neginf=0.0)
    start, constraints = specification.start, specification.constraints
    if constraints.shared.size:  # a category's counts then do not decide its own step
        return specification
    return specification.starting_at(start.at(start.values + constraints.project(change)))


def _n_identified(groups: ScoreGroups, expected: Floats, specification: Specification) -> int:
    constraints, n_possible = specification.constraints, (expected > 0).sum(axis=1)
    own = np.minimum(constraints.own.any(axis=1).sum(axis=1), np.maximum(n_possible - 1, 0))
    shared = min(constraints.shared.shape[2], int(n_possible.max()) - 2)
    sets = linked_sets(groups.responses.of_persons(groups.person_group >= 0))
    return int(own.sum()) + shared - len(np.unique(sets[own > 0]))
