"""Reading a CSV file, ready to fit, beside polars' bare `read_csv` of the same file.

python -m benchmarks.reading [SHAPE …] [--memory]
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from ogive_engine.read.file import read_file

ROUNDS = 3
ROWS_PER_WRITE = 2_000_000


def write_log(path: Path, n_rows: int, n_persons: int, session: int, timed: bool = False) -> None:
    """Persons answer `session` of 20,000 items in a row; 1 shuffles the rows completely."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, n_rows, ROWS_PER_WRITE):
            size = min(ROWS_PER_WRITE, n_rows - start)
            rows = pl.DataFrame(
                {
                    "user_id": random.integers(n_persons, size=size // session).repeat(session),
                    "question_id": random.integers(20_000, size=size),
                    "correct": random.integers(2, size=size),
                }
            ).with_columns(
                user_id=pl.format("student-{}", "user_id"),
                question_id=pl.format("question-{}", "question_id"),
            )
            if timed:
                rows = rows.with_columns(timestamp=1_700_000_000 + start + pl.row_index())
            rows.write_csv(file, include_header=start == 0)


def write_exam(path: Path) -> None:
    scores = pl.DataFrame(np.random.default_rng(0).integers(2, size=(20_000, 60)))
    scores.select(pl.format("p{}", pl.row_index()).alias("person"), pl.all()).write_csv(path)


SHAPES: dict[str, Callable[[Path], None]] = {
    "exam": write_exam,
    "log": lambda path: write_log(path, 10_000_000, 200_000, session=10),
    "shuffled-log": lambda path: write_log(path, 10_000_000, 200_000, session=1),
    "platform": lambda path: write_log(path, 54_000_000, 1_000_000, session=10, timed=True),
}


def compare(path: Path) -> str:
    tasks = {
        "polars": lambda: pl.read_csv(path, infer_schema=False),
        "ogive": lambda: read_file(path).responses(),
    }
    best = dict.fromkeys(tasks, float("inf"))
    for _ in range(ROUNDS):
        for name, task in tasks.items():
            start = time.perf_counter()
            task()
            best[name] = min(best[name], time.perf_counter() - start)
    ratio = best["ogive"] / best["polars"]
    return f"polars {best['polars']:.3f} s, ogive {best['ogive']:.3f} s, ratio {ratio:.1f}"


def peak_memory(path: Path) -> str:
    start = time.perf_counter()
    read_file(path)
    gibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"read in {time.perf_counter() - start:.1f} s, peak {gibibytes:.2f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["exam", "log", "shuffled-log"])
    parser.add_argument("--memory", action="store_true", help="report a fresh process's peak")
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            path = Path(folder, "responses.csv")
            SHAPES[shape](path)
            outcome = fresh.submit(peak_memory if arguments.memory else compare, path).result()
            print(f"{shape} ({path.stat().st_size / 1e6:,.0f} MB): {outcome}", flush=True)


if __name__ == "__main__":
    main()
