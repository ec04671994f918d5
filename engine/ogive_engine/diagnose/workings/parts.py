"""Conditional fits of all the persons, and of parts of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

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

# A part's counts are moved this share of the way to those expected. An item that the part passes
# unanimously then has a finite estimate, and a likelihood all but at its supremum.
_SMOOTHING = 1e-5
# Tolerances. The likelihood is flat at its maximum, so it is exact long before the estimates are.
FOR_ESTIMATES, FOR_LIKELIHOOD = 1e-6, 1e-3
# A category that a part all but never uses has too little information to settle. At this gain, each
# estimate is within about 1e-5 of its standard error.
_LEAST_GAIN = 1e-10


@dataclass(frozen=True, eq=False)
class PartFit:
    fit: RaschFit
    log_likelihood: float
    expected: Floats  # totals, which are positive wherever a raw score allows the category

    @cached_property
    def n_parameters(self) -> int:
        """That the part's persons can tell apart."""
        groups, shared = self.fit.groups, self.fit.specification.constraints.shared.shape[2]
        n_possible = (self.expected > 0).sum(axis=1)
        own = np.minimum(self._n_steps, np.maximum(n_possible - 1, 0))
        sets = linked_sets(groups.responses.of_persons(groups.person_group >= 0))
        n_origins = len(np.unique(sets[own > 0]))
        return int(own.sum()) + min(shared, int(n_possible.max()) - 2) - n_origins

    @property
    def is_finite(self) -> Mask:
        """The items that have an estimate in this part."""
        return (self.fit.groups.totals > 0).sum(axis=1) > self._n_steps  # type: ignore[no-any-return]

    @property
    def _n_steps(self) -> Ints:
        return self.fit.specification.constraints.own.any(axis=1).sum(axis=1)  # type: ignore[no-any-return]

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
    def whole(self) -> PartFit:
        estimate = self.fit.estimate
        expected = Conditional(self.groups).expected(estimate.items, self.fit.ability)[1]
        return PartFit(self.fit, estimate.log_likelihood, expected)

    def part(self, chosen: Mask, tolerance: float = FOR_LIKELIHOOD) -> PartFit:
        """The fit of these score groups alone."""
        return fit_part(self.groups.subset(chosen), self.specification, tolerance)

    def likelihood_ratio(self, parts: list[PartFit]) -> tuple[float, int]:
        """Of these parts' own fits against the pooled one, and its degrees of freedom."""
        gain = sum(part.log_likelihood for part in parts) - self.fit.estimate.log_likelihood
        return 2 * gain, sum(part.n_parameters for part in parts) - self.whole.n_parameters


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
    tolerance: float = FOR_LIKELIHOOD,
) -> PartFit:
    """Starts at the pooled estimates in `specification`."""
    if not len(groups):
        raise Skipped("One of the parts to compare has nobody with a score between the extremes.")
    totals, start = groups.totals, specification.start
    expected = Conditional(groups).expected(start, expected_totals(groups, start).ability)[1]
    smoothed = totals + _SMOOTHING * (expected - totals)
    fit = fit_rasch(
        groups,
        _started_near(smoothed, expected, specification),
        totals=smoothed,
        max_iterations=100,
        tolerance=tolerance,
        least_gain=_LEAST_GAIN,
    )
    unsmoothing = float(np.vdot(totals - smoothed, log_odds(fit.estimate.items)))
    return PartFit(fit, fit.estimate.log_likelihood + unsmoothing, expected)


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
