"""Which diagnostics hold beyond independent persons with one ability, normal in each group."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import NotApplicable, Skipped

_GIVEN_RAW_SCORES = {"andersen", "bootstrap", "wald", "score_groups", "groups", "martin_loef"}
_OF_RASCH = {*_GIVEN_RAW_SCORES, "conditional_fit", "equal_slopes"}
_OF_GROUPS = {"groups", "dif", "mantel_haenszel"}
_OF_ONE_ABILITY = {*_OF_RASCH, "s_x2", "m2"}


class _Departure(NamedTuple):
    name: str
    is_present: Callable[[Case], object]
    assumption: str
    voids: Collection[str]


_DEPARTURES = [
    _Departure(
        "raters",
        lambda case: case.responses.ratings,
        "one score for each person and item",
        {*_OF_ONE_ABILITY, *_OF_GROUPS, "distractors", "q3", "blanks", "displacement"},
    ),
    _Departure(
        "`dimensions`",
        lambda case: case.fitted.model.dimensions,
        "one ability",
        {*_OF_ONE_ABILITY, "person_fit", "blanks"},
    ),
    _Departure(
        "`testlets`",
        lambda case: case.fitted.model.testlets,
        "that answers are independent given ability",
        {*_OF_ONE_ABILITY, "person_fit", "dif", "displacement"},
    ),
    # Given the raw score, the Rasch family is free of how ability is distributed.
    _Departure(
        "`regression`",
        lambda case: case.fitted.model.regression,
        "that ability is normal within each group",
        {"m2", "equal_slopes"},
    ),
    _Departure(
        "`regression`",
        lambda case: case.fitted.model.regression and not case.is_rasch,
        "that ability is normal within each group",
        {"s_x2"},
    ),
    _Departure(
        "a `cluster`",
        lambda case: case.responses.cluster is not None,
        "independent persons",
        {*_GIVEN_RAW_SCORES, "equal_slopes", "s_x2", "m2", "mantel_haenszel"},
    ),
]


def require_valid(name: str, case: Case) -> None:
    departure = _voided_by(name, case)
    if departure is None:
        return
    if name in _OF_RASCH:
        case.require_rasch()
    if name in _OF_GROUPS:
        case.require_groups()
    # Choices that have a key are not marked by raters, so that absence needs no mention.
    kind = NotApplicable if name == "distractors" else Skipped
    raise kind(f"It assumes {departure.assumption}, so it does not hold with {departure.name}.")


def is_valid(name: str, case: Case) -> bool:
    return _voided_by(name, case) is None


def _voided_by(name: str, case: Case) -> _Departure | None:
    return next((one for one in _DEPARTURES if name in one.voids and one.is_present(case)), None)
