"""The work that the diagnostics which condition on the raw score share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.conditional.conditional import Conditional
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import Profile, profile
from ogive_engine.conditional.newton import RaschFit, fits_in_memory
from ogive_engine.diagnose.findings import Skipped
from ogive_engine.diagnose.workings.parts import FOR_ESTIMATES, FOR_LIKELIHOOD, PartFit, Pooled
from ogive_engine.diagnose.workings.residuals import Residuals
from ogive_engine.diagnose.workings.weights import with_effective_counts
from ogive_engine.models.fitting import Fitted
from ogive_engine.schema.models import ItemModel


@dataclass(frozen=True, eq=False)
class ByRawScore:
    fitted: Fitted
    unanchored_model: ItemModel

    @cached_property
    def n_cells(self) -> int:
        """At most how many cells the raw-score groups have."""
        responses, steps = self.fitted.responses, self.fitted.estimate.items.steps.stop - 1
        lengths = np.diff(responses.form_start)
        takers = np.bincount(responses.person_form, minlength=len(lengths))
        return int(np.minimum(takers, lengths * steps) @ lengths)

    @cached_property
    def score_groups(self) -> ScoreGroups:
        """Of the fitted items, with effective counts in place of any sampling weights."""
        solution = self.fitted.solution
        if isinstance(solution, RaschFit):
            groups = solution.groups
        else:
            groups = ScoreGroups.of(self.fitted.responses, self.fitted.estimate.items.n_categories)
        if not len(groups):
            raise Skipped("Nobody has a raw score between the extremes.")
        if self.fitted.responses.weight is None:
            return groups
        strata = groups.raw_score, self.fitted.responses.group, self.fitted.design.booklet
        return ScoreGroups.of(
            with_effective_counts(self.fitted.responses, *strata), groups.n_categories
        )

    @cached_property
    def pooled(self) -> Pooled:
        """The CML fit without anchors, which the conditional tests divide."""
        return Pooled.of(self.fitted, self.score_groups, self.unanchored_model)

    @cached_property
    def heads_by_score(self) -> Floats:
        return np.bincount(self.pooled.groups.raw_score, self.fitted.responses.heads)  # type: ignore[return-value]

    @cached_property
    def median_score(self) -> int:
        """Over all persons, but moved where one side would hold only extreme scores."""
        groups = self.pooled.groups
        scores = np.unique(groups.score)
        if len(scores) < 2:
            raise Skipped("It needs persons with two different scores between the extremes.")
        reached = np.bincount(groups.raw_score, self.fitted.responses.mass).cumsum()
        median = np.searchsorted(reached, reached[-1] / 2 * (1 - 1e-12))
        return int(np.clip(median, scores[0], scores[-1] - 1))

    @cached_property
    def halves(self) -> list[PartFit]:
        """The fits of the persons up to the median score, and of those above it."""
        is_low = self.pooled.groups.score <= self.median_score
        # Only Wald's test reads the estimates, and it needs their whole covariance matrix.
        tolerance = FOR_ESTIMATES if fits_in_memory(self.pooled.specification) else FOR_LIKELIHOOD
        return [self.pooled.part(own, tolerance) for own in (is_low, ~is_low)]

    @cached_property
    def joint_fit(self) -> Profile:
        """Each raw-score group's ML ability, and the chances there. For the Rasch family."""
        return profile(self.score_groups, self.fitted.estimate.items)

    @cached_property
    def conditional_residuals(self) -> Residuals:
        groups, ability = self.score_groups, self.joint_fit.ability
        if self.fitted.model.method == "jml" and not self.fitted.model.anchors:
            chances = self.pooled.chances  # JML's own bias would count as misfit
        else:
            chances = Conditional(groups).by_group(self.fitted.estimate.items, ability)[1]
        return Residuals.by_raw_score(groups, ability, chances)
