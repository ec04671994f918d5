"""Fits latent classes, and describes them."""

from math import ceil

import numpy as np

from ogive_engine import summary
from ogive_engine.data.responses import Responses
from ogive_engine.errors import name_some
from ogive_engine.mixtures.classes.em import ClassProblem
from ogive_engine.mixtures.classes.information import class_errors
from ogive_engine.mixtures.classes.persons import classified_persons
from ogive_engine.mixtures.classes.profiles import Profile, contrasts
from ogive_engine.mixtures.classes.setup import fit_one_2pl, set_up
from ogive_engine.mixtures.search import Search
from ogive_engine.progress import Progress
from ogive_engine.schema.base import Notice
from ogive_engine.schema.latent_classes import (
    LatentClass,
    LatentClassFit,
    LatentClassModel,
    SlopeComparison,
)
from ogive_engine.schema.mixtures import Candidate
from ogive_engine.schema.results import Scoring

# Starts are tried on a sample with this many responses per item and class, if there are far more.
_SAMPLED_RESPONSES = 1_500
# Where that comes to more than this in all, fewer will do: a class that earns its place in BIC on
# so many items stands far out of the noise.
_AMPLE_SAMPLE, _LEAST_SAMPLED_RESPONSES = 250_000, 100
_MOST_SEPARATING = 10
_ITEM_NOTES = {
    "unbounded": "In some class these items have no finite estimate, and are shown at a bound: {}.",
    "shrunk": "These items have too few responses for each class, and were shrunk toward the "
    "others: {}.",
    "not_estimated": "These items have no estimate, and each one's `status` says why: {}.",
}


def fit_latent_classes(
    submitted: Responses,
    model: LatentClassModel,
    scoring: Scoring | None,
    full: bool,
    seed: int,
    progress: Progress,
) -> LatentClassFit:
    """Unless `full`, only the estimates and their likelihood."""
    is_rasch = model.type == "rasch-mixture"
    scoring = scoring or ("wle" if is_rasch else "eap")
    coding, within, design, remainder = set_up(submitted, model, progress)
    problem, responses = ClassProblem(within), coding.responses
    sample = _sample(problem, int(np.max(model.classes)))
    search = Search(problem, sample, model, "classes", seed, progress, remainder)
    outcome = search.choose(model.classes)

    parameters = outcome.parameters
    weights, memberships = np.exp(parameters[:, 0]), problem.memberships(parameters)
    shrunk = within.shrunk(len(weights))
    profiles = [
        Profile.of(within.items(row), responses.tally(own * problem.mass), shrunk, is_rasch)
        for row, own in zip(parameters[:, 1:], memberships, strict=True)
    ]
    errors = rival = persons = None
    if full:
        held = np.array([profile.held for profile in profiles])
        errors = class_errors(problem, parameters, memberships, held, progress)
        rival = _slope_comparison(responses, outcome.chosen, progress) if is_rasch else None
        persons = classified_persons(submitted, within, profiles, memberships, scoring, progress)
    classes = [
        LatentClass(
            weight=weights[at],
            se_weight=errors and errors.of_weights[at],
            n=memberships[at] @ problem.mass,
            items=profile.described(submitted, coding, errors and errors.of_items[at]),
        )
        for at, profile in enumerate(profiles)
    ]
    items = contrasts(submitted, coding, profiles, weights, modality=full)
    ranked = sorted((-item.separation, item.id) for item in items if item.separation)
    return LatentClassFit(
        **outcome.fields(memberships, problem.mass),
        model=model.model_copy(update={"design": design}),
        scoring=scoring,
        n_persons=submitted.n_persons,
        n_responses=len(submitted.scores),
        classes=classes,
        items=items,
        separating_items=[name for _, name in ranked[:_MOST_SEPARATING]],
        standard_errors=errors and errors.method,
        one_class_2pl=rival,
        warnings=[
            *_rival_warnings(rival, len(classes)),
            *outcome.warnings,
            *_item_warnings(classes),
        ],
        persons=persons,
    )


def _sample(problem: ClassProblem, size: int) -> ClassProblem:
    responses = problem.model.responses
    cells = size * responses.n_items
    wanted = min(_SAMPLED_RESPONSES * cells, max(_AMPLE_SAMPLE, _LEAST_SAMPLED_RESPONSES * cells))
    share = wanted / len(responses.scores)
    return problem.sample(ceil(share * responses.n_persons)) if share < 0.5 else problem


def _slope_comparison(
    responses: Responses, chosen: Candidate, progress: Progress
) -> SlopeComparison:
    """Both likelihoods are of the whole response patterns, on the same persons and items."""
    estimate = fit_one_2pl(responses, progress)[1].estimate
    fields = summary.fit_fields(estimate.log_likelihood, estimate.n_parameters, responses)
    return SlopeComparison(**fields, explains_as_well=fields["bic"] <= chosen.bic)


def _rival_warnings(rival: SlopeComparison | None, size: int) -> list[Notice]:
    if not (rival and rival.explains_as_well and size > 1):
        return []
    message = (
        f"One population with unequal slopes (`2pl`) explains the data at least as well as {size} "
        "Rasch classes do, so these may be no real kinds of respondent. Fit `2pl`, or look for "
        "classes with `2pl-mixture`."
    )
    return [Notice(code="slopes_explain_classes", message=message)]


def _item_warnings(classes: list[LatentClass]) -> list[Notice]:
    concerned: dict[str, list[str]] = {code: [] for code in _ITEM_NOTES}
    for same in zip(*(one.items for one in classes), strict=True):
        statuses = {item.status for item in same} - {"estimated", "excluded"}
        for code in {status if status in concerned else "not_estimated" for status in statuses}:
            concerned[code].append(same[0].id)
    return [
        Notice(code=code, message=_ITEM_NOTES[code].format(name_some(names)), items=names)
        for code, names in concerned.items()
        if names
    ]
