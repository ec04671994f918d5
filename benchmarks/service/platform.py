"""The 54-million-response log through upload, Postgres and a Celery worker. Linux only."""

import re
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from benchmarks.service.steps import MODEL, ready_service, stages_of
from benchmarks.workloads import simulate


def write_log(path, sample):
    log = pl.LazyFrame({"user_id": sample.person, "question_id": sample.item})
    log.select(
        user_id=pl.format("learner-{}", "user_id"),
        question_id=pl.format("question-{}", "question_id"),
        correct=pl.Series(sample.score),
    ).sink_csv(path)


@contextmanager
def peak_memory(program):
    """Fills in each process's high-water mark in GiB, which must be read while it lives."""
    peaks, done = {}, threading.Event()

    def watch():
        while not done.wait(0.1):
            for process in program.family():
                with suppress(OSError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    if mark := re.search(r"VmHWM:\s*(\d+) kB", status):
                        peaks[process.pid] = int(mark[1]) / 2**20

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def platform(folder, seed):
    write_log(path := folder / "log.csv", simulate("platform", "2pl", seed))
    with ready_service(folder / "service", celery=True, workers=1) as deployment:
        api, [server], [worker] = deployment.new_tenant(), deployment.servers, deployment.workers
        began = time.perf_counter()
        with peak_memory(server) as peaks, path.open("rb") as file:
            dataset = api.upload(file)
        api_peak = peaks.pop(server.popen.pid)
        print(
            f"{dataset['n_responses']:,} responses, {path.stat().st_size / 1e6:,.0f} MB: "
            f"stored in {time.perf_counter() - began:.1f} s; "
            f"peak of the reader {max(peaks.values()):.2f} GiB, of the API {api_peak:.2f} GiB",
            flush=True,
        )
        began = time.perf_counter()
        with peak_memory(worker) as peaks:
            job = api.run(model=MODEL, dataset_id=dataset["id"])
        print(
            f"job: {time.perf_counter() - began:.1f} s, {job['result']['iterations']} iterations; "
            f"peak of the worker {max(peaks.values()):.2f} GiB"
        )
        stages = stages_of(job, deployment)
        print("  " + ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in stages.items()))
