"""How far the scores can be relied on."""

from scipy.special import fdtri

from ogive_engine.report.words import counted, is_handful, n_scored
from ogive_engine.schema.results import Calibration

# Reliability tells only how far a retest would agree, not what a test is fit to decide.
_SECOND_TEST = "a second test like this one would rank these persons"
_LEVELS = [
    (0.9, "very reliable", f"{_SECOND_TEST} almost the same"),
    (0.8, "reliable", f"{_SECOND_TEST} much the same"),
    (0.7, "fairly reliable", f"{_SECOND_TEST} only broadly the same"),
    (0.5, "rough", "enough to compare classes, but not to rank individuals"),
    (0.0, "unreliable", "much of a score is chance; more or better items would help"),
]
_FAIRLY_RELIABLE = 0.7
# From here on, the interval around a reliability of 0.8 reaches less than 0.07 to either side.
_MANY_PERSONS = 100


def in_words(result: Calibration) -> str:
    if not result.precision or (value := result.precision.reliability) is None:
        return ""
    persons = counted(n_scored(result), "person")
    if is_handful(result):
        return (
            f"The reliability ({value:.2f}) rests on only {persons}, too few to say "
            "what the scores are fit for. Go by each person's standard error."
        )
    remarks = []
    if (by_sets := result.precision.reliability_by_sets) is not None:
        if round(by_sets, 2) < round(value, 2):
            remarks.append(
                f"That counts each set of tied items once; by item it would be {value:.2f}."
            )
        value = by_sets
    elif result.tied_sets:
        remarks.append("The items are all tied together, so that may be too high.")
    if n_scored(result) < _MANY_PERSONS:
        low, high = interval(value, n_scored(result), sum(item.n for item in result.items))
        remarks.append(f"With {persons}, the true figure may lie from {low:.2f} to {high:.2f}.")
    if result.precision.alpha is not None:
        remarks.append(f"Cronbach's alpha is {result.precision.alpha:.2f}.")
    if round(value, 2) >= _FAIRLY_RELIABLE:
        remarks.append("Somebody close to a pass mark could still fall on either side of it.")
    word, meaning = _level(value)
    return " ".join(
        [f"The scores are {word} ({value:.2f} on a scale from 0 to 1): {meaning}.", *remarks]
    )


def doubt(result: Calibration) -> str:
    """For a headline, if the scores are less than fairly reliable."""
    if not (precision := result.precision) or is_handful(result):
        return ""
    by_sets = precision.reliability_by_sets
    value = precision.reliability if by_sets is None else by_sets
    if value is None or round(value, 2) >= _FAIRLY_RELIABLE:
        return ""
    return f"the scores are {_level(value)[0]}"


def interval(reliability: float, n_persons: int, n_responses: int) -> tuple[float, float]:
    """Feldt's 95% interval for alpha: (1 − true) / (1 − found) is F on n − 1 and (n − 1)(k − 1)."""
    df = n_persons - 1, (n_persons - 1) * max(n_responses / n_persons - 1, 1)
    low, high = (max(1 - (1 - reliability) * fdtri(*df, share), 0.0) for share in (0.975, 0.025))
    return float(low), float(high)


def _level(reliability: float) -> tuple[str, str]:
    return next(level[1:] for level in _LEVELS if round(reliability, 2) >= level[0])
