"""Decides whether a version may be published with nobody looking."""

import numpy as np

from ogive_engine.banks.following import Follower
from ogive_engine.banks.update import Update
from ogive_engine.banks.window import Window
from ogive_engine.errors import name_some
from ogive_engine.schema.banks import Gate, Link, Trial
from ogive_engine.schema.base import Notice

# The published version is the safer one if its log loss is lower by both of these.
_STANDARD_ERRORS, _LEAST_LOSS = 2.0, 0.002
_NOT_CONVERGED = Notice(
    code="not_converged", message="The fit did not converge. Raise the model's `max_iterations`."
)


def trial_of(published: Follower, candidate: Follower, n_parameters: float) -> Trial:
    """The candidate has seen the fresh answers, and pays for that as in Akaike's criterion."""
    n, old, new = (
        int(published.window.n_fresh.sum()),
        published.fresh_losses(),
        candidate.fresh_losses(),
    )
    # Learners are independent, and the optimism varies as half a χ² does.
    variance = len(old) * np.var(new - old) + n_parameters / 2
    return Trial(
        n=n,
        published=old.sum() / n,
        candidate=(new.sum() + n_parameters) / n,
        se=np.sqrt(variance) / n,
    )


def reasons_to_hold(gate: Gate, trial: Trial | None, warnings: list[Notice]) -> list[Notice]:
    if not trial or trial.candidate - trial.published <= max(
        _STANDARD_ERRORS * trial.se, _LEAST_LOSS
    ):
        return warnings if gate.strict else []
    message = (
        f"The published version predicts the {trial.n:,} fresh answers better: its log loss is "
        f"{trial.published:.3f}, and this one's {trial.candidate:.3f}."
    )
    return [Notice(code="predicts_worse", message=message), *warnings]


def warnings_about(gate: Gate, window: Window, update: Update) -> list[Notice]:
    link, scale, warnings = update.link, window.scale, [_NOT_CONVERGED] * (not update.converged)
    assert link is not None
    n_known = int(np.count_nonzero(scale.known & ~window.retired))
    if weakness := _weakness(gate, link, n_known, scale.prior[1]):
        message = f"{weakness} The link grows stronger with more responses to known items."
        warnings.append(Notice(code="weak_link", message=message))
    # A pinned item stays flagged for good, and would cast doubt on every later version.
    drifted = [scale.item_ids[at] for at in np.flatnonzero(update.drifted & ~window.pinned)]
    if len(drifted) > max(gate.max_drifted * link.n_tested, gate.max_drifted > 0):
        message = (
            f"{len(drifted):,} of {link.n_tested:,} tested items drifted, more than "
            f"{gate.max_drifted:.0%}: {name_some(drifted)}. Check what changed."
        )
        warnings.append(Notice(code="much_drift", message=message, items=drifted))
    return warnings + update.warnings


def reasons_to_wait(gate: Gate, converged: bool, n_persons: int) -> list[Notice]:
    """For a first version, whose errors no later one can mend."""
    message = (
        f"The first version sets the scale and the scoring prior for good, and this one rests on "
        f"{n_persons:,} persons where the gate asks for {gate.min_persons:,}. Recalibrate when "
        "more have answered, or publish it as it is."
    )
    few = [Notice(code="few_persons", message=message)] * (n_persons < gate.min_persons)
    return [_NOT_CONVERGED] * (not converged) + few


def set_aside(reasons: list[Notice]) -> Notice:
    codes = ", ".join(f"`{reason.code}`" for reason in reasons)
    message = (
        f"The gate would have held the new estimates ({codes}), so this version only retires "
        "items. The next recalibration takes the fresh responses up again."
    )
    return Notice(code="only_retired", message=message)


def _weakness(gate: Gate, link: Link, n_known: int, prior_sd: float) -> str | None:
    needed = max(min(gate.min_link_items, n_known - link.n_drifted), 1)
    if link.n_items < needed or link.se_intercept is None:
        return f"The scale rests on {link.n_items} of the {needed} items that a sound link needs."
    error = max(link.se_intercept / prior_sd, (link.se_slope or 0) / link.slope)
    if error > gate.max_link_error:
        return f"The link's error is {error:.3f}; a sound one's is under {gate.max_link_error:g}."
    return None
