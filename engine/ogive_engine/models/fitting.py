"""From responses and a model to estimates on the reported scale, by whichever method."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from ogive_engine.ability.covariates import Terms
from ogive_engine.conditional.errors import rasch_covariance
from ogive_engine.conditional.existence import estimable_part
from ogive_engine.conditional.newton import (
    Method,
    RaschFit,
    bias_factor,
    fit_rasch,
    stretched,
)
from ogive_engine.data.absentees import Absentees, find_absentees
from ogive_engine.data.coding import Coding, code_scores
from ogive_engine.data.design import Design, detect_design
from ogive_engine.data.pairs import Pairs, by_person
from ogive_engine.data.responses import Responses
from ogive_engine.data.subsets import by_raw_score, only_persons
from ogive_engine.items.raters import Raters
from ogive_engine.items.specification import Specification, all_held, is_located, specify
from ogive_engine.learning.fit import ChangingFit
from ogive_engine.models import identification
from ogive_engine.models.assembly import (
    chosen_ability,
    fit_as_named,
    fit_with_population,
    groups_of,
    has_structure,
)
from ogive_engine.models.populations import LEAST_POPULATION, Partition, by_booklet, by_group
from ogive_engine.models.scale import on_reported_scale
from ogive_engine.progress import Progress, silent
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel, Priors, RaschModel
from ogive_engine.solve.covariance import Covariance
from ogive_engine.solve.estimate import Estimate
from ogive_engine.solve.fit import MarginalFit
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# Booklets get their own populations if that moves the items' logits by this much (rms).
_MATERIAL_BIAS = 0.03


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model, with all that scoring and diagnostics need."""

    model: ItemModel  # with each default resolved
    submitted: Responses
    coding: Coding
    design: Design
    partition: Partition  # of the persons, whose responses it holds as `pairs` has them
    estimate: Estimate  # on the reported scale
    # The estimator's own state, on its working scale and without JML's bias correction.
    solution: MarginalFit | RaschFit | ChangingFit
    notices: list[Notice] = field(default_factory=list)
    absentees: Absentees | None = None  # who have been set aside in `submitted` too
    terms: Terms | None = None  # of a regression

    @property
    def responses(self) -> Responses:
        """Of the fitted items, in categories."""
        return self.coding.responses

    @cached_property
    def pairs(self) -> Pairs:
        return by_person(self.responses)


def fit_model(
    responses: Responses,
    model: ItemModel,
    *,
    estimates_only: bool = False,
    absentees: Absentees | Literal["auto"] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Fitted:
    """Unless `estimates_only`, with the covariance, and with populations under every method."""
    progress("checking the design", 0.0)
    coding = None
    if isinstance(absentees, str):
        absentees = find_absentees(coding := code_scores(responses, model))
    if absentees:
        responses = absentees.set_aside(responses)
    if absentees or coding is None:
        coding = code_scores(responses, model)
    design = detect_design(coding.responses)
    model = resolved(model, design, responses)
    given = responses, coding, design
    if isinstance(model, RaschModel) and model.method != "mml":
        fitted = _fit_conditionally(*given, model, estimates_only, progress)
    else:
        fitted = _fit_marginally(*given, model, estimates_only, seed, progress)
    model = fitted.model
    if model.populations != "one" and not has_structure(model):
        # Only now is it known which groups have nothing but extreme scores on the fitted items.
        reference = by_group(fitted.partition.responses, model).labels[0]
        model = model.model_copy(update={"reference_group": reference})
    notices = [
        *fitted.notices,
        *identification.group_notices(fitted.partition),
        *identification.link_notices(_of_rows(fitted.partition, fitted.responses), design, model),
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
    coding = marginally_estimable(coding, model)
    item_ids, pairs = coding.responses.item_ids, by_person(coding.responses)
    thin = (coding.responses.answered < LEAST_UNSHRUNK) & (model.priors == "auto")
    specification = specify(model, item_ids, coding.n_categories, coding.responses.totals, thin)
    raters = None
    if submitted.ratings:
        names = [submitted.ratings.rater_ids[at] for at in pairs.fitted_raters]
        held = np.array([model.rater_anchors.get(name, np.nan) for name in names])
        raters = Raters.of(specification.start, pairs.item, pairs.rater).holding(held)
    partition = by_group(pairs.responses, model)
    if model.populations == "booklets":
        partition = by_booklet(partition, design)
    identification.require_linked_populations(_of_rows(partition, coding.responses), specification)
    ability, terms = chosen_ability(model, partition, specification, item_ids)
    solution = fit_as_named(model, pairs.responses, specification, ability, raters, seed, progress)
    estimate = on_reported_scale(solution.estimate, model, specification, partition)
    fitted = Fitted(model, submitted, coding, design, partition, estimate, solution, terms=terms)
    may_differ = model.design == "fixed" and design.booklets_may_differ
    if model.populations == "auto" and may_differ and not (raters or terms):
        fitted = _with_booklets(fitted, specification, seed, progress)
    assert isinstance(fitted.solution, MarginalFit)
    solution, partition, estimate = fitted.solution, fitted.partition, fitted.estimate
    if not estimates_only:
        progress("standard errors", 0.0)
        estimate = on_reported_scale(solution.with_covariance(), model, specification, partition)
    if partition.is_reference.sum() > 1:
        model = model.model_copy(update={"populations": "booklets"})
    notices = identification.marginal_notices(solution, coding.responses)
    return replace(fitted, model=model, estimate=estimate, notices=notices)


def marginally_estimable(coding: Coding, model: ItemModel) -> Coding:
    """Without the items that have a single score, where no prior would give them an estimate."""
    constant = coding.constant_items(coding.responses.totals > 0)
    bounds_location = isinstance(model.priors, Priors) and (
        model.priors.difficulty or model.priors.intercept
    )
    held = is_located(model, coding.responses.item_ids)
    identification.require_enough(coding, model, n_constant=len(constant))
    if model.priors != "auto" and not bounds_location:
        coding = coding.without({at: why for at, why in constant.items() if not held[at]})
    return coding


def _of_rows(partition: Partition, responses: Responses) -> Partition:
    """Of the raters' sheets, if that is what the rows are."""
    if responses.ratings is None:
        return partition
    return replace(
        partition, responses=responses, population=partition.population[responses.ratings.person]
    )


def resolved(model: ItemModel, design: Design, responses: Responses) -> ItemModel:
    kind = model.design or ("adaptive" if design.is_adaptive else "fixed")
    ability = "changing" if model.ability == "changing" else "constant"
    chosen: dict[str, object] = {"design": kind, "ability": ability}
    if isinstance(model, RaschModel):
        # Priors, raters and models of ability exist only in the marginal likelihood.
        wants_mml = isinstance(model.priors, Priors) or model.populations == "booklets"
        wants_mml |= has_structure(model) or bool(responses.ratings) or ability == "changing"
        chosen["method"] = model.method or ("mml" if kind == "adaptive" or wants_mml else "cml")
        if model.method == "jml":
            chosen["bias_correction"] = model.bias_correction is not False
        chosen["origin"] = identification.origin_of(model)
    return model.model_copy(update=chosen)


def _with_booklets(
    fitted: Fitted, specification: Specification, seed: int, progress: Progress
) -> Fitted:
    """With a population for each booklet, where one for all would bias the items."""
    finer = by_booklet(fitted.partition, fitted.design)
    if not identification.links_populations(finer, specification):
        return fitted
    ability = groups_of(finer, specification)
    rival = fit_as_named(
        fitted.model, finer.responses, specification, ability, None, seed, progress
    )
    scaled = on_reported_scale(rival.estimate, fitted.model, specification, finer)
    if not _is_biased(fitted.estimate, scaled):
        return fitted
    return replace(fitted, partition=finer, estimate=scaled, solution=rival)


def _is_biased(plain: Estimate, by_booklets: Estimate) -> bool:
    gain = 2 * (by_booklets.log_likelihood - plain.log_likelihood)
    df = by_booklets.n_parameters - plain.n_parameters
    change = (by_booklets.items.values - plain.items.values)[:, : plain.items.steps.stop]
    size = np.sqrt(np.mean(change[:, 0] ** 2) + np.mean(change[:, 1:][plain.items.has_step] ** 2))
    return bool(df > 0 and chdtrc(df, max(gain, 0.0)) < 0.01 and size > _MATERIAL_BIAS)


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
            sizes, moves = partition.sizes * partition.is_reference, np.ones(1, np.bool_)
            estimate = estimate.centered_on_persons(sizes, moves, ~moves)
    notices = identification.conditional_notices(model)
    return Fitted(model, submitted, coding, design, partition, estimate, solution, notices)


def _with_populations(estimate: Estimate, partition: Partition, model: RaschModel) -> Estimate:
    plain = model.model_copy(update={"priors": "none", "max_iterations": 1_000})
    described = fit_with_population(_per_raw_score(partition), all_held(estimate.items), plain)
    estimate = replace(
        estimate, ability=replace(described.estimate.ability, group=partition.population)
    )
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


def _per_raw_score(partition: Partition) -> Partition:
    """With a row for each raw score, which is all that held Rasch items let a person tell."""
    responses = partition.responses
    if responses.weight is not None or responses.cluster is not None:
        return partition  # a sandwich needs every person
    first, kind = by_raw_score(responses, partition.population)
    rows = replace(
        only_persons(responses, first), count=np.bincount(kind, responses.mass).astype(float)
    )
    return replace(partition, responses=rows, population=partition.population[first])
