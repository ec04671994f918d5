"""How time and memory grow with the data, and `platform` beside `practice`.

python -m benchmarks.scaling [tenfold] [platform]
"""

import sys
import time
import tracemalloc

from benchmarks.fits import best_time
from benchmarks.workloads import simulate
from ogive_engine import calibrate
from ogive_engine.warm_up import warm_up

TENFOLD = {
    "persons, complete": ("2pl", [(10_000, 50, "complete"), (100_000, 50, "complete")], [4, 4]),
    "items, complete": ("2pl", [(10_000, 50, "complete"), (10_000, 500, "complete")], [4, 4]),
    "persons and items, log": ("2pl", [(10_000, 500, "log"), (100_000, 5_000, "log")], [4, 4]),
    "categories": ("gpcm", [(10_000, 20, "complete")] * 2, [3, 30]),
}


def peak_bytes(call):
    """Of all that numpy, numba and Python allocate during the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tenfold():
    for name, (model, shapes, categories) in TENFOLD.items():
        figures = []
        for shape, size in zip(shapes, categories, strict=True):
            sample = simulate(shape, model, seed=7, categories=size)

            def run(diagnostics="auto", sample=sample, model=model):
                return calibrate(sample.responses(), {"type": model}, diagnostics=diagnostics)

            figures.append([best_time(lambda: run("none"), 0), best_time(run, 0), peak_bytes(run)])
        fit, whole, memory = (large / small for small, large in zip(*figures, strict=True))
        print(f"{name:24} fit ×{fit:.1f}, with diagnostics ×{whole:.1f}, memory ×{memory:.1f}")


def platform():
    for shape, repeats in ("practice", 5), ("platform", 1):
        sample = simulate(shape, "2pl")
        for diagnostics in "none", "auto":
            seconds = []
            for _ in range(repeats):
                began = time.perf_counter()
                calibrate(sample.responses(), {"type": "2pl"}, diagnostics=diagnostics)
                seconds.append(time.perf_counter() - began)
            each = min(seconds) / len(sample.score) * 1e9
            print(f"{shape}, {diagnostics}: {min(seconds):.2f} s, {each:.0f} ns a response")


if __name__ == "__main__":
    warm_up()
    for part in sys.argv[1:] or ["tenfold", "platform"]:
        {"tenfold": tenfold, "platform": platform}[part]()
