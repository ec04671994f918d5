"""The report's names for models, flags and tests, and the counts that it gives."""

from ogive_engine.schema.latent_classes import LatentClassFit
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration
from ogive_engine.schema.types import ITEM_TYPES

MODEL_NAMES = {name: kind.title for name, kind in ITEM_TYPES.items()} | {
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


def model_name(result: Result) -> str:
    others = result.model.item_types.values() if isinstance(result, Calibration) else ()
    return " + ".join(MODEL_NAMES[kind] for kind in dict.fromkeys([result.model.type, *others]))


def n_included(result: Calibration | LatentClassFit) -> int:
    return sum(item.status != "excluded" for item in result.items)


def n_scored(result: Calibration) -> int:
    """Each dimension has a population of the same persons."""
    by_group = {population.group: population.n for population in result.populations}
    return sum(by_group.values()) or result.n_persons


def is_handful(result: Calibration) -> bool:
    """Too few to judge a test as a whole: with 20, a reliability of 0.8 has an error of 0.07."""
    return n_scored(result) < 20


def subtitle(result: Result) -> str:
    if isinstance(result, Calibration | LatentClassFit):
        n = sum(item.n for item in result.items) if result.n_counted else result.n_responses
        size = [counted(n_included(result), "item"), counted(n, "response")]
    else:
        size = [counted(len(result.columns), "column")]
    if isinstance(result, Calibration):
        parts = {
            "dimension": result.model.dimensions,
            "testlet": result.model.testlets,
            "covariate": result.model.regression,
            "rater": [rater for rater in result.raters or () if rater.n],
        }
        size += [counted(len(part), noun) for noun, part in parts.items() if part]
    model = f"{model_name(result)} model"
    n_persons = (result.n_counted or result.n_persons) - result.n_excluded
    return " · ".join([counted(n_persons, "person"), *size, model])
