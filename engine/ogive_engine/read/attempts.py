"""Puts a file's attempts in order, as far as its column of times can be trusted."""

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask
from ogive_engine.errors import InputError
from ogive_engine.read.assemble import TIME
from ogive_engine.read.layouts import Answers, at
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.plan import Plan
from ogive_engine.read.repeats import NO_TIME, find_repeats
from ogive_engine.read.scan import Scan
from ogive_engine.read.table import Table
from ogive_engine.read.times import UNREADABLE


def order_attempts(
    person: Ints, answers: Answers, scan: Scan, plan: Plan, table: Table, options: ReadOptions
) -> tuple[Mask, pl.Series | None]:
    """Which responses are repeats, and each one's time.

    Times that are unreadable or ambiguous are refused if the user named their column, or if they
    would decide which answer counts. Otherwise their column is left out.
    """

    def repeats_by(order: Ints | None) -> Mask:
        if len(answers.person.texts) == np.count_nonzero(answers.kept):  # a row per person
            return np.zeros(len(person), dtype=np.bool_)
        order = at(scan.attempts[0], answers.row) if scan.attempts else order
        return find_repeats(person, answers.item, order, options.repeats)

    if not scan.times:
        return repeats_by(None), None
    readings = [at(ticks, answers.row) for ticks in scan.times]
    sound = [ticks for ticks in readings if UNREADABLE not in ticks]
    repeat = repeats_by(sound[0] if sound else None)
    if sound and np.array_equal(sound[0], sound[-1]):
        if not scan.times_are_dates:
            return repeat, None
        return repeat, pl.Series(sound[0]).set(pl.Series(sound[0] == NO_TIME), None).cast(TIME)

    decides = (
        (repeat != repeats_by(sound[1])).any() if sound else repeat.any() and not scan.attempts
    )
    if decides or options.time is not None:
        fittest = min(readings, key=lambda ticks: np.count_nonzero(ticks == UNREADABLE))
        cell = (sound[0] != sound[1] if sound else fittest == UNREADABLE).argmax()
        place = table.place(plan.roles["time"], cell if answers.row is None else answers.row[cell])
        raise _ambiguous(place) if sound else _unreadable(place)
    why = "day and month could be either way round: set `dates`" if sound else "unreadable times"
    plan.left_out[plan.roles.pop("time")] = why
    return repeat, None


def _ambiguous(place: str) -> InputError:
    return InputError(
        "ambiguous_dates",
        f"The date at {place} may have the day or the month first, and no other date tells. "
        "Set `dates` to day-first or month-first.",
    )


def _unreadable(place: str) -> InputError:
    return InputError(
        "unreadable_time",
        f"The time at {place} cannot be read. Write it like 2024-01-31 14:05:00, or `ignore` the "
        "column to take repeated answers in the order of the rows.",
    )
