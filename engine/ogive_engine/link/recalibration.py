"""From a bank's log and its published scale to the next version. docs/banks.md has the method."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from ogive_engine import summary
from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks import description
from ogive_engine.banks.concurrent import WindowFit, fit_fresh, fit_persons
from ogive_engine.banks.drift import Comparison, DriftTests, beliefs_after, find_drift, with_fresh
from ogive_engine.banks.first_version import first_scale
from ogive_engine.banks.gate import reasons_to_hold, reasons_to_wait
from ogive_engine.banks.history import history_rows
from ogive_engine.banks.log import Log
from ogive_engine.banks.scale import Knowledge, Scale
from ogive_engine.banks.scoring import BankScorer
from ogive_engine.banks.window import Window, open_window
from ogive_engine.compiled import quiet_blas
from ogive_engine.errors import name_some
from ogive_engine.progress import Progress, silent
from ogive_engine.schema.banks import (
    AbilityPrior,
    BankModel,
    Gate,
    ItemRule,
    Link,
    Recalibration,
)
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import Population, Scoring
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# A baseline with fewer responses is replaced whenever the item's responses have doubled.
MATURE = 1_000
_MODEL: TypeAdapter[ItemModel] = TypeAdapter(BankModel)


@dataclass(frozen=True, eq=False)
class _Update:
    scale: Scale
    added: Ints  # the responses that each item took in
    converged: bool = True
    iterations: int = 0
    link: Link | None = None
    held: list[Notice] = field(default_factory=list)


def recalibrate(
    log: Log,
    model: ItemModel | Mapping[str, Any],
    published: Scale | None = None,
    *,
    since: datetime | None = None,
    rules: Mapping[str, ItemRule] | None = None,
    gate: Gate | None = None,
    scoring: Scoring = "eap",
    version: int = 1,
    progress: Progress = silent,
) -> tuple[Recalibration, Scale]:
    """The result, and the scale to pass as `published` once this version is.

    `log` needs the whole history of each person who has answered from `since` on.
    """
    model, rules, gate = _MODEL.validate_python(model), rules or {}, gate or Gate()
    with quiet_blas():
        progress("choosing responses", 0.0)
        window = open_window(log, model, published or Scale.empty(), since, rules)
        tests = find_drift(window, progress)
        through = int(log.batch.max())
        if published is None:
            first, estimate = first_scale(window, through, progress)
            held = reasons_to_wait(gate, int(np.count_nonzero(np.bincount(window.log.person))))
            update = _Update(
                first, first.current.n, estimate.converged, estimate.iterations, held=held
            )
        elif window.fresh.any():
            update = _next_version(window, tests, through, progress)
        else:
            update = _Update(window.scale, window.n_fresh)
        persons = fit_persons(window.on(update.scale), progress)
        scale = replace(update.scale, population=persons.population)
        progress("scoring", 0.0)
        items = description.described_items(window, scale, update.added, tests, rules)
        prior = AbilityPrior(mean=scale.prior[0], sd=scale.prior[1])
        scores = BankScorer(model, items, prior).score_log(window.log, scoring).persons

    converged = update.converged and persons.solution.estimate.converged
    held = reasons_to_hold(gate, converged, update.link, items, prior.sd) + update.held
    result = Recalibration(
        **_fit_fields(persons, update),
        version=version,
        published=not held,
        held=held,
        link=update.link,
        since=since,
        model=model,
        prior=prior,
        scoring=scoring,
        converged=converged,
        items=items,
        persons=scores.filter(scores["n"] > 0),
        warnings=window.notices + description.warnings_about(items),
        history=history_rows(version, items),
    )
    return result, scale


def _next_version(window: Window, tests: DriftTests, through: int, progress: Progress) -> _Update:
    """Adds the fresh responses to what was known."""
    before, drifted, used = window.scale, tests.flagged, window.n_fresh
    beliefs = beliefs_after(window, drifted)
    fit = fit_fresh(window, beliefs, progress)
    estimate = fit.solution.estimate
    changed = (used > 0) & ~window.pinned & (fit.by_item(estimate.unbounded) == 0)
    found = Knowledge(fit.values, fit.covariance, beliefs.n + used, np.full(len(used), through))
    # A pinned item's responses are spent too, on its trail.
    kept = replace(before.current, through=np.where(window.pinned, through, before.current.through))
    has_outgrown = (before.baseline.n < MATURE) & (found.n >= 2 * before.baseline.n)
    rebased = changed & (drifted | has_outgrown)
    scale = replace(
        before,
        current=kept.replaced(changed, found),
        baseline=before.baseline.replaced(rebased, found),
        trail=before.trail.replaced(changed | window.pinned, with_fresh(fit)).without(rebased),
    )
    carriers = before.known & (used > 0) & ~drifted
    adrift = fit.cut_off(carriers) & (used >= LEAST_UNSHRUNK) & carriers.any()
    link, held = _link(fit, tests, carriers), _not_linked(window.log, adrift)
    return _Update(scale, used * changed, estimate.converged, estimate.iterations, link, held)


def _link(fit: WindowFit, tests: DriftTests, carriers: Mask) -> Link:
    current = fit.window.scale.current
    information = Comparison.of(fit, current, fit.likelihood(current.values)).link_information(
        carriers
    )
    (mean, sd), has_unit = fit.population, len(information) > 1
    errors = None
    if np.linalg.eigvalsh(information)[0] > 1e-9:
        errors = np.sqrt(np.diag(np.linalg.inv(information)))
    return Link(
        n_items=int(carriers.sum()),
        n_tested=int(tests.tested.sum()),
        n_drifted=int(tests.flagged.sum()),
        slope=sd if has_unit else 1.0,
        intercept=mean,
        se_slope=errors[1] * sd if errors is not None and has_unit else None,
        se_intercept=None if errors is None else errors[0],
    )


def _not_linked(log: Log, adrift: Mask) -> list[Notice]:
    names = [log.item_ids[at] for at in np.flatnonzero(adrift)]
    message = (
        f"Nobody who answered these items has lately answered a known one: {name_some(names)}. "
        "They are on the scale only if their takers are as able as the others."
    )
    return [Notice(code="not_linked", message=message, items=names)] if names else []


def _fit_fields(persons: WindowFit, update: _Update) -> dict[str, Any]:
    window, solution = persons.window, persons.solution
    responses, (mean, sd) = solution.integration.responses, persons.population
    n_free = int(window.directions[update.added > 0].any(axis=1).sum())
    n_parameters = n_free + solution.estimate.n_parameters
    return summary.fit_fields(solution.estimate.log_likelihood, n_parameters, responses) | {
        "iterations": update.iterations,
        "n_responses": int(window.inside.sum()),
        "standard_errors": "blockwise",
        "populations": [Population(group=None, n=responses.n_persons, mean=mean, sd=sd)],
    }
