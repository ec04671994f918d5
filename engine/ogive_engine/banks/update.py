"""Adds a window's fresh responses to what was known."""

from dataclasses import dataclass, field, replace

import numpy as np

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.drift import Comparison, DriftTests, beliefs_after, find_drift, with_fresh
from ogive_engine.banks.fresh_fit import WindowFit, fit_fresh
from ogive_engine.banks.scale import RECENT, Knowledge, Scale
from ogive_engine.banks.window import Window
from ogive_engine.errors import name_some
from ogive_engine.progress import Progress
from ogive_engine.schema.banks import Link
from ogive_engine.schema.base import Notice
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# A baseline with fewer responses is replaced whenever the item's responses have doubled.
MATURE = 1_000
# Predictions start from a running mean of the populations, in which the past has this many persons.
_EARLIER_PERSONS = 500
# In SDs from the mean ability. Only a slope near 0 puts a difficulty farther out.
_FARTHEST = 8.0


@dataclass(frozen=True, eq=False)
class Update:
    scale: Scale
    added: Ints  # the responses that each item took in
    log_likelihood: float
    n_parameters: float  # in effect
    converged: bool = True
    iterations: int = 0
    link: Link | None = None
    tests: DriftTests | None = None
    refitted: Mask | None = None  # the items that a whole fit gave new values
    doubts: list[Notice] = field(default_factory=list)

    @property
    def drifted(self) -> Mask:
        return (self.tests or DriftTests.none(len(self.added))).flagged


def updated(window: Window, through: int, progress: Progress) -> Update:
    before, used, tests = window.scale, window.n_fresh, find_drift(window, progress)
    drifted = tests.flagged
    beliefs = beliefs_after(window, drifted)
    fit = fit_fresh(window, beliefs, progress)
    changed = (used > 0) & ~window.pinned & ~fit.unbounded
    found = Knowledge(fit.values, fit.covariance, beliefs.n + used, np.full(len(used), through))
    # A pinned item's responses are spent too, on its trail.
    spent = np.where(window.pinned & (used > 0), through, before.current.through)
    # A young item's baseline stays until the trail has been tested against it.
    has_outgrown = (before.baseline.n < MATURE) & (found.n >= 2 * before.baseline.n) & tests.tested
    rebased = changed & (drifted | has_outgrown | ~before.known)
    is_whole = before.current.n - before.baseline.n <= RECENT  # the trail since the baseline
    began = np.where(is_whole, before.baseline.through, before.current.through)
    n_persons = np.count_nonzero(np.diff(window.log.person)) + 1
    share = n_persons / (n_persons + _EARLIER_PERSONS)
    mean, sd = (
        old + share * (new - old) for old, new in zip(before.newcomers, fit.population, strict=True)
    )
    scale = replace(
        before,
        current=replace(before.current, through=spent).replaced(changed, found),
        baseline=before.baseline.replaced(rebased, found),
        trail=before.trail.replaced(used > 0, with_fresh(fit)).without(rebased | ~before.known),
        marks=replace(
            before.marks,
            changed_after=np.where(changed & drifted, began, before.marks.changed_after),
        ),
        tilt=before.tilt.without(changed & drifted),
        population=fit.population,
        newcomers=(mean, sd),
        n_since_refit=before.n_since_refit + int(used.sum()),
    )
    carriers = before.known & (used > 0) & ~drifted
    adrift = (used >= LEAST_UNSHRUNK) & ~carriers & carriers.any()
    doubts = _not_linked(window, adrift & fit.cut_off(carriers)) if adrift.any() else []
    outcome = fit.log_likelihood, fit.n_parameters, fit.converged, fit.iterations
    return Update(
        scale, used * changed, *outcome, _link(fit, tests, carriers), tests, doubts=doubts
    )


def within_reach(window: Window, scale: Scale, chosen: Mask) -> Scale:
    """Steepens a curve so flat that its difficulty would be absurd. The chances at the mean
    ability stay as they are."""
    items, (mean, sd) = window.items.at(scale.current.values), scale.newcomers
    logits = (items.intercepts + mean * items.slopes[:, None]) * items.has_step
    least = np.minimum(np.abs(logits).max(axis=1) / _FARTHEST, 0.5) / sd
    flat = chosen & window.directions[:, 0].any(axis=1) & (np.abs(items.slopes) < least)
    values = items.values.copy()
    values[flat, 0] = np.copysign(least, items.slopes)[flat]
    values[flat, items.steps] = ((logits - mean * values[:, :1]) * items.has_step)[flat]
    return replace(scale, current=replace(scale.current, values=values))


def _link(fit: WindowFit, tests: DriftTests, carriers: Mask) -> Link:
    current = fit.window.scale.current
    comparison = Comparison.of(fit, current, fit.likelihood(current.values))
    information = comparison.link_information(carriers)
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


def _not_linked(window: Window, adrift: Mask) -> list[Notice]:
    names = [window.scale.item_ids[at] for at in np.flatnonzero(adrift)]
    message = (
        f"Nobody who answered these items has lately answered a known one: {name_some(names)}. "
        "They are on the scale only if their takers are as able as the others."
    )
    return [Notice(code="not_linked", message=message, items=names)] if names else []
