"""The engine's entry point: from data and a model to a result.

What only some models need is imported where it is used, so that a plain fit starts sooner.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from ogive_engine import summary
from ogive_engine.ability.catalog import structure_of
from ogive_engine.census import with_census
from ogive_engine.compiled import quiet_blas, without_collections
from ogive_engine.data.absentees import absentees_before_reversal
from ogive_engine.data.anchors import with_anchors_sets, with_common_anchors
from ogive_engine.data.responses import Responses
from ogive_engine.data.reversal import mirrors, reversed_scores
from ogive_engine.decide import fairness
from ogive_engine.decide.compare import compare_models
from ogive_engine.decide.result import with_grades
from ogive_engine.decide.standard import with_cohort_as_standard
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.displacement import with_displacements
from ogive_engine.diagnose.run import with_diagnostics
from ogive_engine.learning.fit import ChangingFit
from ogive_engine.mixtures.logistic.measurements import Measurements
from ogive_engine.models.changing import fit_as_ability_needs
from ogive_engine.models.description import structure_fields, structure_notices
from ogive_engine.models.fitting import Fitted
from ogive_engine.models.support import require_plain, require_supported
from ogive_engine.progress import Progress, silent
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.diagnostics import DiagnosticName
from ogive_engine.schema.grades import ReportingScale
from ogive_engine.schema.latent_classes import LatentClassModel
from ogive_engine.schema.logistic_mixtures import LogisticMixtureModel
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.request import Absentees, CalibrationRequest, Model, Result
from ogive_engine.schema.results import Calibration, JobScoring, Scoring
from ogive_engine.schema.suitability import require_suitable
from ogive_engine.score.persons import (
    plausible_values,
    require_scoring,
    scored_persons,
    with_absentees,
)
from ogive_engine.score.precision import precision
from ogive_engine.score.prior import ScoringPrior
from ogive_engine.score.scorer import Scorer
from ogive_engine.score.subscores import described_dimensions
from ogive_engine.score.table import score_table


def calibrate(
    data: Responses | Dataset | ArrayLike,
    model: Model | Mapping[str, Any],
    *,
    scoring: JobScoring | None = None,
    scale: ReportingScale | Mapping[str, float] | None = None,
    cuts: Mapping[str, float] | None = None,
    compare: Sequence[ItemModel | Mapping[str, Any]] = (),
    dif: Sequence[str] = (),
    diagnostics: Literal["auto", "none"] | Sequence[DiagnosticName] = "auto",
    plausible_values: int = 0,
    absentees: Absentees = "auto",
    seed: int = 0,
    exclude_items: Collection[str] = (),
    exclude_persons: Collection[str] = (),
    progress: Progress = silent,
) -> Result:
    """Fits a model. `CalibrationRequest` describes the options.

    Raises `InputError` for data that cannot be used, and pydantic's `ValidationError` for options.
    """
    options: dict[str, Any] = {
        "scoring": scoring,
        "plausible_values": plausible_values,
        "seed": seed,
    }
    options |= {"scale": scale, "cuts": cuts or {}, "compare": compare, "dif": dif}
    request = CalibrationRequest.model_validate(
        {"model": model, "diagnostics": diagnostics, "absentees": absentees} | options
    )
    require_suitable(request)
    model, full = request.model, request.diagnostics != "none"
    with quiet_blas(), without_collections():
        dataset = data if isinstance(data, Dataset) else None
        if isinstance(model, LogisticMixtureModel):
            from ogive_engine.mixtures.logistic.fit import fit_logistic_mixture

            table = Measurements.of(data, exclude_items, exclude_persons)
            mixture = fit_logistic_mixture(table, model, full, seed, progress)
            return with_census(summary.with_group_unused(mixture, data), table, dataset)
        if isinstance(data, Dataset):
            responses = data.reached().responses(exclude_items, exclude_persons)
        else:
            responses = data if isinstance(data, Responses) else Responses.from_matrix(data)
            responses = responses.without(exclude_items, exclude_persons)
        if isinstance(model, LatentClassModel):
            from ogive_engine.mixtures.classes.fit import fit_latent_classes

            require_plain(responses, model.type)
            classes = fit_latent_classes(
                responses, model, request.pattern_scoring, full, seed, progress
            )
            return with_census(summary.with_group_unused(classes, data), responses, dataset)
        fairness.require_covariates(request.dif, responses)
        calibration, fitted = _calibrate_items(responses, dataset, model, request, progress)
        marked = responses
        if dataset and "not_reached" in dataset.cells and calibration.persons is not None:
            # What was not reached says nothing of the items, but is wrong for the person.
            marked = dataset.responses(exclude_items, exclude_persons)
            persons = calibration.persons.with_columns(Scorer(calibration).score(marked))
            calibration = calibration.model_copy(update={"persons": persons})
        calibration = with_grades(calibration, fitted, marked, request)
        calibration = _with_further_fits(calibration, fitted, request, progress)
        return with_census(calibration, responses, dataset)


def _calibrate_items(
    responses: Responses,
    dataset: Dataset | None,
    model: ItemModel,
    request: CalibrationRequest,
    progress: Progress,
) -> tuple[Calibration, Fitted]:
    model, unused_anchors = with_common_anchors(model, responses)
    model, brought = with_anchors_sets(model, responses)
    model, standard = with_cohort_as_standard(model, responses, request)
    require_supported(model, responses)
    require_scoring(structure_of(model), request.scoring, responses)
    looks = request.absentees == "auto"
    absentees = absentees_before_reversal(responses, model) if looks and model.reverse else None
    mirror = mirrors(responses, model, absentees.rows if absentees else None)
    estimates_only = request.diagnostics == "none" and not (
        request.plausible_values or request.is_graded
    )
    turned = reversed_scores(responses, mirror)
    fitted = fit_as_ability_needs(
        turned,
        model,
        request,
        "auto" if looks and not mirror else absentees,
        estimates_only,
        progress,
    )
    estimate, absentees = fitted.estimate, fitted.absentees
    scoring = request.pattern_scoring or ("wle" if fitted.model.method in ("cml", "jml") else "eap")
    fields = summary.fit_fields(
        estimate.log_likelihood,
        estimate.n_parameters,
        fitted.partition.responses if responses.ratings else fitted.submitted,
    )
    fields |= structure_fields(fitted) | {
        "model": fitted.model,
        "scoring": scoring,
        "converged": estimate.converged,
        "iterations": estimate.iterations,
        "n_responses": len(responses.scores),
        "n_absentees": round(absentees.n) if absentees else 0,
        "items": summary.described_items(fitted, mirror),
        "standard_errors": estimate.covariance and estimate.covariance.method,
        "monte_carlo_error": estimate.monte_carlo_error,
        "warnings": fitted.notices + summary.notices(fitted) + structure_notices(fitted),
    }
    fields["warnings"] += unused_anchors + brought + standard
    if isinstance(fitted.solution, ChangingFit):
        from ogive_engine.course.result import with_learning

        fields = with_learning(fields, fitted, request, progress)
    elif not estimates_only:
        progress("scoring", 0.0)
        fields |= _scores(
            fitted, ScoringPrior.of(Calibration.model_construct(**fields)), scoring, request
        )
        names = request.diagnostics if isinstance(request.diagnostics, list) else None
        case = Case(fitted, fields["persons"]["ability"].to_numpy(), dataset, names, request.seed)
        if request.diagnostics != "none":
            fields = with_diagnostics(fields, case, progress)
        fields = with_displacements(fields, case)
    return Calibration(**fields), fitted


def _with_further_fits(
    result: Calibration, fitted: Fitted, request: CalibrationRequest, progress: Progress
) -> Calibration:
    def examine(scores: Responses, model: ItemModel) -> Calibration:
        tests = CalibrationRequest.model_construct(
            model=model, diagnostics=[*fairness.TESTS], absentees="keep", seed=request.seed
        )
        return _calibrate_items(scores, None, model, tests, progress)[0]

    fields: dict[str, Any] = {}
    if request.compare:
        fields["comparison"] = compare_models(fitted.submitted, request, progress)
    if found := [fairness.fairness(name, fitted, examine) for name in dict.fromkeys(request.dif)]:
        fields |= {"fairness": found, "items": fairness.with_flags(result.items, found)}
    return result.model_copy(update=fields)


def _scores(
    fitted: Fitted, prior: ScoringPrior, scoring: Scoring, request: CalibrationRequest
) -> dict[str, Any]:
    parameters, pairs = fitted.estimate.parameters, fitted.pairs
    persons = scored_persons(fitted.submitted, pairs, parameters.answered, prior, scoring)
    if n_draws := request.plausible_values:
        draws = plausible_values(pairs.responses, parameters, prior, n_draws, request.seed)
        persons = persons.with_columns(draws)
    if fitted.absentees:
        persons = with_absentees(persons, fitted.absentees.rows)
    is_plain = not (prior.structure.sets or fitted.submitted.ratings)
    return {
        "persons": persons,
        "precision": precision(fitted, prior, persons, scoring),
        "score_table": score_table(fitted, prior.scales, scoring) if is_plain else None,
        "dimensions": described_dimensions(fitted, persons),
    }
