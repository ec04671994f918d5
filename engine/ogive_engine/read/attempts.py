"""Puts a file's attempts in order, as far as its column of times can be trusted."""

from dataclasses import replace

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask
from ogive_engine.read.assemble import TIME, GivenAnswers
from ogive_engine.read.codebook import Codes, at
from ogive_engine.read.columns import Plan
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.repeats import NO_TIME
from ogive_engine.read.scan import Scan
from ogive_engine.read.table import Table
from ogive_engine.read.times import UNREADABLE


def order_attempts(
    attempts: GivenAnswers,
    rows: Codes | None,
    scan: Scan,
    plan: Plan,
    table: Table,
    options: ReadOptions,
) -> None:
    """Gives the attempts their `order`, and their cells a `time`.

    Times that are unreadable or ambiguous are refused if the user named their column, or if they
    would decide which answer counts. Otherwise their column is left out.
    """

    def repeats_by(order: Ints | None) -> Mask:
        return replace(attempts, order=order).repeats(options.repeats)

    if scan.attempts:
        attempts.order = at(scan.attempts[0], rows)
    if not scan.times:
        return
    readings = [at(ticks, rows) for ticks in scan.times]
    sound = [ticks for ticks in readings if UNREADABLE not in ticks]
    if sound and not scan.attempts:
        attempts.order = sound[0]
    if sound and np.array_equal(sound[0], sound[-1]):
        time = pl.Series(sound[0]).set(pl.Series(sound[0] == NO_TIME), None).cast(TIME)
        attempts.cells = attempts.cells.with_columns(time=time)
        return

    differs = repeats_by(sound[0]) != repeats_by(sound[1]) if sound else repeats_by(None)
    if (differs.any() and not scan.attempts) or options.time is not None:
        fittest = min(readings, key=lambda ticks: np.count_nonzero(ticks == UNREADABLE))
        cell = (sound[0] != sound[1] if sound else fittest == UNREADABLE).argmax()
        place = table.place(plan.roles["time"], cell if rows is None else rows[cell])
        raise _ambiguous(place) if sound else _unreadable(place)
    why = "day and month could be either way round: set `dates`" if sound else "unreadable times"
    plan.left_out[plan.roles.pop("time")] = why


def _ambiguous(place: str) -> ReadError:
    return ReadError(
        "ambiguous_dates",
        f"The date at {place} may have the day or the month first, and no other date tells. "
        "Set `dates` to day-first or month-first.",
    )


def _unreadable(place: str) -> ReadError:
    return ReadError(
        "unreadable_time",
        f"The time at {place} cannot be read. Write it like 2024-01-31 14:05:00, or `ignore` the "
        "column to take repeated answers in the order of the rows.",
    )
