"""One calibration under examination, with the work that several diagnostics share."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.conditional.newton import RaschFit
from ogive_engine.data.responses import Responses
from ogive_engine.diagnose.findings import NotApplicable, Skipped
from ogive_engine.diagnose.workings.answers import Answers
from ogive_engine.diagnose.workings.direction import directed_rest_scores
from ogive_engine.diagnose.workings.posteriors import posterior_residuals
from ogive_engine.diagnose.workings.raw_scores import ByRawScore
from ogive_engine.diagnose.workings.residuals import Residuals
from ogive_engine.diagnose.workings.rest_scores import RestScores, row_per_scale
from ogive_engine.items.families.base import LOGITS_PER_UNIT, SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import Specification, all_held
from ogive_engine.models.assembly import fit_with_population, has_structure
from ogive_engine.models.fitting import Fitted, fit_model
from ogive_engine.models.populations import Partition, by_group
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.diagnostics import DiagnosticName
from ogive_engine.schema.models import ItemModel
from ogive_engine.score.abilities import abilities
from ogive_engine.solve.fit import MarginalFit

# Up to this size, `auto` runs every diagnostic that is valid.
_SMALL_ITEMS, _SMALL_PERSONS = 30, 10_000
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
        if isinstance(solution, RaschFit):
            return solution.specification
        assert isinstance(solution, MarginalFit)  # an ability that changes has its own checks
        return solution.model.specification

    @property
    def is_rasch(self) -> bool:
        return self.fitted.model.traits.slopes == "one"

    @property
    def item_scale(self) -> Ints:
        """Each item's dimension; 0 without `dimensions`."""
        return np.broadcast_to(self.fitted.estimate.ability.item_scale, len(self.items))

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

    def without(self, items: Collection[str], model: ItemModel) -> "Case":
        """The case of this model, fitted to the other items."""
        fitted = fit_model(self.fitted.submitted.without(items, ()), model, seed=self.seed)
        answered, prior = fitted.estimate.parameters.answered, Populations.normal(*_pooled(fitted))
        ability = abilities(fitted.pairs.responses, answered, prior, "eap")[0]
        return replace(self, fitted=fitted, ability=ability)

    def of_dimension(self, name: str) -> "Case":
        """The case of that dimension's items alone, without covariates."""
        if name not in self._dimensions:
            others = set(self.fitted.submitted.item_ids) - set(self.fitted.model.dimensions[name])
            plain = self.unanchored_model.model_copy(update={"dimensions": {}, "regression": []})
            self._dimensions[name] = self.without(sorted(others), plain)
        return self._dimensions[name]

    @cached_property
    def _dimensions(self) -> dict[str, "Case"]:
        return {}

    def require_cheap(self, cost: float, limit: float) -> None:
        responses = self.responses
        is_small = responses.n_items <= _SMALL_ITEMS and responses.n_persons <= _SMALL_PERSONS
        if cost > limit and not (self.is_named or is_small):
            raise Skipped("It is slow for data of this size. Name it in `diagnostics` to run it.")

    def require_fixed_design(self) -> None:
        if self.fitted.model.design != "fixed":
            raise Skipped(
                "It is not valid where earlier answers chose later items. If they did not, set "
                'the model\'s `"design": "fixed"`.'
            )

    def require_rasch(self) -> None:
        if not self.is_rasch:
            raise NotApplicable("It applies to the models `rasch`, `pcm` and `rsm`.")

    def require_conditioning(self) -> None:
        """For what works given the raw scores, at about the cost of a CML fit."""
        self.require_rasch()
        self.require_fixed_design()
        if not self.is_conditioned:
            self.require_cheap(self.by_raw_score.n_cells, 100_000)

    def require_groups(self) -> Partition:
        if len(self.groups.labels) < 2:
            raise NotApplicable("It needs a `group` column with at least two groups.")
        return self.groups

    @cached_property
    def groups(self) -> Partition:
        """The groups with responses, the reference first."""
        model = self.fitted.model.model_copy(update={"populations": "auto"})
        return by_group(self.responses, model)

    @cached_property
    def group_populations(self) -> tuple[Ints, Populations]:
        """Each person's population, and their distributions. No two groups share one."""
        fitted = self.fitted
        if fitted.model.populations != "one" and not has_structure(fitted.model):
            return fitted.partition.population, fitted.estimate.populations
        plain = fitted.model.model_copy(update={"priors": "none", "method": "mml"})
        described = fit_with_population(self.groups, all_held(self.items), plain)
        return self.groups.population, described.estimate.populations

    @cached_property
    def by_raw_score(self) -> ByRawScore:
        return ByRawScore(self.fitted, self.unanchored_model)

    @cached_property
    def _by_scale(self) -> Responses:
        return row_per_scale(self.responses, self.item_scale)

    @cached_property
    def rest_scores(self) -> RestScores:
        """Within each dimension, and each rater's sheet."""
        return RestScores.of(self._by_scale)

    @cached_property
    def directed_rest_scores(self) -> RestScores:
        """Those on which flags rest. For a fixed design."""
        given = self._by_scale, self.rest_scores, self.items.slopes, self.item_scale
        return directed_rest_scores(*given)

    @cached_property
    def answered_residuals(self) -> Residuals:
        """With raters, of each pair of item and rater."""
        return posterior_residuals(self.fitted)

    @cached_property
    def posterior_residuals(self) -> Residuals:
        cells = self.answered_residuals
        return cells.joined(self.fitted.pairs.item) if self.responses.ratings else cells

    @cached_property
    def answers(self) -> Answers:
        return Answers.of(self.fitted)

    @cached_property
    def design_effects(self) -> Floats:
        """How many times clusters raise the variance of each item's residuals."""
        if self.responses.cluster is None:
            return np.ones(len(self.items))
        return self.answers.design_effects(self.answers.residual, self.answers.item)

    @cached_property
    def ability_places(self) -> tuple[Floats, Floats]:
        """Nodes, and each person's place among them; NaN without a finite ability.

        After CML and JML that is the ML ability, as the usual residuals have it.
        """
        ability = self.ability
        if isinstance(self.fitted.solution, RaschFit):
            of_groups = np.append(self.by_raw_score.joint_fit.ability, np.nan)
            ability = of_groups[self.by_raw_score.score_groups.person_group]
        mean, sd = _pooled(self.fitted)
        reach = 6 * max(sd, self.items.location_and_unit()[1])
        known = np.append(ability[np.isfinite(ability)], mean).clip(mean - reach, mean + reach)
        nodes = np.linspace(known.min() - 1e-3, known.max() + 1e-3, _N_NODES)
        place = ((ability - nodes[0]) / (nodes[1] - nodes[0])).clip(0, _N_NODES - 1 - 1e-9)
        return nodes, np.where(np.isfinite(ability), place, np.nan)


def _pooled(fitted: Fitted) -> tuple[float, float]:
    """The mean and SD of all persons' ability; of the first dimension, if there are several."""
    mean, sd = fitted.estimate.ability.union(fitted.partition.sizes)[0]
    return float(mean[0]), float(sd[0])
