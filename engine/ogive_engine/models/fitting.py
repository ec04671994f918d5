"""From responses and a model to estimates on the reported scale, by whichever method."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtrc

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.conditional.existence import estimable_part
from ogive_engine.conditional.newton import (
    Method,
    RaschFit,
    bias_factor,
    fit_rasch,
    rasch_covariance,
    stretched,
)
from ogive_engine.data.absentees import Absentees, find_absentees
from ogive_engine.data.coding import Coding, code_scores
from ogive_engine.data.design import Design, detect_design
from ogive_engine.data.responses import Responses
from ogive_engine.items.priors import named_priors
from ogive_engine.items.specification import Specification, all_held, is_located, specify
from ogive_engine.models import identification
from ogive_engine.models.populations import LEAST_POPULATION, Partition, by_booklet, by_group
from ogive_engine.progress import Progress, silent
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel, Priors, RaschModel
from ogive_engine.solve.covariance import Covariance
from ogive_engine.solve.em import Effort
from ogive_engine.solve.estimate import Estimate
from ogive_engine.solve.fit import MarginalFit, fit
from ogive_engine.solve.model import Model
from ogive_engine.solve.monte_carlo import MonteCarlo
from ogive_engine.solve.shrinkage import Thin

# Booklets get their own populations if that moves the items' logits by this much (rms).
_MATERIAL_BIAS = 0.03


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model, with all that scoring and diagnostics need."""

    model: ItemModel  # with each default resolved
    submitted: Responses
    coding: Coding
    design: Design
    partition: Partition
    estimate: Estimate  # on the reported scale
    # The estimator's own state, on its working scale and without JML's bias correction.
    solution: MarginalFit | RaschFit
    notices: list[Notice] = field(default_factory=list)
    absentees: Absentees | None = None  # who have been set aside in `submitted` too

    @property
    def responses(self) -> Responses:
        """Of the fitted items, in categories."""
        return self.coding.responses


def fit_model(
    responses: Responses,
    model: ItemModel,
    *,
    estimates_only: bool = False,
    without_absentees: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Fitted:
    """Unless `estimates_only`, with the covariance, and with populations under every method."""
    progress("checking the design", 0.0)
    coding = code_scores(responses, model)
    if absentees := find_absentees(coding) if without_absentees else None:
        responses = absentees.set_aside(responses)
        coding = code_scores(responses, model)
    design = detect_design(coding.responses)
    model = _resolved(model, design)
    given = responses, coding, design
    if isinstance(model, RaschModel) and model.method != "mml":
        fitted = _fit_conditionally(*given, model, estimates_only, progress)
    else:
        fitted = _fit_marginally(*given, model, estimates_only, seed, progress)
    model = fitted.model
    if model.populations != "one":
        # Only now is it known which groups have nothing but extreme scores on the fitted items.
        reference = by_group(fitted.responses, model).labels[0]
        model = model.model_copy(update={"reference_group": reference})
    notices = [
        *fitted.notices,
        *identification.group_notices(fitted.partition),
        *identification.link_notices(fitted.partition, design, model),
    ]
    return replace(fitted, model=model, notices=notices, absentees=absentees)


def _fit_marginally(
    submitted: Responses,
    coding: Coding,
    design: Design,
    model: ItemModel,
    estimates_only: bool,
    seed: int,
    progress: Progress,
) -> Fitted:
    constant = coding.constant_items(coding.responses.totals > 0)
    bounds_location = isinstance(model.priors, Priors) and (
        model.priors.difficulty or model.priors.intercept
    )
    held = is_located(model, coding.responses.item_ids)
    identification.require_enough(coding, model, n_constant=len(constant))
    if model.priors != "auto" and not bounds_location:
        coding = coding.without({at: why for at, why in constant.items() if not held[at]})
    partition, solution = _fit_populations(coding, design, model, seed, progress)
    estimate = solution.estimate
    if not estimates_only:
        progress("standard errors", 0.0)
        estimate = solution.with_covariance()
    estimate = _on_reported_scale(estimate, model, solution.model.specification, partition)
    if partition.is_reference.sum() > 1:
        model = model.model_copy(update={"populations": "booklets"})
    notices = identification.marginal_notices(solution, partition)
    return Fitted(model, submitted, coding, design, partition, estimate, solution, notices)


def fit_with_population(
    partition: Partition,
    specification: Specification,
    model: ItemModel,
    seed: int = 0,
    progress: Progress = silent,
) -> MarginalFit:
    """One marginal fit, with the model's priors and a population for each part."""
    responses, n_populations = partition.responses, len(partition.labels)
    free = np.ones((2, n_populations), np.bool_)
    free[:, 0] = specification.origin_is_fixed, specification.unit_is_fixed
    is_small = partition.heads < LEAST_POPULATION
    if specification.constraints.n_free:
        is_small[0] = False  # the reference must go on carrying what the items leave open
    free[1] &= ~is_small
    free[0] &= partition.heads.sum() >= LEAST_POPULATION or specification.constraints.n_free > 0
    # Anchors on the usual scale leave a population that cannot be estimated at N(0, 1).
    mean = np.where(free[0] | (specification.spread != 1), specification.center, 0.0)
    start = Populations(mean, np.full(n_populations, specification.spread))
    priors = named_priors(model, specification.start.layout.extras)
    whole = Model(specification, Groups.of(start, partition.population, free), priors)
    return fit(
        whole,
        responses,
        Effort(model.max_iterations, progress=progress),
        thin=Thin.of(whole, responses) if model.priors == "auto" else None,
        monte_carlo=MonteCarlo(seed) if model.method == "mcem" else None,
    )


def _resolved(model: ItemModel, design: Design) -> ItemModel:
    kind = model.design or ("adaptive" if design.is_adaptive else "fixed")
    chosen: dict[str, object] = {"design": kind}
    if isinstance(model, RaschModel):
        # Priors and booklet populations exist only in the marginal likelihood.
        wants_mml = isinstance(model.priors, Priors) or model.populations == "booklets"
        chosen["method"] = model.method or ("mml" if kind == "adaptive" or wants_mml else "cml")
        if model.method == "jml":
            chosen["bias_correction"] = model.bias_correction is not False
        chosen["origin"] = identification.origin_of(model)
    return model.model_copy(update=chosen)


def _fit_populations(
    coding: Coding, design: Design, model: ItemModel, seed: int, progress: Progress
) -> tuple[Partition, MarginalFit]:
    responses = coding.responses
    specification = specify(model, responses.item_ids, coding.n_categories, responses.totals)
    groups = by_group(responses, model)
    partition = by_booklet(groups, design) if model.populations == "booklets" else groups
    identification.require_linked_populations(partition, specification)
    solution = fit_with_population(partition, specification, model, seed, progress)
    if model.populations == "auto" and model.design == "fixed" and design.booklets_may_differ:
        finer = by_booklet(groups, design)
        if identification.links_populations(finer, specification):
            rival = fit_with_population(finer, specification, model, seed, progress)
            scaled = _on_reported_scale(rival.estimate, model, specification, finer)
            if _is_biased(
                _on_reported_scale(solution.estimate, model, specification, groups), scaled
            ):
                return finer, rival
    return partition, solution


def _is_biased(plain: Estimate, by_booklets: Estimate) -> bool:
    gain = 2 * (by_booklets.log_likelihood - plain.log_likelihood)
    df = by_booklets.n_parameters - plain.n_parameters
    change = (by_booklets.items.values - plain.items.values)[:, : plain.items.steps.stop]
    size = np.sqrt(np.mean(change[:, 0] ** 2) + np.mean(change[:, 1:][plain.items.has_step] ** 2))
    return bool(df > 0 and chdtrc(df, max(gain, 0.0)) < 0.01 and size > _MATERIAL_BIAS)


def _on_reported_scale(
    estimate: Estimate, model: ItemModel, specification: Specification, partition: Partition
) -> Estimate:
    """Sets whatever part of the scale anchors leave open: its origin, unit and direction."""
    is_rasch = isinstance(model, RaschModel)
    if isinstance(model, RaschModel) and model.origin != "persons":
        return estimate.centered_on_items() if model.origin == "items" else estimate
    is_pooled = partition.is_reference.sum() > 1 or is_rasch
    if is_pooled and not specification.origin_is_fixed:
        sizes = partition.sizes * partition.is_reference
        unit = np.array([not specification.unit_is_fixed])
        estimate = estimate.centered_on_persons(sizes, np.ones(1, np.bool_), unit)
    is_reversed = estimate.items.slopes.sum() < 0 and not specification.anchored.any()
    return estimate.rescaled(0.0, -1.0) if is_reversed else estimate


def _fit_conditionally(
    submitted: Responses,
    coding: Coding,
    design: Design,
    model: RaschModel,
    estimates_only: bool,
    progress: Progress,
) -> Fitted:
    """CML or JML. The populations are then described with the items held at their estimates."""
    method: Method = "jml" if model.method == "jml" else "cml"
    identification.require_enough(coding, model, n_constant=0)
    identification.require_conditional(coding.responses, model)
    if (
        is_located(model, coding.responses.item_ids).all()
        and coding.responses.heads.sum() < LEAST_POPULATION
    ):
        # Nothing is left to estimate, and these few may well all have extreme scores.
        marginal = model.model_copy(update={"method": "mml"})
        scored = _fit_marginally(submitted, coding, design, marginal, False, 0, progress)
        return replace(scored, model=model)
    coding, groups = estimable_part(coding, model)
    responses = coding.responses
    specification = specify(model, responses.item_ids, coding.n_categories, groups.totals)
    factor = bias_factor(groups) if model.method == "jml" and model.bias_correction else 1.0
    # Anchors go to JML's stretched scale first, so that the correction brings them back.
    working = specification.starting_at(stretched(specification.start, 1 / factor))
    solution = fit_rasch(
        groups, working, method, max_iterations=model.max_iterations, progress=progress
    )
    estimate = replace(solution.estimate, items=stretched(solution.estimate.items, factor))
    if not estimates_only:
        progress("standard errors", 0.0)
        own = rasch_covariance(solution)
        own = own._replace(blocks=own.blocks * factor**2, factor=own.factor * factor)
        estimate = replace(estimate, covariance=own)
    if model.origin != "anchors":
        estimate = estimate.centered_on_items()
    partition = by_group(responses, model)
    if not estimates_only or model.origin == "persons":
        estimate = _with_populations(estimate, partition, model)
        if model.origin == "persons":
            estimate = _on_reported_scale(estimate, model, specification, partition)
    notices = identification.conditional_notices(model)
    return Fitted(model, submitted, coding, design, partition, estimate, solution, notices)


def _with_populations(estimate: Estimate, partition: Partition, model: RaschModel) -> Estimate:
    plain = model.model_copy(update={"priors": "none", "max_iterations": 1_000})
    described = fit_with_population(partition, all_held(estimate.items), plain)
    estimate = replace(estimate, ability=described.estimate.ability)
    if estimate.covariance is None:
        return estimate
    # In the factor, so that moving the origin to the population's mean carries its error along.
    own, (blocks, factor, _, method) = (
        described.covariance(dense=False).further,
        estimate.covariance,
    )
    further = np.pad(own, ((0, 0), (factor.shape[2], 0)))
    factor = np.pad(factor, ((0, 0), (0, 0), (0, own.shape[1])))
    return replace(estimate, covariance=Covariance(blocks, factor, further, method))
