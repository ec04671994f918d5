"""Decides whether a version may be published with nobody looking."""

from ogive_engine.errors import name_some
from ogive_engine.schema.banks import BankItem, Gate, Link
from ogive_engine.schema.base import Notice


def reasons_to_hold(
    gate: Gate, converged: bool, link: Link | None, items: list[BankItem], prior_sd: float
) -> list[Notice]:
    reasons = []
    if not converged:
        message = "The fit did not converge. Raise the model's `max_iterations`."
        reasons.append(Notice(code="not_converged", message=message))
    if link is None:
        return reasons
    if weakness := _weakness(gate, link, sum(item.drift is not None for item in items), prior_sd):
        message = f"{weakness} The link grows stronger with more responses to known items."
        reasons.append(Notice(code="weak_link", message=message))
    # A pinned item stays flagged for good, and would hold every later version.
    drifted = [item.id for item in items if item.change == "replaced"]
    if len(drifted) > gate.max_drifted * link.n_tested:
        message = (
            f"{len(drifted):,} of {link.n_tested:,} tested items drifted, more than "
            f"{gate.max_drifted:.0%}: {name_some(drifted)}. Check what changed before publishing."
        )
        reasons.append(Notice(code="much_drift", message=message, items=drifted))
    return reasons


def reasons_to_wait(gate: Gate, n_persons: int) -> list[Notice]:
    """For a first version, whose errors no later one can mend."""
    message = (
        f"The first version sets the scale and the scoring prior for good, and this one rests on "
        f"{n_persons:,} persons where the gate asks for {gate.min_persons:,}. Recalibrate when "
        "more have answered, or publish it as it is."
    )
    return [Notice(code="few_persons", message=message)] if n_persons < gate.min_persons else []


def _weakness(gate: Gate, link: Link, n_known: int, prior_sd: float) -> str | None:
    needed = max(min(gate.min_link_items, n_known - link.n_drifted), 1)
    if link.n_items < needed or link.se_intercept is None:
        return f"Only {link.n_items} common items carry the scale, and the gate asks for {needed}."
    error = max(link.se_intercept / prior_sd, (link.se_slope or 0) / link.slope)
    if error > gate.max_link_error:
        return f"The link's error is {error:.3f}, and the gate allows {gate.max_link_error:g}."
    return None
