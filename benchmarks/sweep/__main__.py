"""Time and memory for each response, at default settings. Linux only.

python -m benchmarks.sweep [--seed N] [--cases N] [--most RESPONSES] [--via cli] [--via http]

Everything costs something, so each case counts as its responses plus `FIXED`. The exit status is 1
if any case was late, crashed or did not converge.
"""

import argparse
import sys
import traceback
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.service.steps import ready_service
from benchmarks.sweep.cases import MODELS, draw
from benchmarks.sweep.interfaces import MIB, Library, by_command, over_http

FIXED = 100_000


def measured(case, path, options, library, api):
    """The figures, and any `fault`. A late case counts as having taken the limit."""
    case.write(path)
    row, limit, interface = {}, options.limit, "library"
    try:
        row = library.measure(case, path, limit)
        if "refused" in row:
            return row
        if "cli" in options.via:
            interface = "cli"
            row["cli"] = by_command(case, path, limit)
        if api:
            interface = "http"
            row["http"] = over_http(case, path, limit, api, row["log_likelihood"])
    except TimeoutError:
        return row | {interface: limit, "fault": f"late ({interface})"}
    except Exception:
        traceback.print_exc()
        return row | {"fault": f"crashed ({interface})"}
    return row if row["converged"] else row | {"fault": "did not converge"}


def in_words(row):
    if "refused" in row:
        return f"refused, {row['refused']}"
    names = "library", "cpu", "cli", "http", "MiB", "estimate"
    parts = [f"{name} {row[name]:.2f}" for name in names if name in row]
    parts += [f"{row['iterations']} iterations"] if "iterations" in row else []
    return ", ".join([*parts, row["fault"].upper()] if "fault" in row else parts)


def summarize(rows, clocks):
    schema = dict.fromkeys(["case", "model", "fault"], pl.String)
    schema |= dict.fromkeys(["responses", *clocks, "MiB", "estimate"], pl.Float64)
    table = pl.DataFrame(rows, schema)
    each = {name: pl.col(name) / (pl.col("responses") + FIXED) for name in [*clocks, "MiB"]}
    medians = table.group_by("model", maintain_order=True).agg(
        *(own.median() * (MIB if name == "MiB" else 1e9) for name, own in each.items())
    )
    ratios = [each[name] / each[name].median().over("model") for name in clocks]
    outliers = table.select("case", *ratios, "fault").filter(
        (pl.max_horizontal(clocks) > 10) | pl.col("fault").is_not_null()
    )
    with pl.Config(tbl_rows=-1, tbl_width_chars=200, fmt_str_lengths=110, float_precision=1):
        print(
            "Medians for each response, in nanoseconds and bytes:", medians.rename({"MiB": "bytes"})
        )
        print("Over ten times their model's median, or at fault:", outliers)
    if len(shares := table["estimate"].drop_nulls()):
        low, high = shares.min(), shares.max()
        print(f"The estimate of memory is {low:.2f} to {high:.2f} times what is taken.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="only these cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=6 * len(MODELS))
    parser.add_argument("--most", type=int, default=3_000_000, help="responses in a case")
    parser.add_argument("--via", action="append", choices=["cli", "http"], default=[])
    parser.add_argument("--limit", type=float, default=120, help="seconds for a case, each way")
    options, rows = parser.parse_args(), []
    with TemporaryDirectory() as name, closing(Library()) as library, ExitStack() as stack:
        folder, api = Path(name), None
        if "http" in options.via:
            api = stack.enter_context(ready_service(folder / "service")).new_tenant()
        for number in options.numbers or range(options.cases):
            case = draw(options.seed, number, options.most)
            title = f"{number} {case.name} {case.model['type']}: {', '.join(case.words)}"
            row = measured(case, folder / "responses.csv", options, library, api)
            print(f"{title}, {len(case.table):,} responses: {in_words(row)}", flush=True)
            rows.append({"case": title, "model": case.name, "responses": len(case.table)} | row)
    summarize(rows, ["library", "cpu", *options.via])
    return any("fault" in row for row in rows)


if __name__ == "__main__":
    sys.exit(main())
