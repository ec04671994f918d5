"""What the verdict says of growth, dimensions, testlets and raters."""

from ogive_engine.errors import name_some, quoted
from ogive_engine.report.blocks import Z_95, written
from ogive_engine.report.words import counted
from ogive_engine.schema.results import Calibration

# A testlet's SD as a share of that of ability. Below it, it holds under a fifth of the variance.
STRONG_TESTLET = 0.5


def sentences(result: Calibration) -> list[str]:
    return [_growth(result), _subscores(result), _testlets(result), _raters(result)]


def _growth(result: Calibration) -> str:
    """The gain as far as half of the learners came."""
    if not result.learning:
        return ""
    said = "Ability is allowed to change: every attempt counts, and a score is the latest ability."
    growth = result.growth or []
    common = [point for point in growth[1:] if 2 * point.n >= growth[0].n]
    if not common:
        return said
    point = common[-1]
    said += f" Over their first {point.answers:,} answers, learners' mean ability moved by "
    said += written(point.gain, "+.2f")
    if point.se is None:
        return f"{said}."
    is_unsure = abs(point.gain) < Z_95 * point.se
    return f"{said} (SE {point.se:.2f}){', which may be chance' * is_unsure}."


def _subscores(result: Calibration) -> str:
    judged = result.dimensions or []
    more = [dimension.name for dimension in judged if dimension.adds_value]
    less = [dimension.name for dimension in judged if dimension.adds_value is False]
    said = []
    if more:
        said.append(
            f"For {name_some(more, 20)}, the subscore tells more than the total does, so it is "
            "worth reporting."
        )
    if less:
        said.append(
            f"For {name_some(less, 20)}, the subscore tells no more than the total does, so "
            "report the total in its place."
        )
    return " ".join(said)


def _testlets(result: Calibration) -> str:
    if not result.testlets:
        return ""
    least = STRONG_TESTLET * result.populations[0].sd
    if strong := [testlet.name for testlet in result.testlets if testlet.sd >= least]:
        return f"The items are strongly tied within {name_some(strong)}. The scores allow for it."
    return "No testlet ties its items strongly."


def _raters(result: Calibration) -> str:
    severity = {r.id: r.severity for r in result.raters or () if r.severity is not None}
    if len(severity) < 2:
        return ""
    mildest, *_, harshest = sorted(severity, key=severity.__getitem__)
    said = (
        f"Of {len(severity):,} raters, {quoted(harshest)} is the harshest and "
        f"{quoted(mildest)} the mildest. They are "
        f"{severity[harshest] - severity[mildest]:.2f} apart"
    )
    if len(result.populations) == 1:
        said += f", where the persons' abilities have an SD of {result.populations[0].sd:.2f}"
    said += ". The scores are adjusted for who marked."
    if flagged := [rater.id for rater in result.raters or () if rater.flags]:
        said += f" Look at the marking of {counted(len(flagged), 'rater')}: {name_some(flagged)}."
    return said
