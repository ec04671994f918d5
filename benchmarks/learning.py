"""What an ability that changes costs, from arrays to estimates, and what predictions cost.

python -m benchmarks.learning [auto] [lengths] [predictions] [platform] [LOG.csv …]

A LOG has the columns person, item, skill, time and score. With a column `part`, the learners marked
`test` are held out, and each of their answers is predicted from their earlier ones.
"""

import resource
import sys
import time

import numpy as np
import polars as pl
from scipy.stats import rankdata

from benchmarks.workloads import SHAPES
from ogive_engine import Predictor, Responses, calibrate
from tests.support.learners import course, practice


def best(work, rounds=3):
    """The least seconds, and the outcome."""
    seconds = []
    for _ in range(rounds):
        start, outcome = time.perf_counter(), work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), outcome


def fit(columns, ability="auto"):
    model = {"type": "2pl", "ability": ability}
    return calibrate(Responses.from_records(**columns), model, diagnostics="none")


def auto():
    logs = {
        "3,000 × 100 of 300 items": course(3_000, 300, 100, gain=0).columns,
        "20,000 × 50 of 1,000 items, on the clock": practice(np.full(20_000, 50), 1_000, gain=0),
    }
    for name, columns in logs.items():
        constant = best(lambda: fit(columns, "constant"))[0]  # noqa: B023
        seconds, result = best(lambda: fit(columns))  # noqa: B023
        print(
            f"Nobody changes, {name}: {result.model.ability} in {seconds:.2f} s, "
            f"{seconds / constant:.1f} × the constant fit"
        )


def lengths():
    logs = {"2,000 × 50": [50] * 2_000, "20,000 × 50": [50] * 20_000}
    for name, sizes in (logs | {"2,000 × 50 and 1 × 100,000": [50] * 2_000 + [100_000]}).items():
        columns = practice(np.array(sizes), 500)
        seconds, result = best(lambda: fit(columns, "changing"), 1)  # noqa: B023
        print(
            f"{name}: {seconds:.2f} s, {result.iterations} iterations, "
            f"{1e6 * seconds / sum(sizes):.1f} µs an answer"
        )


def predictions():
    columns = practice(np.array([10, 10_000] + [200] * 2_000), 5_000)
    predictor = Predictor(fit(columns | {"skill": columns["item"] % 100}, "changing"))
    states = predictor.states({name: column[:10_010] for name, column in columns.items()})
    record = [{"item": "7", "score": 1}]
    for state in states.values():
        tasks = {
            "a prediction": lambda: predictor.forecast(state, predictor.select(["7"])),  # noqa: B023
            "an answer": lambda: predictor.advance(state, record),  # noqa: B023
            "5,000 items": lambda: predictor.forecast(state),  # noqa: B023
        }
        costs = ", ".join(
            f"{name} {1e6 * best(task, 200)[0]:.0f} µs" for name, task in tasks.items()
        )
        print(f"After {state.n_answers:,} answers ({len(state.to_bytes()):,} bytes): {costs}")


def platform():
    n_persons, n_items, _ = SHAPES["platform"]
    sizes = np.random.default_rng(1).lognormal(3.5, 1.0, n_persons).clip(3, n_items // 2)
    columns = practice(sizes.astype(np.int64), n_items)
    seconds, result = best(lambda: fit(columns), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{result.n_responses:,} answers: {result.model.ability} in {seconds:.0f} s, "
        f"{result.iterations} iterations, {peak:.1f} GiB with the arrays"
    )


def held_out(path):
    log = pl.read_csv(path)
    is_test = log["part"] == "test" if "part" in log else log["person"].hash() % 5 == 0
    names = "person", "item", "score", "time", "skill"
    train, test = (
        {name: log.filter(~is_test)[name].to_numpy() for name in names},
        log.filter(is_test),
    )
    seconds, result = best(lambda: fit(train))
    chance, right = (
        Predictor(result).predict(test)["expected"].to_numpy(),
        test["score"].to_numpy() == 1,
    )
    auc = (rankdata(chance)[right].mean() - (right.sum() + 1) / 2) / (~right).sum()
    loss = -np.log(np.where(right, chance, 1 - chance)).mean()
    by_size, by_width = 10 * (rankdata(chance, "ordinal") - 1) // len(chance), 10 * chance
    print(
        f"{path}: AUC {auc:.4f}, log loss {loss:.4f}; {seconds:.2f} s, "
        f"{result.iterations} iterations"
    )
    for name, tenth in ("of the answers", by_size), ("of the range", by_width):
        print(f"  Tenths {name}: {gaps(test['person'], right - chance, tenth.astype(int))}")


def gaps(person, residual, tenth):
    """Observed less predicted in each tenth, with its error over learners, and its answers."""
    gap, table = pl.col("residual").mean(), pl.DataFrame({"person": person, "residual": residual})
    found = []
    for own in np.unique(tenth):
        rows = table.filter(tenth == own)
        sums = rows.with_columns(pl.col("residual") - gap).group_by("person").sum()["residual"]
        error = np.linalg.norm(sums) / len(rows)
        found.append(f"{rows['residual'].mean():+.3f} ± {error:.3f} ({len(rows)})")
    return ", ".join(found)


if __name__ == "__main__":
    fit(course(skill_sd=1).columns)  # loads the kernels
    parts = {part.__name__: part for part in (auto, lengths, predictions, platform)}
    for name in sys.argv[1:] or ["auto", "lengths", "predictions"]:
        parts[name]() if name in parts else held_out(name)
