"""The section on how learners' abilities changed, over all and skill by skill."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, PercentFormatter

from ogive_engine.report.blocks import Z_95, Column, Gallery, Picture, Section, Table, section
from ogive_engine.report.figures import canvas
from ogive_engine.schema.learning import AttemptPoint, GrowthPoint, Skill
from ogive_engine.schema.results import Calibration

MOST_CURVES, MOST_ROWS = 12, 2_000
_SKILL_COLUMNS = [
    Column("Skill", "name", ""),
    Column("Items", "n_items", ","),
    Column("Share", "share", ".1%", "Of all answers, and the skill's weight in an ability."),
    Column("Spread", "sd", meaning="How far learners stand from their general level in it (SD)."),
    Column("Gain", "gain", "+.2f", "From ten answers in a row, beyond general growth."),
]


def of_learners(result: Calibration) -> Section | None:
    if not (learning := result.learning):
        return None
    skills = sorted(learning.skills, key=attrgetter("share"), reverse=True)
    drawn = [skill for skill in skills if len(skill.curve or ()) > 1][:MOST_CURVES]
    overall = [_growth(result.growth or []), _all_answers(learning.curve or [])]
    words = (
        f"Learning curves of the most practised skills, {len(drawn)} of {len(skills):,}, by a "
        "learner's attempt in the skill. Dots are mean scores, and the line is what was predicted."
    )
    return section(
        "Learning",
        "Items are described as at a first attempt, on the scale of the learners at their start.",
        Gallery([picture for picture in overall if picture], is_small=False),
        words if drawn else None,
        Gallery([_of_skill(skill) for skill in drawn]),
        Table.of(skills[:MOST_ROWS], _SKILL_COLUMNS, "Skills"),
    )


def _growth(points: Sequence[GrowthPoint]) -> Picture | None:
    if len(points) < 2:
        return None
    answers, gain, se = np.array([(own.answers, own.gain, own.se or 0.0) for own in points]).T
    axes = canvas.new_axes(canvas.HALF, 3.0, top=0.15)
    axes.axhline(0, color=canvas.GREY, linewidth=0.7)
    axes.fill_between(answers, gain - Z_95 * se, gain + Z_95 * se, color=canvas.PALE, zorder=0)
    axes.plot(answers, gain, color=canvas.BLUE, linewidth=1.8)
    axes.set(xlabel="Answers so far", ylabel="Gain in ability")
    _count_along(axes, points[-1].answers)
    return canvas.picture(
        axes,
        "Growth",
        "The mean gain since the first answer, of the learners who came so far:",
        f"{points[0].n:,} at first, and {points[-1].n:,} at the end.",
        bool(se.any()) and "The band is a 95% interval.",
    )


def _all_answers(points: Sequence[AttemptPoint]) -> Picture | None:
    if len(points) < 2:
        return None
    axes = canvas.new_axes(canvas.HALF, 3.0, top=0.15)
    _draw_scores(axes, points)
    axes.set(xlabel="Answers so far", ylabel="Mean score")
    return canvas.picture(
        axes,
        "Scores over time",
        "Dots are mean scores, and the line is what was predicted from earlier answers.",
        "Scores can stay level while learners gain, if the items get harder.",
    )


def _of_skill(skill: Skill) -> Picture:
    axes = canvas.new_axes(2.3, 1.55, left=0.55, bottom=0.3, top=0.08)
    _draw_scores(axes, skill.curve or [])
    return canvas.picture(axes, f"Skill {skill.name}")


def _draw_scores(axes: Axes, points: Sequence[AttemptPoint]) -> None:
    rows = [(own.attempt, own.n, own.observed, own.expected) for own in points]
    attempt, n, observed, expected = np.transpose(rows)
    axes.plot(attempt, expected, color=canvas.BLUE, linewidth=1.8)
    axes.scatter(attempt, observed, 3 + 17 * n / n.max(), canvas.INK, linewidths=0, zorder=3)
    axes.set(ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _count_along(axes, points[-1].attempt)


def _count_along(axes: Axes, last: int) -> None:
    """A logarithmic axis, labelled with plain numbers."""
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if last <= 100 else (1,)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
