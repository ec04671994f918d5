"""A result of each kind that the report draws, with faults planted in the simulations."""

from functools import cache

import numpy as np
import polars as pl

from benchmarks.bank_simulations import Platform
from benchmarks.workloads import Truth
from ogive_engine import Responses, calibrate, render_report
from ogive_engine.read.inline import from_records
from tests.support import structures
from tests.support.learners import course

QUESTIONS = [f"Which of the following statements about topic {n} is true?" for n in range(20)]


def _answers(logits, rng):
    return (rng.logistic(size=logits.shape) < logits).astype(int)


@cache
def many_flags():
    """Long names. Seven items are reversed, and one has a name that cannot be broken."""
    rng = np.random.default_rng(0)
    slopes = np.repeat([-1, 1.5], [7, 14])
    rows = _answers(slopes * rng.normal(size=(300, 1)) - np.linspace(-1, 1, 21), rng)
    return calibrate(Responses.from_matrix(rows, items=["x" * 90, *QUESTIONS]), {"type": "2pl"})


@cache
def many_groups():
    """Of eleven groups, the last finds `item3` 5 logits harder."""
    rng, group = np.random.default_rng(1), np.arange(3_300) % 11
    logits = rng.normal(size=(3_300, 1)) - np.array([-1, 0, -2.5, 1, 0.5, -0.5, 0, 0.3])
    logits[group == 10, 2] -= 5
    responses = Responses.from_matrix(_answers(logits, rng), group=[f"g{n:02}" for n in group])
    return calibrate(responses, {"type": "rasch"}, diagnostics=["dif"])


@cache
def disordered():
    """Scores 1 to 4. The thresholds of `item1` are 1, −1 and 0; the others' rise."""
    rng, thresholds = np.random.default_rng(2), np.array([[1, -1, 0], *[[-1.2, 0, 1.2]] * 4])
    truth = Truth("pcm", np.ones(5), thresholds, np.zeros(5), np.ones(5))
    return calibrate(1 + truth.matrix(rng.normal(size=800), rng), {"type": "pcm"})


@cache
def bank():
    """Items 0 to 9 drift far in the second version, and item 39 less far in the third."""
    platform, history = Platform("rasch", 60, seed=1), []
    for day, (items, shift) in enumerate([([], 0), (range(10), 2), ([39], 0.9)]):
        platform.difficulty[list(items)] += shift
        platform.test_at_random(platform.random.normal(size=1_000), 60, day)
        result = platform.recalibrate()
        history.append(result.history.with_columns(version=pl.lit(day + 1)))
    return result.model_copy(update={"history": pl.concat(history)})


def strands():
    rows, covariates = structures.strands()
    responses = Responses.from_matrix(rows, items=structures.ITEMS, covariates=covariates)
    model = {"type": "2pl", "dimensions": structures.STRANDS, "regression": [*covariates]}
    return calibrate(responses, model)


def mixed_and_anchored():
    rows, model = structures.mixed()
    model["item_types"] |= {"q0": "4pl"}
    anchors = {name: {"discrimination": 1, "difficulty": 0} for name in ("q1", "q2", "q3")}
    model |= {"anchors": anchors, "testlets": {"passage": ["q5", "q6"]}}
    return calibrate(Responses.from_matrix(rows, items=structures.ITEMS[:7]), model)


def raters():
    return calibrate(from_records(structures.marked()), {"type": "pcm"})


def classes():
    rng = np.random.default_rng(3)
    difficulties = np.repeat([[2.0, -2.0], [-2.0, 2.0]], 4, axis=1)[rng.integers(2, size=400)]
    rows = _answers(rng.normal(size=(400, 1)) - difficulties, rng)
    responses = Responses.from_matrix(rows, items=QUESTIONS[:8])
    return calibrate(responses, {"type": "rasch-mixture", "classes": 2, "starts": 2})


def components():
    rng = np.random.default_rng(4)
    gumbel = rng.gumbel(size=(400, 3))
    rows = gumbel[:, 1:] - gumbel[:, :1] + 12 * (rng.random((400, 1)) < 0.3)
    return calibrate(rows, {"type": "logistic-mixture", "components": 2, "starts": 2})


def graded():
    """With rival models, and an item that is harder in one language."""
    rng = np.random.default_rng(0)
    is_other = np.arange(600) % 2
    logits = 1.3 * rng.normal(size=(600, 1)) - np.linspace(-1, 1, 12)
    logits[:, 3] -= 1.5 * is_other
    language = np.array(["English", "Another first language"])[is_other]
    responses = Responses.from_matrix(
        _answers(logits, rng), items=QUESTIONS[:12], group=language, covariates={"L1": language}
    )
    grades = {"scale": {"intercept": 500, "slope": 100}, "cuts": {"pass": 450, "merit": 600}}
    return calibrate(responses, {"type": "2pl"}, compare=[{"type": "rasch"}], dif=["L1"], **grades)


def learning():
    return calibrate(course(skill_sd=1).responses(), {"type": "2pl"})


KINDS = [
    many_flags,
    many_groups,
    disordered,
    bank,
    strands,
    mixed_and_anchored,
    raters,
    classes,
    components,
    graded,
    learning,
]


@cache
def report_of(kind):
    return render_report(kind())
