"""Lets a night do without the histories of the persons who have answered nothing new."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from ogive_engine.banks import refit_rule
from ogive_engine.banks.intake import Intake
from ogive_engine.banks.log import Log, ticks
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.window import Window, nights_log, open_window
from ogive_engine.errors import InputError


class Whole(NamedTuple):
    """The log of which an excerpt was read: the persons with answers after `settled_batch`."""

    n_responses: int
    read: Callable[[], Log]


def settled_batch(published: Scale | None, since: datetime | None) -> int:
    """The batch up to which no answer in the window is fresh."""
    if published is None or ticks(since) < published.settled_from:
        return 0
    return min(published.settled, int(published.current.through.max(initial=0)))


def settled(scale: Scale, intake: Intake, through: int) -> Scale:
    """The next version's scale, with a note of which answers it has left unused."""
    unused = intake.unused(scale).batch
    # The answers to an item that has lost its parameters need not be in an excerpt.
    has_lost = (intake.scale.known & ~scale.known).any()
    batch = 0 if has_lost else int(unused.min(initial=through + 1)) - 1
    return replace(scale, settled=batch, settled_from=intake.begins)


def night_of(
    take_in: Callable[[Log], Intake], excerpt: Log, published: Scale, whole: Whole
) -> Window | None:
    """The window that the whole log would give, or None if it takes the whole log to tell."""
    try:
        intake = take_in(excerpt)
        if _rules_changed(published, intake.scale) or nights_log(intake, intake.scale) is None:
            return None
        window = open_window(intake, intake.scale)
    except InputError:  # nothing in the excerpt counts
        return None
    is_enough = window.fresh.any() and not refit_rule.may_be_due(window, whole.n_responses)
    return window if is_enough else None


def _rules_changed(published: Scale, ruled: Scale) -> bool:
    """So that older answers may have become fresh."""
    old = published.including(ruled.item_ids)
    is_changed = (old.edited != ruled.edited) | (old.marks.corrected != ruled.marks.corrected)
    return bool((is_changed | old.marks.retired & ~ruled.marks.retired).any())
