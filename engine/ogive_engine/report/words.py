"""The report's names for models, flags and tests."""

from ogive_engine.schema.latent_classes import LatentClassFit
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration

MODEL_NAMES = {
    "rasch": "Rasch",
    "pcm": "Partial credit",
    "rsm": "Rating scale",
    "1pl": "1PL",
    "2pl": "2PL",
    "3pl": "3PL",
    "4pl": "4PL",
    "gpcm": "Generalised partial credit",
    "grm": "Graded response",
    "rasch-mixture": "Rasch mixture",
    "2pl-mixture": "2PL mixture",
    "logistic-mixture": "Logistic mixture",
}
METHOD_NAMES = {
    "cml": "conditional maximum likelihood",
    "jml": "joint maximum likelihood",
    "mml": "marginal maximum likelihood",
    "mcem": "Monte Carlo EM",
}
# What is wrong, in the words of somebody who has never fitted a model.
FAULTS = {
    "wrong_key": "key may be wrong",
    "negative_discrimination": "works backwards",
    "drift": "has changed",
    "low_discrimination": "tells little",
    "underfit": "erratic",
    "misfit": "does not follow its curve",
    "dif": "differs between groups",
    "local_dependence": "tied to other items",
    "overfit": "unusually predictable",
    "too_hard": "very hard",
    "too_easy": "very easy",
}
# Each test's name, and the question that it asks.
TESTS = {
    "andersen": ("Andersen", "Are the difficulties the same for low and high scorers?"),
    "wald": ("Wald", "The same question, from the two sets of estimates."),
    "score_groups": ("Score groups", "Are the difficulties the same at every raw score?"),
    "groups": ("Groups", "Are the difficulties the same in the named groups?"),
    "martin_loef": ("Martin-Löf", "Do the easy and the hard items measure one thing?"),
    "equal_slopes": ("Equal slopes", "Do all items discriminate equally?"),
    "m2": ("M2", "Does the model reproduce each item and each pair of items?"),
}
_PASSED_OVER = {
    "blank": ("blank cell", "blank cells"),
    "missing_code": ("code for 'not observed'", "codes for 'not observed'"),
    "ungraded": ("ungraded answer", "ungraded answers"),
    "unfinished": ("cell of an unfinished attempt", "cells of unfinished attempts"),
    "not_shown": ("cell marked as not shown", "cells marked as not shown"),
    "repeat": ("repeated answer", "repeated answers"),
}


def counted(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def not_counted(passed_over: dict[str, int]) -> str:
    kinds = (counted(n, *_PASSED_OVER.get(kind, (kind, kind))) for kind, n in passed_over.items())
    return f"Not counted: {', '.join(kinds)}."


def subtitle(result: Result) -> str:
    if isinstance(result, Calibration | LatentClassFit):
        n = sum(item.n for item in result.items) if result.n_counted else result.n_responses
        size = [counted(len(result.items), "item"), counted(n, "response")]
    else:
        size = [counted(len(result.columns), "column")]
    model = f"{MODEL_NAMES[result.model.type]} model"
    return " · ".join([counted(result.n_counted or result.n_persons, "person"), *size, model])
