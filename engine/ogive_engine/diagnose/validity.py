"""Which diagnostics hold beyond one ability with a normal distribution for each group."""

from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Skipped

# For each departure from that: what the other diagnostics assume, and those that still hold.
_STILL_VALID = {
    "regression": (
        "that ability is normal within each group",
        {"classical", "distractors", "item_fit", "person_fit", "q3", "mantel_haenszel", "blanks"},
    ),
    "dimensions": ("one ability", {"classical", "distractors", "item_fit"}),
    "testlets": (
        "that answers are independent given ability",
        {"classical", "distractors", "item_fit", "mantel_haenszel"},
    ),
    "raters": ("one score for each person and item", set()),
}


def require_valid(name: str, case: Case) -> None:
    if departure := _invalidated_by(name, case):
        assumption = _STILL_VALID[departure][0]
        raise Skipped(f"It assumes {assumption}, so it does not hold with {departure}.")


def is_valid(name: str, case: Case) -> bool:
    return _invalidated_by(name, case) is None


def _invalidated_by(name: str, case: Case) -> str | None:
    for departure, (_, valid) in _STILL_VALID.items():
        found = (
            case.responses.ratings
            if departure == "raters"
            else getattr(case.fitted.model, departure)
        )
        if found and name not in valid:
            return departure
    return None
