"""From a CSV file to a stored 2PL result with default diagnostics, beside the peers' bare fits."""

import sys
import time
from statistics import median

from benchmarks import peers
from benchmarks.service.steps import (
    calibrated,
    moment,
    ready_service,
    seconds_of,
    stages_of,
    wide_csv,
)
from benchmarks.workloads import simulate
from tests.support.processes import OGIVE

ROUNDS = 9
LIBRARIES = (
    "numba, numpy, polars, pydantic, rich.console, scipy.linalg, scipy.sparse.csgraph, "
    "scipy.special, typer"
)


def over_http(deployment, api, content):
    """Seconds in all and by part. `answer` is the rest: submitting, and fetching the result."""
    began = time.perf_counter()
    dataset = api.upload(content)
    upload = time.perf_counter() - began
    job = calibrated(api, dataset)
    total = time.perf_counter() - began
    stages = stages_of(job, deployment)
    load, store = stages.pop("loading"), stages.pop("storing")
    parts = {
        "upload": upload,
        "queue": moment(job, "started") - moment(job, "created"),
        "load": load,
        "engine": sum(stages.values()),
        "store": store,
    }
    return total, parts | {"answer": total - sum(parts.values())}


def command_line(path):
    """In turn with a bare import of the libraries that the command needs."""
    commands = [*OGIVE, "calibrate", path], [sys.executable, "-c", f"import {LIBRARIES}"]
    rounds = [list(map(seconds_of, commands)) for _ in range(ROUNDS)]
    own, bare = map(median, zip(*rounds, strict=True))
    return f"`ogive calibrate`: {own:.2f} s, {own / bare:.2f} times the import of its libraries"


def fastest_peer(sample):
    """Its seconds and name, or None if none is installed."""
    timed, limit = [], 30
    for name in peers.installed_for("2pl"):
        if found := peers.time_peer(name, "2pl", sample.matrix(), limit):
            timed.append((found["seconds"], name))
            limit = min(limit, 8 + 3 * found["seconds"])
    return min(timed, default=None)


def whole_job(folder, seed):
    samples = {shape: simulate(shape, "2pl", seed) for shape in ("exam", "quiz")}
    files = {shape: wide_csv(sample) for shape, sample in samples.items()}
    with ready_service(folder / "service") as deployment:
        api = deployment.new_tenant()
        runs = {
            shape: [over_http(deployment, api, content) for _ in range(ROUNDS)]
            for shape, content in files.items()
        }
    for shape, sample in samples.items():
        totals = [total for total, _ in runs[shape]]
        best, parts = min(runs[shape], key=lambda run: run[0])
        print(
            f"2pl:{shape} over HTTP: best {best * 1e3:.0f} ms, "
            f"median {median(totals) * 1e3:.0f} ms, first {totals[0] * 1e3:.0f} ms"
        )
        print("  " + ", ".join(f"{part} {seconds * 1e3:.0f}" for part, seconds in parts.items()))
        (path := folder / f"{shape}.csv").write_bytes(files[shape])
        print(f"  {command_line(path)}", flush=True)
        if peer := fastest_peer(sample):
            seconds, name = peer
            print(
                f"  {name}'s best bare fit: {seconds * 1e3:.0f} ms; ratio {best / seconds:.2f}, "
                f"or {median(totals) / seconds:.2f} for our median"
            )
