"""The engine's entry point: from data and a model to a result."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from ogive_engine import summary
from ogive_engine.compiled import quiet_blas
from ogive_engine.data.responses import Responses
from ogive_engine.estimate.fitting import Fitted, fit_model
from ogive_engine.progress import Progress, silent
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.diagnostics import DiagnosticName
from ogive_engine.schema.request import CalibrationRequest, Model, Result
from ogive_engine.schema.results import Calibration, Scoring
from ogive_engine.score.persons import abilities, persons_table, plausible_values
from ogive_engine.score.precision import precision, score_table


def calibrate(
    data: Responses | Dataset,
    model: Model | Mapping[str, Any],
    *,
    scoring: Scoring | None = None,
    diagnostics: Literal["auto", "none"] | Sequence[DiagnosticName] = "auto",
    plausible_values: int = 0,
    seed: int = 0,
    exclude_items: Collection[str] = (),
    exclude_persons: Collection[str] = (),
    progress: Progress = silent,
) -> Result:
    """Fits a model. `CalibrationRequest` describes the options.

    Raises `InputError` for data that cannot be used, and pydantic's `ValidationError` for options.
    """
    options = {"scoring": scoring, "plausible_values": plausible_values, "seed": seed}
    request = CalibrationRequest.model_validate(
        {"model": model, "diagnostics": diagnostics} | options
    )
    with quiet_blas():
        if isinstance(data, Dataset):
            responses = data.responses(exclude_items, exclude_persons)
        else:
            responses = data.without(exclude_items, exclude_persons)
        return _calibrate_items(responses, request, progress)


def _calibrate_items(
    responses: Responses, request: CalibrationRequest, progress: Progress
) -> Calibration:
    estimates_only = request.diagnostics == "none"
    fitted = fit_model(
        responses,
        request.model,
        estimates_only=estimates_only,
        seed=request.seed,
        progress=progress,
    )
    estimate, coding = fitted.estimate, fitted.coding
    scoring = request.scoring or ("wle" if fitted.model.method in ("cml", "jml") else "eap")
    fields = summary.fit_fields(estimate.log_likelihood, estimate.n_parameters, responses) | {
        "model": fitted.model,
        "scoring": scoring,
        "converged": estimate.converged,
        "iterations": estimate.iterations,
        "n_responses": len(responses.scores),
        "items": summary.described_items(responses, coding, estimate, fitted.model),
        "populations": summary.described_populations(fitted),
        "standard_errors": estimate.covariance and estimate.covariance.method,
        "monte_carlo_error": estimate.monte_carlo_error,
        "warnings": fitted.notices + summary.notices(responses, coding, estimate),
    }
    if not estimates_only:
        progress("scoring", 0.0)
        fields |= _scores(fitted, scoring, request)
    return Calibration(**fields)


def _scores(fitted: Fitted, scoring: Scoring, request: CalibrationRequest) -> dict[str, Any]:
    estimate = fitted.estimate
    given = fitted.responses, estimate.items, estimate.populations, fitted.partition.population
    ability, se = abilities(*given, scoring)
    persons = persons_table(fitted.responses, ability, se)
    if request.plausible_values:
        persons = persons.with_columns(
            plausible_values(*given, request.plausible_values, request.seed)
        )
    return {
        "persons": persons,
        "precision": precision(fitted, ability, se, scoring),
        "score_table": score_table(fitted, scoring),
    }
