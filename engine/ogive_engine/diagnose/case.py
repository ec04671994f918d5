"""One calibration under examination, with the work that several diagnostics share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.conditional.conditional import Conditional
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import Profile, profile
from ogive_engine.conditional.newton import RaschFit
from ogive_engine.data.responses import Responses
from ogive_engine.diagnose.findings import NotApplicable, Skipped
from ogive_engine.diagnose.groups.division import divide
from ogive_engine.diagnose.items.direction import directed_rest_scores
from ogive_engine.diagnose.items.residuals import Residuals, posterior_residuals
from ogive_engine.diagnose.items.rest_scores import RestScores
from ogive_engine.diagnose.rasch.parts import FOR_ESTIMATES, PartFit, Pooled, fit_part
from ogive_engine.diagnose.weights import with_effective_counts
from ogive_engine.items.families.base import LOGITS_PER_UNIT, SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import Specification, all_held
from ogive_engine.models.assembly import fit_with_population
from ogive_engine.models.fitting import Fitted
from ogive_engine.models.populations import Partition, by_group
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.diagnostics import DiagnosticName
from ogive_engine.schema.models import ItemModel, RaschModel

# Up to this size, `auto` runs every diagnostic that is valid.
SMALL_ITEMS, SMALL_PERSONS = 30, 10_000
_N_NODES = 64


@dataclass(frozen=True, eq=False)
class Case:
    fitted: Fitted
    ability: Floats  # each person's, as reported
    dataset: Dataset | None
    names: list[DiagnosticName] | None  # those asked for, which run at any cost; None for `auto`
    seed: int

    @property
    def is_named(self) -> bool:
        return self.names is not None

    @property
    def responses(self) -> Responses:
        return self.fitted.responses

    @property
    def items(self) -> Items:
        return self.fitted.estimate.items

    @property
    def positions(self) -> Ints:
        """Each fitted item's place among the submitted ones."""
        return self.fitted.coding.fitted

    @property
    def specification(self) -> Specification:
        solution = self.fitted.solution
        return (solution if isinstance(solution, RaschFit) else solution.model).specification

    @property
    def is_conditioned(self) -> bool:
        """Whether the fit assumed no population, as CML and JML do, and the design allows that."""
        return isinstance(self.fitted.solution, RaschFit) and self.fitted.model.design == "fixed"

    @property
    def to_logit(self) -> float:
        """What turns the model's own units into logits, nearly."""
        return LOGITS_PER_UNIT[self.fitted.model.link_function]

    @property
    def has_own_slope(self) -> Mask:
        """The items whose slope is free, finite and unshrunk."""
        estimate, own = self.fitted.estimate, self.specification.constraints.own
        return own[:, SLOPE].any(axis=1) & ~estimate.shrunk & ~estimate.unbounded

    @cached_property
    def unanchored_model(self) -> ItemModel:
        return self.fitted.model.model_copy(update={"anchors": {}})

    def require_cheap(self, cost: float, limit: float) -> None:
        responses = self.responses
        is_small = responses.n_items <= SMALL_ITEMS and responses.n_persons <= SMALL_PERSONS
        if cost > limit and not (self.is_named or is_small):
            raise Skipped("It is slow for data of this size. Name it in `diagnostics` to run it.")

    def require_fixed_design(self) -> None:
        if self.fitted.model.design != "fixed":
            raise Skipped(
                "It is not valid where earlier answers chose later items. If they did not, set "
                'the model\'s `"design": "fixed"`.'
            )

    def require_rasch(self) -> None:
        if not isinstance(self.fitted.model, RaschModel):
            raise NotApplicable("It applies to the models `rasch`, `pcm` and `rsm`.")

    def require_conditioning(self) -> None:
        """For what works given the raw scores, at about the cost of a CML fit."""
        self.require_rasch()
        self.require_fixed_design()
        if not self.is_conditioned:
            self.require_cheap(self.n_cells, 100_000)

    @cached_property
    def n_cells(self) -> int:
        """At most how many cells the raw-score groups have."""
        responses, steps = self.responses, int(self.items.n_categories.max()) - 1
        lengths = np.diff(responses.form_start)
        takers = np.bincount(responses.person_form, minlength=len(lengths))
        return int(np.minimum(takers, lengths * steps) @ lengths)

    @cached_property
    def groups(self) -> Partition:
        """The groups with responses, the reference first."""
        model = self.fitted.model.model_copy(update={"populations": "auto"})
        groups = by_group(self.responses, model)
        if len(groups.labels) < 2:
            raise NotApplicable("It needs a `group` column with at least two groups.")
        return groups

    @cached_property
    def group_populations(self) -> tuple[Ints, Populations]:
        """Each person's population, and their distributions. No two groups share one."""
        fitted = self.fitted
        if fitted.model.populations != "one":
            return fitted.partition.population, fitted.estimate.populations
        plain = fitted.model.model_copy(update={"priors": "none", "method": "mml"})
        described = fit_with_population(self.groups, all_held(self.items), plain)
        return self.groups.population, described.estimate.populations

    @cached_property
    def score_groups(self) -> ScoreGroups:
        """Of the fitted items, with effective counts in place of any sampling weights."""
        solution = self.fitted.solution
        if isinstance(solution, RaschFit):
            groups = solution.groups
        else:
            groups = ScoreGroups.of(self.responses, self.items.n_categories)
        if not len(groups):
            raise Skipped("Nobody has a raw score between the extremes.")
        if self.responses.weight is None:
            return groups
        strata = groups.raw_score, self.responses.group, self.fitted.design.booklet
        return ScoreGroups.of(with_effective_counts(self.responses, *strata), groups.n_categories)

    @cached_property
    def pooled(self) -> Pooled:
        """The CML fit without anchors, which the conditional tests divide."""
        return Pooled.of(self.fitted, self.score_groups, self.unanchored_model)

    @cached_property
    def median_score(self) -> int:
        """Over all persons, but moved where one side would hold only extreme scores."""
        groups = self.pooled.groups
        scores = np.unique(groups.score)
        if len(scores) < 2:
            raise Skipped("It needs persons with two different scores between the extremes.")
        reached = np.bincount(groups.raw_score, self.responses.mass).cumsum()
        median = np.searchsorted(reached, reached[-1] / 2 * (1 - 1e-12))
        return int(np.clip(median, scores[0], scores[-1] - 1))

    @cached_property
    def halves(self) -> list[PartFit]:
        """The fits of the persons up to the median score, and of those above it."""
        is_low = self.pooled.groups.score <= self.median_score
        return [self.pooled.part(is_low, FOR_ESTIMATES), self.pooled.part(~is_low, FOR_ESTIMATES)]

    @cached_property
    def group_fits(self) -> dict[int, PartFit]:
        """The conditional fit of each group that has somebody between the extreme scores."""
        # Each fit inverts a matrix with a row for every step.
        self.require_cheap(len(self.groups.labels) * float(self.items.has_step.sum()) ** 3, 8e9)
        divided = enumerate(divide(self.pooled.groups, self.groups))
        return {
            at: fit_part(own, self.pooled.specification, effort=FOR_ESTIMATES)
            for at, own in divided
            if len(own)
        }

    @cached_property
    def rest_scores(self) -> RestScores:
        return RestScores.of(self.responses)

    @cached_property
    def directed_rest_scores(self) -> RestScores:
        """Those on which flags rest. For a fixed design."""
        return directed_rest_scores(self.responses, self.rest_scores, self.items.slopes)

    @cached_property
    def posterior_residuals(self) -> Residuals:
        return posterior_residuals(self.fitted)

    @cached_property
    def joint_fit(self) -> Profile:
        """Each raw-score group's ML ability, and the chances there. For the Rasch family."""
        return profile(self.score_groups, self.items)

    @cached_property
    def conditional_residuals(self) -> Residuals:
        groups, items, ability = self.score_groups, self.items, self.joint_fit.ability
        if self.fitted.model.method == "jml" and not self.fitted.model.anchors:
            chances = self.pooled.chances  # JML's own bias would count as misfit
        else:
            chances = Conditional(groups).by_group(items, ability)[1]
        return Residuals.by_raw_score(groups, ability, chances)

    @cached_property
    def ability_places(self) -> tuple[Floats, Floats]:
        """Nodes, and each person's place among them; NaN without a finite ability.

        After CML and JML that is the ML ability, as the usual residuals have it.
        """
        ability = self.ability
        if isinstance(self.fitted.solution, RaschFit):
            ability = np.append(self.joint_fit.ability, np.nan)[self.score_groups.person_group]
        mean, sd = self.fitted.estimate.populations.pooled(self.fitted.partition.sizes)
        reach = 6 * max(sd, self.items.location_and_unit()[1])
        known = np.append(ability[np.isfinite(ability)], mean).clip(mean - reach, mean + reach)
        nodes = np.linspace(known.min() - 1e-3, known.max() + 1e-3, _N_NODES)
        place = ((ability - nodes[0]) / (nodes[1] - nodes[0])).clip(0, _N_NODES - 1 - 1e-9)
        return nodes, np.where(np.isfinite(ability), place, np.nan)
