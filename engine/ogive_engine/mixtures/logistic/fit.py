"""Fits a logistic mixture to a table of real numbers, and describes it."""

from typing import Any

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats
from ogive_engine.compiled import in_parallel
from ogive_engine.mixtures.climb import Run
from ogive_engine.mixtures.logistic import checks
from ogive_engine.mixtures.logistic.distribution import Mixture
from ogive_engine.mixtures.logistic.em import BLOCK, LogisticProblem, as_mixture
from ogive_engine.mixtures.logistic.information import observed_information
from ogive_engine.mixtures.logistic.measurements import Measurements
from ogive_engine.mixtures.logistic.shape import modes_and_ridgelines
from ogive_engine.mixtures.logistic.table import tabulate
from ogive_engine.mixtures.search import Remainder, Search, membership_columns, systematic_sample
from ogive_engine.progress import Progress
from ogive_engine.schema.logistic_mixtures import (
    Component,
    ComponentErrors,
    LogisticMixtureFit,
    LogisticMixtureModel,
    PathPoint,
)

# Starts are tried on a sample with this many rows per parameter, if the table is much larger.
_ROWS_PER_PARAMETER = 100
_LEAST_SAMPLE = 2_000


def fit_logistic_mixture(
    data: Measurements, model: LogisticMixtureModel, full: bool, seed: int, progress: Progress
) -> LogisticMixtureFit:
    """Unless `full`, only the estimates and their likelihood."""
    table = tabulate(data)
    # Narrower than half the gap between rounded values, a component gains by fitting the rounding.
    floor = np.maximum(model.min_scale, table.resolution / 2)
    problem = LogisticProblem(table.points, table.weights, floor)
    sample = _sample(problem, int(np.max(model.components)))
    search = Search(
        problem, sample, model, "components", seed, progress, Remainder(-table.log_unit)
    )
    outcome = search.choose(model.components)

    standard = as_mixture(outcome.parameters)
    mixture = table.restore(standard)
    at_floor = standard.scales < floor * (1 + 1e-6)
    log_density, memberships = _evaluate(mixture, data.values)
    correlations, mismatches = checks.member_correlations(mixture, data, memberships)
    is_outlier = checks.outlying(mixture, data, memberships)
    warnings = [
        *outcome.warnings,
        *checks.outlier_warnings(data.heads[is_outlier].sum()),
        *checks.floor_warnings(at_floor, table, data.columns),
        *mismatches,
    ]
    errors, details = None, dict[str, Any]()
    if full:
        information = observed_information(
            standard,
            table.points,
            table.weights,
            table.squared_weights,
            lambda done: progress("standard errors", done),
        )
        errors = information.standard_errors(at_floor, sandwich=data.weight is not None)
        errors = errors and table.restore(errors, shifted=False)
        conditioning = information.conditioning()
        warnings += checks.fit_identification_warnings(
            conditioning, problem.n_persons, mixture, errors
        )
        last = PathPoint(iteration=outcome.run.iterations, **conditioning.model_dump())
        modes, ridgelines = modes_and_ridgelines(mixture)
        details = {
            "modes": modes,
            "ridgelines": ridgelines,
            "conditioning": conditioning,
            "path": [*_path(outcome.run, sample), last],
            "histograms": table.histograms(),
            "persons": _persons(data, log_density, memberships).with_columns(outlier=is_outlier),
        }
    return LogisticMixtureFit(
        **outcome.fields(memberships, data.mass),
        **details,
        model=model,
        n_persons=len(data.values),
        columns=data.columns,
        components=_components(mixture, errors, correlations),
        scale_floor=(floor * table.spread)[np.argsort(table.order)].tolist(),
        warnings=warnings,
    )


def _sample(problem: LogisticProblem, size: int) -> LogisticProblem:
    n = max(_LEAST_SAMPLE, _ROWS_PER_PARAMETER * problem.n_parameters(size))
    if len(problem.weights) <= 2 * n:
        return problem
    rows, counts = systematic_sample(problem.weights, n)
    return LogisticProblem(np.asfortranarray(problem.points[rows]), counts, problem.floor)


def _evaluate(mixture: Mixture, values: Floats) -> tuple[Floats, Floats]:
    parts = in_parallel(
        lambda first: mixture.terms(values[first : first + BLOCK])[:2], range(0, len(values), BLOCK)
    )
    log_density, memberships = map(np.hstack, zip(*parts, strict=True))
    return log_density, memberships


def _components(
    mixture: Mixture, errors: Mixture | None, correlations: list[float | None]
) -> list[Component]:
    def known(values: Floats) -> list[float | None]:
        return [None if np.isnan(value) else value for value in values.tolist()]

    return [
        Component(
            weight=mixture.weights[i],
            location=mixture.locations[i].tolist(),
            scale=mixture.scales[i].tolist(),
            se=errors
            and ComponentErrors(
                weight=errors.weights[i] or None,
                location=known(errors.locations[i]),
                scale=known(errors.scales[i]),
            ),
            correlation=correlation,
        )
        for i, correlation in enumerate(correlations)
    ]


def _path(run: Run, sample: LogisticProblem) -> list[PathPoint]:
    data = sample.points, sample.weights, sample.weights
    return [
        PathPoint(
            iteration=iteration,
            **observed_information(as_mixture(parameters), *data).conditioning().model_dump(),
        )
        for iteration, parameters in run.path
        if iteration < run.iterations
    ]


def _persons(data: Measurements, log_density: Floats, memberships: Floats) -> pl.DataFrame:
    status = pl.Series("status", ["estimated", "no_responses", "excluded"])
    blank = np.where(data.empty, np.nan, 1.0)
    return pl.DataFrame(
        [
            data.person_ids.cast(pl.String).alias("id"),
            status.gather(np.where(data.excluded, 2, data.empty)),
            *membership_columns(memberships * blank, "component"),
            pl.Series("log_density", log_density * blank, nan_to_null=True),
        ]
    )
