"""Holds stated accuracy, consistency and equated marks against simulated truth.

python -m benchmarks.exam_office grades
python -m benchmarks.exam_office equating [REPLICATIONS]
"""

import sys
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from ogive_engine import Responses, Scorer, calibrate, link_calibrations
from ogive_engine.arrays import Floats
from ogive_engine.schema.results import Calibration

SCALE, CUTS = {"intercept": 500, "slope": 100}, {"pass": 450, "merit": 600}
N_ITEMS = 24
_NAMES = [f"item{n + 1}" for n in range(N_ITEMS)]
_SETS = {name: _NAMES[at::4] for at, name in enumerate("abcd")}
_HALVES = {"a": _NAMES[0::2], "b": _NAMES[1::2]}
# The model, the scoring, and what else is true of the data.
GRADED: dict[str, tuple[dict[str, Any], Any, dict[str, float]]] = {
    "rasch": ({"type": "rasch"}, None, {}),
    "2pl": ({"type": "2pl"}, None, {}),
    "2pl by sum": ({"type": "2pl"}, "sum", {}),
    "2pl by ml, with gaps": ({"type": "2pl"}, "ml", {"gaps": 0.3}),
    "3pl": ({"type": "3pl"}, None, {"guessing": 0.2}),
    "grm": ({"type": "grm"}, None, {"steps": 3}),
    "testlets": ({"type": "2pl", "testlets": _SETS}, None, {}),
    "dimensions": ({"type": "2pl", "dimensions": _HALVES}, None, {}),
}


def fitted(data: Any, model: dict[str, Any], **options: Any) -> Calibration:
    result = calibrate(data, model, diagnostics="none", **options)
    assert isinstance(result, Calibration)
    return result


def decisions(case: str, n_persons: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Accuracy and consistency as stated, and as 30,000 new persons show who sit the test twice."""
    model, scoring, truth = GRADED[case]
    random = np.random.default_rng(seed)
    slope = 1.0 if model["type"] == "rasch" else random.uniform(0.7, 2.0, N_ITEMS)
    place = random.permutation(np.linspace(-1.5, 1.5, N_ITEMS))
    n_steps = int(truth.get("steps", 1))

    def persons(n: int) -> tuple[Floats, Callable[[], Floats]]:
        own = random.normal(size=(n, 2))
        own[:, 1] = 0.6 * own[:, 0] + 0.8 * own[:, 1] if "dimensions" in model else own[:, 0]
        is_blank = random.random((n, N_ITEMS)) < truth.get("gaps", 0)

        def sit() -> Floats:
            effects = random.normal(size=(n, 4)) * 0.7 * ("testlets" in model)
            ability = np.tile(own, N_ITEMS // 2) + np.tile(effects, N_ITEMS // 4)
            chance, floor = random.random(ability.shape), truth.get("guessing", 0)
            steps = np.arange(n_steps) - (n_steps - 1) / 2
            passed = [
                chance < floor + (1 - floor) * expit(slope * (ability - place - s)) for s in steps
            ]
            return np.where(is_blank, np.nan, np.sum(passed, axis=0))

        return own.mean(axis=1), sit

    result = fitted(persons(n_persons)[1](), model, scoring=scoring, scale=SCALE, cuts=CUTS)
    ability, sit = persons(30_000)
    first, second = (Scorer(result).score(sit())["level"].to_numpy() for _ in range(2))
    true = np.array(["below", *CUTS])[np.digitize(500 + 100 * ability, [*CUTS.values()])]
    assert result.classification
    stated = result.classification.accuracy, result.classification.consistency
    return np.array(stated), np.array([np.mean(first == true), np.mean(first == second)])


def show_decisions() -> None:
    print("| Case | Accuracy stated | True | Consistency stated | True |")
    for case in GRADED:
        figures = np.column_stack(decisions(case, 3_000)).ravel()
        print(f"| {case} |", " | ".join(f"{figure:.3f}" for figure in figures), "|", flush=True)


def equated_cuts(kind: str, drift: float, seed: int, n_persons: int = 2_000) -> Floats:
    """Error and stated SE, by true and observed score, at two old marks: (2, 2, 2).

    The forms have 30 items, of which 10 are common. The new takers are abler and more spread.
    """
    fixed, random = np.random.default_rng(1), np.random.default_rng(seed)
    slope = np.ones(50) if kind == "rasch" else fixed.uniform(0.8, 1.8, 50)
    place = fixed.uniform(-1.5, 1.5, 50) + 0.4 * (np.arange(50) >= 30)
    moved = place + drift * np.isin(np.arange(50), [21, 24, 27])
    old, new = (slope[:30], place[:30]), (slope[20:], moved[20:])

    def chances(form: tuple[Floats, Floats], ability: Any) -> Any:
        return expit(form[0] * (np.reshape(ability, (-1, 1)) - form[1]))

    def sitting(form: tuple[Floats, Floats], first: int, mean: float, sd: float) -> Calibration:
        p = chances(form, random.normal(mean, sd, n_persons))
        names = [f"q{first + at}" for at in range(30)]
        data = Responses.from_matrix(random.random(p.shape) < p, items=names)
        return fitted(data, {"type": kind}, scale=SCALE)

    def shares(form: tuple[Floats, Floats]) -> Any:
        z = np.linspace(-5, 5, 41)
        given = [reduce(np.convolve, np.c_[1 - p, p]) for p in chances(form, 0.3 + 1.1 * z)]
        return np.average(given, axis=0, weights=np.exp(-(z**2) / 2))

    link = link_calibrations(sitting(new, 20, 0.3, 1.1), sitting(old, 0, 0, 1), drop_drifted=True)
    ranks, below = shares(old).cumsum() - shares(old) / 2, np.append(0, shares(new).cumsum())
    found = []
    for mark in 12, 22:
        ability = brentq(lambda at, mark=mark: chances(old, at).sum() - mark, -5, 5)
        row, observed = link.marks[mark], np.interp(ranks[mark], below, np.arange(32) - 0.5)
        by_true = row.true_score - chances(new, ability).sum(), row.se_true_score
        found.append([by_true, (row.observed_score - observed, row.se_observed_score)])
    return np.array(found)


def show_equating(n: int) -> None:
    print("| Model | Drift | Old mark | Bias | SD | Mean SE | Coverage |, true / observed score")
    for kind, drift in product(["rasch", "2pl"], [0, 0.6]):
        runs = np.array([equated_cuts(kind, drift, seed) for seed in range(n)])
        for mark, (error, se) in zip((12, 22), runs.transpose(1, 3, 0, 2), strict=True):
            cells = [f"{a:.2f} / {b:.2f}" for a, b in (error.mean(0), error.std(0), se.mean(0))]
            a, b = 100 * np.mean(np.abs(error) < 1.96 * se, axis=0)
            print(f"| {kind} | {drift} | {mark}", *cells, f"{a:.1f} / {b:.1f} |", sep=" | ")


if __name__ == "__main__":
    if sys.argv[1:2] == ["equating"]:
        show_equating(int(sys.argv[2]) if sys.argv[2:] else 400)
    else:
        show_decisions()
