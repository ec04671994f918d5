"""Decides when a night is followed by a fit of all the window's histories."""

import numpy as np

from ogive_engine.banks.by_item import slope_and_level
from ogive_engine.banks.following import Follower
from ogive_engine.banks.log import ticks
from ogive_engine.banks.window import Window
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# With a refit at each such growth of the log, all of them together cost five times the last.
_GROWTH = 1.25
# The share of the responses behind the parameters that must be at hand. A window lets go of them,
# and those behind given parameters were never there.
_AT_HAND = 0.9
# Where fewer answers than this are to thin items, adding fresh responses is as good as a refit.
_MATERIALLY_THIN = 0.02
# The correlation of ability and difficulty over answers: 0.2 in practice logs, 0.9 if adaptive.
_STEERED = 0.5


def is_due(window: Window) -> bool:
    if not may_be_due(window, len(window.intake.log.item)):
        return False
    return is_switched(window) or _has_turned_over(window) or not lacks_responses(window)


def may_be_due(window: Window, n_responses: int) -> bool:
    """As far as the night's own persons tell, in a log of at most so many responses."""
    scale = window.scale
    if is_switched(window) or _has_turned_over(window):
        return True
    if n_responses < max(_GROWTH * scale.n_refitted, _AT_HAND * scale.current.n.sum()):
        return False
    n = scale.current.n + window.n_fresh
    is_thin = (
        window.model.priors == "auto" and n[n < LEAST_UNSHRUNK].sum() > _MATERIALLY_THIN * n.sum()
    )
    return bool(is_thin) or _may_change(window)


def _may_change(window: Window) -> bool:
    """Whether ability is known to change, or a whole fit might find that it does."""
    return bool(window.scale.learning or (window.model.ability == "auto" and window.log.has_order))


def _has_turned_over(window: Window) -> bool:
    """A window's log does not grow, and yet the dynamics of learning must follow its learners."""
    scale, is_bounded = window.scale, window.intake.begins != ticks(None)
    n_added = scale.n_since_refit + window.n_fresh.sum()
    return is_bounded and n_added >= (_GROWTH - 1) * scale.n_refitted and _may_change(window)


def lacks_responses(window: Window) -> bool:
    """Whether many of those behind the parameters are no longer at hand."""
    log, current = window.intake.log, window.scale.current
    used = np.minimum(log.per_item(log.batch <= current.through[log.item]), current.n)
    return bool(used.sum() < _AT_HAND * current.n.sum())


def is_steered(window: Window) -> bool:
    """Whether learners were given the items that the published parameters put near them.

    A whole fit draws a thin item toward those who were given it. If they were given it for its own
    estimate, as by `next-items`, its answers would count twice.
    """
    scale, chosen = window.scale, window.fresh & window.scale.known[window.log.item]
    if chosen.sum() < 2:
        return False
    ability = np.concatenate([part.steps["mean"] for part in Follower.of(window, scale).parts()])
    ease = slope_and_level(scale.current, scale.has_step)[0] @ [scale.newcomers[0], 1]
    (of_ability, both), (_, of_ease) = np.cov(ability[chosen], ease[window.log.item[chosen]])
    return bool(-both > _STEERED * np.sqrt(of_ability * of_ease))


def is_switched(window: Window) -> bool:
    """Whether the owner asks for another kind of ability than the scale has."""
    wanted = window.model.ability
    return wanted != "auto" and (wanted == "changing") != bool(window.scale.learning)
