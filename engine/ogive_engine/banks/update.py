"""Adds a window's fresh responses to the items' posteriors."""

from dataclasses import dataclass, field, replace

import numpy as np

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.by_item import RECENT, ItemPosterior
from ogive_engine.banks.drift import DriftTests, find_drift, prior_for_fresh, with_fresh
from ogive_engine.banks.fresh_fit import fit_fresh
from ogive_engine.banks.linking import link_of, not_linked
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.targeting import first_look
from ogive_engine.banks.window import Window
from ogive_engine.progress import Progress
from ogive_engine.schema.banks import Link
from ogive_engine.schema.base import Notice

# A baseline with fewer responses is replaced whenever the item's responses have doubled.
MATURE = 1_000
# Predictions start from a running mean of the populations, in which the past has this many persons.
_EARLIER_PERSONS = 500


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
    warnings: list[Notice] = field(default_factory=list)

    @property
    def drifted(self) -> Mask:
        return (self.tests or DriftTests.none(len(self.added))).flagged


def updated(window: Window, through: int, progress: Progress) -> Update:
    """Tests for drift, then fits the responses up to the batch `through`."""
    window, targeting = first_look(window, progress)
    before, used = window.scale, window.n_fresh
    tests = find_drift(window, targeting.expected, progress)
    drifted = tests.flagged
    prior = prior_for_fresh(window, drifted)
    fit = fit_fresh(window, prior, targeting.expected, progress)
    changed = (used > 0) & ~window.pinned & ~fit.unbounded
    found = ItemPosterior(fit.values, fit.covariance, prior.n + used, np.full(len(used), through))
    # A pinned item's responses are spent too, on its recent likelihood.
    spent = np.where(window.pinned & (used > 0), through, before.current.through)
    # A young item's baseline stays until its recent responses have been tested against it.
    has_outgrown = (before.baseline.n < MATURE) & (found.n >= 2 * before.baseline.n) & tests.tested
    rebased = changed & (drifted | has_outgrown | ~before.known)
    is_whole = before.current.n - before.baseline.n <= RECENT  # nothing has faded yet
    began = np.where(is_whole, before.baseline.through, before.current.through)
    # Those who are here only for old answers, as to a corrected item, are no sample of newcomers.
    n_present = len(np.unique(window.log.person[window.log.batch > window.intake.last_batch]))
    share = n_present / (n_present + _EARLIER_PERSONS)
    mean, sd = (
        old + share * (new - old) for old, new in zip(before.newcomers, fit.population, strict=True)
    )
    scale = replace(
        before,
        current=replace(before.current, through=spent).replaced(changed, found),
        baseline=before.baseline.replaced(rebased, found),
        recent=before.recent.replaced(used > 0, with_fresh(fit)).without(rebased | ~before.known),
        marks=replace(
            before.marks,
            changed_after=np.where(changed & drifted, began, before.marks.changed_after),
        ),
        slope_prior=before.slope_prior.without(changed & drifted).about(
            targeting.expected.focus, ~before.known
        ),
        population=fit.population,
        debuts=targeting.after(fit).debuts(),
        newcomers=(mean, sd),
        n_since_refit=before.n_since_refit + int(used.sum()),
    )
    link_items = before.known & (used > 0) & ~drifted
    warnings = not_linked(fit, link_items)
    outcome = fit.log_likelihood, fit.n_parameters, fit.converged, fit.iterations
    return Update(
        scale, used * changed, *outcome, link_of(fit, tests, link_items), tests, warnings=warnings
    )
