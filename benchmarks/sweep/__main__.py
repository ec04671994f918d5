"""Time and memory for each response, at default settings. Linux only.

python -m benchmarks.sweep [--seed N] [--cases N] [--most RESPONSES] [--via cli] [--via http]

Everything costs something, so each case counts as its responses plus `FIXED`.
"""

import argparse
import ctypes
import json
import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.service.steps import ready_service
from benchmarks.sweep.cases import MODELS, draw
from ogive_engine import InputError, calibrate, costs, read_file
from ogive_engine.read.options import ReadOptions
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.warm_up import warm_up
from tests.support.processes import OGIVE

FIXED = 100_000
MIB = 2**20


def resident(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def in_library(case, dataset):
    """Seconds, and the bytes that the call adds to the process at its peak."""
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, began = resident("VmRSS"), time.perf_counter()
    result = calibrate(dataset, case.model)
    return time.perf_counter() - began, resident("VmHWM") - before, result


def by_command(case, path):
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
    began = time.perf_counter()
    subprocess.run([*OGIVE, "calibrate", path, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def over_http(case, path, api):
    began = time.perf_counter()
    dataset = api.upload(path.read_bytes(), **case.columns)
    api.run(model=case.model, dataset_id=dataset["id"])
    return time.perf_counter() - began


def measured(case, path, via, api, idle):
    case.write(path)
    dataset = read_file(path, ReadOptions(**case.columns))
    seconds, added, result = in_library(case, dataset)
    estimate = costs.estimated_bytes(dataset.summary.size, CalibrationRequest(model=case.model))
    row = {"library": seconds, "MiB": added / MIB, "estimate": estimate / (idle + added)}
    if "cli" in via:
        row["cli"] = by_command(case, path)
    if api:
        row["http"] = over_http(case, path, api)
    return row, f"{result.iterations} iterations" + " and no end" * (not result.converged)


def summarize(rows, interfaces):
    each = {name: pl.col(name) / (pl.col("responses") + FIXED) for name in [*interfaces, "MiB"]}
    table = pl.DataFrame(rows)
    medians = table.group_by("model", maintain_order=True).agg(
        *(own.median() * (MIB if name == "MiB" else 1e9) for name, own in each.items())
    )
    times = table.with_columns(
        (own / own.median().over("model")) for own in map(each.get, interfaces)
    )
    with pl.Config(tbl_rows=-1, tbl_width_chars=200, fmt_str_lengths=90, float_precision=1):
        print(
            "Medians for each response, in nanoseconds and bytes:", medians.rename({"MiB": "bytes"})
        )
        print(
            "Over ten times their model's median:", times.filter(pl.max_horizontal(interfaces) > 10)
        )
    low, high = table["estimate"].min(), table["estimate"].max()
    print(f"The estimate of memory is {low:.2f} to {high:.2f} times what is taken.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="only these cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=6 * len(MODELS))
    parser.add_argument("--most", type=int, default=3_000_000, help="responses in a case")
    parser.add_argument("--via", action="append", choices=["cli", "http"], default=[])
    options, rows = parser.parse_args(), []
    warm_up()
    idle = resident("VmRSS")
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder, api = Path(name), None
        if "http" in options.via:
            api = stack.enter_context(ready_service(folder / "service")).new_tenant()
        for number in options.numbers or range(options.cases):
            case = draw(options.seed, number, options.most)
            title = f"{number} {case.name} {case.model['type']}: {', '.join(case.words)}"
            try:
                row, ending = measured(case, folder / "responses.csv", options.via, api, idle)
            except InputError as refusal:
                print(f"{title}: refused, {refusal.code}", flush=True)
                continue
            figures = ", ".join(f"{name} {figure:.2f}" for name, figure in row.items())
            print(f"{title}, {len(case.table):,} responses: {figures}, {ending}", flush=True)
            rows.append({"case": title, "model": case.name, "responses": len(case.table)} | row)
    summarize(rows, ["library", *options.via])


if __name__ == "__main__":
    main()
