"""Times the engine from arrays to estimates, beside whichever peers are installed.

python -m benchmarks.fits [TASK:SHAPE ...] [--peer NAME ...] [--no-peers] [--accuracy] [--seed N]
"""

import argparse
import time

import numpy as np

from benchmarks import peers
from benchmarks.exact import exact_2pl, exact_rasch_cml
from benchmarks.workloads import SHAPES, simulate
from ogive_engine import calibrate

CASES = [
    *(f"{task}:{shape}" for task in ("2pl", "rasch-cml") for shape in list(SHAPES)[:5]),
    *("2pl:gaps", "2pl:wide", "rasch-mml:wide", "3pl:wide"),
    *(f"{task}:{shape}" for task in ("rasch-mml", "3pl") for shape in ("quiz", "exam", "practice")),
    *(f"{task}:{shape}" for task in ("rasch-jml", "grm", "gpcm") for shape in ("quiz", "exam")),
    "gpcm:booklets",
]


def model_of(task):
    kind, _, method = task.partition("-")
    return {"type": kind, "method": method} if method else {"type": kind}


def best_time(call, budget=1.0):
    """The least of at least three runs, as the peers are timed."""
    times = []
    while len(times) < 3 or (sum(times) < budget and len(times) < 10):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def errors(task, sample):
    """Ogive's largest distance from the exact maximum without priors, and that maximum."""
    is_complete = len(sample.score) == np.prod(sample.shape)
    if task != "2pl" and not (task == "rasch-cml" and is_complete):
        return None, None
    fit = calibrate(sample.responses(), model_of(task) | {"priors": "none"}, diagnostics="none")
    items = fit.items if is_complete else sorted(fit.items, key=lambda item: int(item.id))
    if task == "2pl":
        found = np.array([(item.discrimination, item.intercept) for item in items])
        exact = exact_2pl(sample, *found.T)
    else:
        found = np.array([item.difficulty for item in items])
        exact = exact_rasch_cml(sample.matrix(), found)
    return np.abs(found - exact).max(), exact


def run_case(case, options):
    task, shape = case.split(":")
    sample, model = simulate(shape, model_of(task)["type"], options.seed), model_of(task)
    ours = best_time(lambda: calibrate(sample.responses(), model, diagnostics="none"))
    whole = best_time(lambda: calibrate(sample.responses(), model))
    error, exact = errors(task, sample) if options.accuracy else (None, None)
    line = f"{case:20} Ogive {ours * 1e3:9.1f} ms, diagnostics {(whole - ours) * 1e3:8.1f} ms"
    print(line + ("" if error is None else f", error {error:.0e}"), flush=True)
    limit = options.limit
    for name in [] if options.no_peers else peers.installed_for(task):
        if options.peer and name not in options.peer:
            continue
        found = peers.time_peer(name, task, sample.matrix(), limit)
        if found is None:
            print(f"    {name:16} failed, or not done in {limit:.0f} s", flush=True)
            continue
        line = (
            f"    {name:16} {found['seconds'] * 1e3:15.1f} ms, {found['seconds'] / ours:6.1f} times"
        )
        if exact is not None and "slopes" in found:
            theirs = np.column_stack([found["slopes"], found["intercepts"]])
            line += f", error {np.abs(theirs - exact).max():.0e}"
        print(line, flush=True)
        # A peer that takes several times as long as another cannot be the fastest.
        limit = min(limit, 8 + 3 * found["seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="TASK:SHAPE")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--limit", type=float, default=60, help="seconds for each peer")
    parser.add_argument(
        "--peer", action="append", choices=peers.PEERS, help="only this; repeatable"
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--accuracy", action="store_true", help="distance from the exact maximum")
    options = parser.parse_args()
    for case in options.cases:
        run_case(case, options)


if __name__ == "__main__":
    main()
