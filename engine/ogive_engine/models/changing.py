"""Fits a model with an ability that changes, and decides under `auto` whether that is needed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.absentees import Absentees
from ogive_engine.data.coding import Coding, code_scores
from ogive_engine.data.design import detect_design
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import all_held, specify
from ogive_engine.learning.errors import changing_covariance
from ogive_engine.learning.fit import ChangingFit, fit_changing
from ogive_engine.learning.likelihood import Likelihood
from ogive_engine.learning.log import Log, code_attempts
from ogive_engine.learning.screen import is_one_sitting, is_plain_to_see, is_rigid, shows_change
from ogive_engine.models import identification
from ogive_engine.models.assembly import fit_with_population, groups_of
from ogive_engine.models.fitting import Fitted, fit_model, marginally_estimable, resolved
from ogive_engine.models.populations import by_group
from ogive_engine.models.scale import on_reported_scale
from ogive_engine.progress import Progress
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.solve.em import Effort
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# Change is allowed for if it moves the items' logits by this much (rms), or so lowers the log loss.
_MATERIAL_MOVE, _MATERIAL_LOSS = 0.05, 0.002
_DECISIVE_LOSS = 0.01  # against the same items, which a constant ability could refit


def fit_as_ability_needs(
    responses: Responses,
    model: ItemModel,
    request: CalibrationRequest,
    absentees: Absentees | Literal["auto"] | None,
    estimates_only: bool,
    progress: Progress,
) -> Fitted:
    obstacle = _obstacle(responses, model, request)
    if model.ability == "changing":
        if obstacle:
            raise InputError(
                "not_supported", f'`"ability": "changing"` cannot be combined with {obstacle}.'
            )
        changing = _fit(responses, model, *_followed(responses, model), progress)
        return changing if estimates_only else _with_errors(changing, progress)

    constant = partial(
        fit_model,
        responses,
        model,
        estimates_only=estimates_only,
        absentees=absentees,
        seed=request.seed,
        progress=progress,
    )
    has_order = responses.attempts is not None and responses.attempts.times is not None
    if model.ability == "constant" or obstacle or not has_order:
        return constant()
    chosen = _chosen(responses, model, constant, progress)
    is_done = estimates_only or not isinstance(chosen.solution, ChangingFit)
    return chosen if is_done else _with_errors(chosen, progress)


def _chosen(
    responses: Responses, model: ItemModel, constant: Callable[[], Fitted], progress: Progress
) -> Fitted:
    """Each of the two fits is spared where a cheap look shows that it would not be chosen."""
    try:
        coding, log = _followed(responses, model)
    except InputError:  # perhaps in a repeat, which a constant ability passes over
        return constant()
    is_clocked = len(log.run.seconds) > 0
    if is_clocked and is_one_sitting(log.order, log.n_learners):
        return constant()
    if is_rigid(log.order):
        plain = constant()
        # Over several sittings it is no exam, and learners may well have gained.
        doubt = _rigid_order("The standard errors take ability for constant.")
        return replace(plain, notices=[*plain.notices, doubt]) if is_clocked else plain
    rough = specify(model, coding.responses.item_ids, coding.n_categories, log.totals).start
    changing = None
    if is_plain_to_see(log, rough):
        changing = _fit(responses, model, coding, log, progress)
        if _gain(changing, log, *_solution(changing).held_still) > _DECISIVE_LOSS:
            return changing

    plain = constant()
    items, groups, first = plain.estimate.items, plain.estimate.ability, plain.coding
    if not len(groups.values):  # after CML
        held = plain.model.model_copy(update={"priors": "none"})
        groups = fit_with_population(plain.partition, all_held(items), held).estimate.ability
    assert isinstance(groups, Groups)
    is_same = np.array_equal(first.fitted, coding.fitted) and np.array_equal(
        first.scores, coding.scores
    )
    as_coded = log if is_same else Log.of(responses, first)
    if not shows_change(as_coded, items, groups):
        return plain
    changing = changing or _fit(responses, model, coding, log, progress)
    if _solution(changing).is_still:  # it then differs only as one approximation from another
        return plain
    matters = _gain(changing, as_coded, items, groups) > _MATERIAL_LOSS
    return changing if matters or _moved(plain, changing) > _MATERIAL_MOVE else plain


def _obstacle(responses: Responses, model: ItemModel, request: CalibrationRequest) -> str | None:
    """What holds ability constant."""
    faults = {
        **{
            f"`{option}`. Leave one of them out": getattr(model, option)
            for option in ("regression", "dimensions", "testlets")
        },
        "raters. Leave out the `rater` column, or `ability`": responses.ratings,
        f"the method {model.method!r}. Leave `method` out": model.method not in (None, "mml"),
        "a population for each booklet. Leave `populations` out": model.populations == "booklets",
        f"the scoring {request.scoring!r}. Leave `scoring` out": request.scoring
        not in (None, "eap"),
        "`repeats`, since every attempt counts. Leave `repeats` out": (
            responses.attempts and responses.attempts.repeats_named
        ),
    }
    return next((fault for fault, found in faults.items() if found), None)


def _followed(responses: Responses, model: ItemModel) -> tuple[Coding, Log]:
    coding = marginally_estimable(code_scores(responses, model), model)
    coding = code_attempts(responses, model, coding)
    return coding, Log.of(responses, coding)


def _fit(
    responses: Responses, model: ItemModel, coding: Coding, log: Log, progress: Progress
) -> Fitted:
    progress("checking the design", 0.0)
    design = detect_design(coding.responses)
    model = resolved(model.model_copy(update={"ability": "changing"}), design, responses)
    first, totals = coding.responses, log.totals
    specification = specify(model, first.item_ids, coding.n_categories, totals)
    partition = by_group(first, model)
    identification.require_linked_populations(partition, specification)
    thin = (first.answered < LEAST_UNSHRUNK) | ((totals > 0).sum(axis=1) < 2)
    solution = fit_changing(
        log,
        model,
        specification,
        groups_of(partition, specification),
        thin & (model.priors == "auto"),
        Effort(model.max_iterations, progress=progress),
    )
    if model.populations != "one":
        model = model.model_copy(update={"reference_group": partition.labels[0]})
    notices = [
        *identification.unlinked_notices(first, specification),
        *identification.group_notices(partition),
        *identification.link_notices(partition, design, model),
        *([_rigid_order("The standard errors allow for that.")] if is_rigid(log.order) else []),
    ]
    estimate = on_reported_scale(solution.estimate(), model, specification, partition)
    return Fitted(model, responses, coding, design, partition, estimate, solution, notices)


def _with_errors(fitted: Fitted, progress: Progress) -> Fitted:
    progress("standard errors", 0.0)
    solution, responses, unit = _solution(fitted), fitted.submitted, None
    if responses.cluster is not None:
        unit = responses.cluster[solution.log.person]
    elif responses.weight is not None:
        unit = np.arange(solution.log.n_learners)
    solution = replace(solution, covariance=changing_covariance(solution, unit))
    specification = solution.summit.climbed.specification
    estimate = on_reported_scale(solution.estimate(), fitted.model, specification, fitted.partition)
    return replace(fitted, estimate=estimate, solution=solution)


def _rigid_order(of_errors: str) -> Notice:
    message = (
        "Nearly all learners met the items in one order, so growth cannot be told from difficulty: "
        "later items may be harder than they seem, and learners may have gained more. "
        f"{of_errors} To settle it, vary the order, or anchor early and late items."
    )
    return Notice(code="rigid_order", message=message)


def _solution(changing: Fitted) -> ChangingFit:
    assert isinstance(changing.solution, ChangingFit)
    return changing.solution


def _gain(changing: Fitted, log: Log, items: Items, groups: Groups) -> float:
    """In log loss, against a constant ability on these items; less what chance would give."""
    fit, nothing = _solution(changing), np.zeros(len(items), np.bool_)
    still = Likelihood(log, items.layout, frozenset(), groups.group[log.person], nothing)
    found = still.evaluate(items.values, groups.values, np.zeros((len(items), 3)))
    fitted = changing.estimate.log_likelihood - fit.gain_by_chance
    return fitted / fit.log.n_answers - found.log_likelihood / log.n_answers


def _moved(plain: Fitted, changing: Fitted) -> float:
    """The rms change of the items' mean logits, over the learners at their start."""
    _, *places = np.intersect1d(plain.coding.fitted, changing.coding.fitted, return_indices=True)
    mean, sd = (own[0] for own in changing.estimate.populations)

    def logits(fitted: Fitted, chosen: Ints) -> Floats:
        items = fitted.estimate.items.take(chosen)
        middle = items.intercepts.sum(axis=1) / (items.n_categories - 1)
        return np.stack([middle + items.slopes * mean, items.slopes * sd])

    change = logits(plain, places[0]) - logits(changing, places[1])
    weights = changing.responses.answered[places[1]]
    return float(np.sqrt(np.average((change**2).sum(axis=0), weights=weights)))
