"""Words what a result says of grades, rival models and fairness."""

from collections.abc import Iterator

from ogive_engine.errors import name_some, quoted
from ogive_engine.schema.fairness import Fairness
from ogive_engine.schema.grades import Classification
from ogive_engine.schema.results import Calibration


def sentences(result: Calibration) -> Iterator[str]:
    if result.classification:
        yield levels_in_words(result.classification)
    if result.comparison:
        yield result.comparison.recommendation
    yield from map(fairness_in_words, result.fairness)


def levels_in_words(found: Classification) -> str:
    words = f"About {found.accuracy:.0%} of the persons have the level of their true ability."
    if found.consistency is not None:
        words += (
            f" On a second test like this one, {found.consistency:.0%} would get the same level."
        )
    return words


def fairness_in_words(found: Fairness) -> str:
    by = f"By {quoted(found.covariate)}"
    if not any(item.dif or item.mantel_haenszel for item in found.items):
        return f"{by}, no item could be tested. {next(iter(found.skipped.values()), '')}"
    if not (flagged := [item.id for item in found.items if item.flag]):
        return f"{by}, no item is found to work differently."
    effects = "".join(
        f" They give {quoted(one.group)} {abs(effect):.2f} marks "
        + ("more." if effect > 0 else "less.")
        for one in sorted(found.groups, key=lambda one: -abs(one.effect_on_total or 0))[:3]
        if (effect := one.effect_on_total)
    )
    against = f"against equally able persons in {quoted(found.groups[0].group)}"
    return f"{by}, {against}, the flagged items are {name_some(flagged)}.{effects}"
