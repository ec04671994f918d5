"""What default diagnostics cost beside the fit: python -m benchmarks.diagnostics [TASK:SHAPE ...]

Each line has the best time of the bare fit, what `auto` adds to it, and the parts of that in ms.
The last part, `mantel_haenszel`, also holds the flags and the building of the result.
The goal is at most five times the fit, or 50 ms.
"""

import argparse
from collections import defaultdict
from itertools import pairwise
from time import perf_counter

import numpy as np

from benchmarks.workloads import SHAPES, simulate
from ogive_engine import Responses, calibrate
from ogive_engine.diagnose.run import DIAGNOSTICS

# Beside the shared shapes: persons, items, and the groups that the persons are dealt into.
COMPLETE_SHAPES = {
    "class": (100, 30, 1),
    "panel": (100, 800, 1),
    "pool": (2_000, 300, 1),
    "long": (5_000, 2_000, 1),
    "regions": (20_000, 60, 4),
    "schools": (20_000, 60, 400),
}
CASES = [
    *(f"2pl:{shape}" for shape in ("quiz", "exam", "national", "booklets", "practice")),
    *("2pl:wide", "2pl:regions", "2pl:schools"),
    *(f"rasch-cml:{shape}" for shape in ("quiz", "exam", "national", "booklets")),
    *(f"rasch:{shape}" for shape in ("class", "panel", "pool", "gaps", "long", "wide")),
    *(f"rasch-mml:{shape}" for shape in ("exam", "practice", "wide")),
    *("3pl:exam", "gpcm:exam", "gpcm:booklets"),
]


def workload(case):
    """What makes the responses afresh, as a user would, and the model."""
    task, shape = case.split(":")
    kind, _, method = task.partition("-")
    model = {"type": kind} | ({"method": method} if method else {})
    if shape in SHAPES:
        return simulate(shape, kind).responses, model
    n_persons, n_items, n_groups = COMPLETE_SHAPES[shape]
    matrix = simulate((n_persons, n_items, "complete"), kind).matrix()
    group = np.arange(n_persons) % n_groups if n_groups > 1 else None
    return lambda: Responses.from_matrix(matrix, group=group), model


def timed(responses, model, diagnostics):
    """The result, and the seconds in each stage that the engine reports."""
    marks, names = [("fit", perf_counter())], iter(DIAGNOSTICS)

    def note(stage, fraction):
        if stage == "diagnostics":
            marks.append((next(names), perf_counter()))
        elif stage in ("standard errors", "scoring"):
            marks.append((stage, perf_counter()))

    result = calibrate(responses(), model, diagnostics=diagnostics, progress=note)
    stages = defaultdict(float)
    for (stage, start), (_, end) in pairwise([*marks, ("", perf_counter())]):
        stages[stage] += end - start
    return result, stages


def measure(case, repeats):
    responses, model = workload(case)
    fit = min(timed(responses, model, "none")[1]["fit"] for _ in range(repeats))
    runs = [timed(responses, model, "auto") for _ in range(repeats)]
    result, stages = min(runs, key=lambda run: sum(run[1].values()))
    added = sum(stages.values()) - fit
    parts = ", ".join(
        f"{stage} {1e3 * seconds:.1f}"
        for stage, seconds in stages.items()
        if stage != "fit" and seconds > 0.02 * added
    )
    print(f"{case}: fit {1e3 * fit:.1f} ms, diagnostics {1e3 * added:.1f} ms ({parts})")
    print(f"    skipped: {', '.join(result.skipped) or 'nothing'}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="TASK:SHAPE")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for case in options.cases:
        measure(case, options.repeats)
