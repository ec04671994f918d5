"""Builds the one `Model` from a model's options, and fits it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.ability.base import Ability, Populations
from ogive_engine.ability.catalog import structure_of
from ogive_engine.ability.covariates import Terms, terms_of
from ogive_engine.ability.groups import Groups
from ogive_engine.ability.regression import Regression
from ogive_engine.arrays import Mask
from ogive_engine.data.responses import Responses
from ogive_engine.items.priors import named_priors
from ogive_engine.items.raters import Raters
from ogive_engine.items.specification import Specification, fixes_unit, is_located
from ogive_engine.models.populations import LEAST_POPULATION, Partition, extreme_persons
from ogive_engine.progress import Progress, silent
from ogive_engine.schema.models import ItemModel
from ogive_engine.solve.em import Effort
from ogive_engine.solve.fit import MarginalFit, fit
from ogive_engine.solve.model import Model
from ogive_engine.solve.monte_carlo import MonteCarlo
from ogive_engine.solve.shrinkage import Thin


class ChosenAbility(NamedTuple):
    ability: Ability
    terms: Terms | None = None


def has_structure(model: ItemModel) -> bool:
    """Whether it takes more than a normal distribution for each group."""
    return bool(model.regression or structure_of(model).sets)


def chosen_ability(
    model: ItemModel, partition: Partition, specification: Specification, item_ids: list[str]
) -> ChosenAbility:
    """With a structure, the groups are one more covariate, and share their spread."""
    if not has_structure(model):
        return ChosenAbility(groups_of(partition, specification))
    structure, responses = structure_of(model), partition.responses
    structure.require_identified(item_ids, model.traits.slopes == "free")
    factors = structure.factors(item_ids)
    scale = np.zeros(len(item_ids)) if factors.n_scales == 1 else factors.item_dimension
    on_scale = [
        [item_ids[at] for at in np.flatnonzero(scale == k)] for k in range(factors.n_scales)
    ]
    free = np.array([(is_located(model, own).any(), fixes_unit(model, own)) for own in on_scale]).T
    if model.traits.slopes == "shared" and free[1].any():  # one slope then fixes every unit
        free[1] = True
    known = responses.covariates
    columns = [] if known is None else [known[name] for name in model.regression]
    if len(partition.labels) > 1:
        columns.append(pl.Series("group", partition.labels).gather(partition.population))
    terms = terms_of(columns, responses.mass, extreme_persons(responses), factors.n_scales)
    center, spread = specification.center * free[0], np.where(free[1], specification.spread, 1.0)
    start = Populations(center, spread)
    return ChosenAbility(
        Regression.of(factors, start, free, terms.orthonormal, responses.mass), terms
    )


def groups_of(partition: Partition, specification: Specification) -> Groups:
    """The first population sets whatever part of the scale the items leave open."""
    free = np.ones((2, len(partition.labels)), np.bool_)
    free[:, 0] = specification.origin_is_fixed, specification.unit_is_fixed
    is_small = partition.heads < LEAST_POPULATION
    if specification.constraints.n_free:
        is_small[0] = False  # the reference must go on carrying that
    free[1] &= ~is_small
    free[0] &= partition.heads.sum() >= LEAST_POPULATION or specification.constraints.n_free > 0
    # Anchors on the usual scale leave a population that cannot be estimated at N(0, 1).
    mean = np.where(free[0] | (specification.spread != 1), specification.center, 0.0)
    start = Populations(mean, np.full(len(mean), specification.spread))
    return Groups.of(start, partition.population, free)


def fit_as_named(
    model: ItemModel,
    responses: Responses,
    specification: Specification,
    ability: Ability,
    raters: Raters | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> MarginalFit:
    """One marginal fit, with the model's priors, method and limit."""
    whole = Model(
        specification, ability, named_priors(model, specification.start.layout.extras), raters
    )
    return fit(
        whole,
        responses,
        Effort(model.max_iterations, progress=progress),
        thin=Thin.of(whole, responses) if model.priors == "auto" else None,
        monte_carlo=MonteCarlo(seed) if model.method == "mcem" else None,
    )


def fit_with_population(
    partition: Partition, specification: Specification, model: ItemModel
) -> MarginalFit:
    """With one ability, and a population for each part."""
    return fit_as_named(
        model, partition.responses, specification, groups_of(partition, specification)
    )


def open_parts(ability: Ability) -> tuple[Mask, Mask]:
    """The scales whose origin, and those whose unit, the items leave to the persons."""
    if isinstance(ability, Groups):
        origin, unit = ~ability.free.reshape(2, -1)[:, :1]
    else:
        origin, unit = ~ability.free[: 2 * ability.n_scales].reshape(2, -1)
    return origin, unit
