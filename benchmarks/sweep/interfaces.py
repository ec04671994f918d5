"""Takes a case through the library, the command or HTTP, within a limit of time."""

import ctypes
import faulthandler
import json
import math
import multiprocessing
import re
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import polars as pl

from ogive_engine import InputError, calibrate, costs, read_file
from ogive_engine.read.options import ReadOptions
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.warm_up import warm_up
from tests.support.deployments import ok
from tests.support.processes import OGIVE

MIB = 2**20


class Library:
    """In a process of its own, since nothing else stops a kernel. The next case gets a new one."""

    def __init__(self):
        self._pool = None

    def measure(self, case, path, limit):
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._idle = self._pool.submit(_warmed_up).result()
        began, given = time.perf_counter(), (path, case.columns, case.model, self._idle)
        try:
            return self._pool.submit(_within, limit, *given).result()
        except BrokenProcessPool:
            self.close()
            if time.perf_counter() - began >= limit:
                raise TimeoutError from None
            raise

    def close(self):
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _resident(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _warmed_up():
    faulthandler.enable()
    warm_up()
    return _resident("VmRSS")


def _within(limit, *given):
    faulthandler.dump_traceback_later(limit, exit=True)  # which shows where it was
    try:
        return _in_library(*given)
    except InputError as refusal:
        return {"refused": refusal.code}
    finally:
        faulthandler.cancel_dump_traceback_later()


def _in_library(path, columns, model, idle):
    """With the memory that the call adds to the process at its peak."""
    dataset = read_file(path, ReadOptions(**columns))
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, began, cpu = _resident("VmRSS"), time.perf_counter(), time.process_time()
    result = calibrate(dataset, model)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    added = _resident("VmHWM") - before
    estimate = costs.estimated_bytes(dataset.summary.size, CalibrationRequest(model=model))
    _require_finite(result.model_dump(), "result")
    return {
        "library": seconds,
        "cpu": cpu,
        "MiB": added / MIB,
        "estimate": estimate / (idle + added),
        "iterations": result.iterations,
        "converged": result.converged,
        "log_likelihood": result.log_likelihood,
    }


def _require_finite(value, place):
    if isinstance(value, dict | list):
        for name, own in value.items() if isinstance(value, dict) else enumerate(value):
            _require_finite(own, f"{place}.{name}")
    assert not isinstance(value, float) or math.isfinite(value), f"{place} is {value}"


def by_command(case, path, limit):
    options = {"model" if name == "type" else name: own for name, own in case.model.items()}
    arguments = []
    for name, own in (options | case.columns).items():
        option, values = name, own if isinstance(own, list) else [own]
        if name == "anchors":
            values = [path.with_name("anchors.json")]
            values[0].write_text(json.dumps(own))
        elif name in ("dimensions", "testlets"):
            option, values = "item-sheet", [path.with_name("items.csv")]
            sheet = pl.DataFrame({name[:-1]: list(own), "item": list(own.values())})
            sheet.explode("item").select("item", name[:-1]).write_csv(values[0])
        arguments += [part for value in values for part in (f"--{option}", value)]
    began, command = time.perf_counter(), [*OGIVE, "calibrate", path, *arguments]
    try:
        ended = subprocess.run(command, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    assert ended.returncode == 0, ended.stderr[-1_000:]
    return time.perf_counter() - began


def over_http(case, path, limit, api, log_likelihood):
    """The result must have the library's `log_likelihood`."""
    began = time.perf_counter()
    dataset = api.upload(path.read_bytes(), **case.columns)
    job = api.submit(model=case.model, dataset_id=dataset["id"])
    while not job["finished_at"] and time.perf_counter() - began < limit:
        job = ok(api.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=1"}))
    seconds = time.perf_counter() - began
    api.delete(f"/v1/jobs/{job['id']}")  # which cancels it too
    if not job["finished_at"]:
        raise TimeoutError
    assert job["status"] == "succeeded", job["error"]
    found = job["result"]["log_likelihood"]
    assert math.isclose(found, log_likelihood, rel_tol=1e-6), f"{found} is not {log_likelihood}"
    return seconds
