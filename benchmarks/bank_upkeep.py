"""What nightly recalibration costs a bank, from reading its log to storing the version.

python -m benchmarks.bank_upkeep year [--items N] [--nights N]
python -m benchmarks.bank_upkeep night [--answers N] [--nights N]

`year` counts the bytes stored for versions, their jobs and flags, without the log. `night` times a
first fit, and then each recalibration after 1% more answers. From the third on a night slims an old
version, from about the tenth it tests for drift, and from the 30th its history is at its longest.
Each learner answers 100 2PL items.
"""

import argparse
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit

from ogive_engine.read.assemble import GivenAnswers, assemble
from ogive_store import attempts, keys, migrate
from ogive_store.banks import appending
from ogive_store.database import Database
from ogive_store.settings import Settings
from ogive_worker.kinds import HANDLERS
from tests.support.banks import BANK, Local
from tests.support.deployments import ok

LENGTH = 100


class Platform:
    def __init__(self, local, n_items):
        self.local, self.random, self.n_persons = local, np.random.default_rng(0), 0
        self.slopes = self.random.lognormal(0, 0.3, n_items)
        self.difficulties = self.random.normal(size=n_items)

    def append(self, n_persons):
        random, n_items = self.random, len(self.slopes)
        person = np.arange(n_persons, dtype=np.uint32).repeat(LENGTH)
        steps = random.integers(1, n_items // LENGTH + 1, (n_persons, LENGTH)).cumsum(axis=1)
        item = ((steps + random.integers(n_items, size=(n_persons, 1))) % n_items).ravel()
        logit = self.slopes[item] * (
            random.normal(size=n_persons)[person] - self.difficulties[item]
        )
        value = (random.random(len(item)) < expit(logit)).astype(np.int8)
        cells = pl.DataFrame({"person": person, "item": item.astype(np.uint32), "value": value})
        persons = pl.DataFrame({"id": [f"p{self.n_persons + at}" for at in range(n_persons)]})
        items = pl.DataFrame({"id": [f"q{at}" for at in range(n_items)]})
        dataset = assemble(
            persons, items, GivenAnswers(cells, may_repeat=False), None, [], layout="long"
        )
        appending.append(self.local.database, self.local.tenant, "algebra", dataset)
        self.n_persons += n_persons

    def recalibrate(self):
        """Gives the seconds of each stage."""
        database, marks = self.local.database, {}
        ok(self.local.post(f"{BANK}/recalibrations"), 202)
        attempt = attempts.claim(database, self.local.settings, "pool")
        note = lambda stage, _: marks.setdefault(stage, time.perf_counter())  # noqa: E731
        assert attempts.succeed(
            database, attempt, HANDLERS[attempt.job.kind](database, attempt, note)
        )
        return dict(zip(marks, np.diff([*marks.values(), time.perf_counter()]), strict=True))

    def stored_bytes(self):
        rows = self.local.rows()
        kept = "bank_versions", "bank_flags", "jobs", "results", "result_chunks"
        values = (value for table in kept for row in rows[table] for value in row)
        return sum(len(value) if isinstance(value, bytes | str) else 8 for value in values)


def year(local, options):
    platform, n_persons = Platform(local, options.items), options.items // 2
    platform.append(n_persons)
    platform.recalibrate()
    first, n_nights = platform.stored_bytes(), options.nights or 365
    print(f"{options.items:,} items, first version: {first / 1e6:.2f} MB")
    for night in range(1, n_nights + 1):
        platform.append(max(n_persons // 100, 1))
        platform.recalibrate()
        if night in (10, 40, 100, n_nights):
            print(f"{night} nights: {platform.stored_bytes() / first:.1f} times that", flush=True)


def night(local, options):
    platform, totals, n_nights = Platform(local, 17_700), [], options.nights or 35
    for n_persons in (options.answers // LENGTH // share for share in [1] + [100] * n_nights):
        platform.append(n_persons)
        stages = platform.recalibrate()
        totals.append(sum(stages.values()))
        parts = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in stages.items())
        print(f"{totals[-1]:.1f} s, {totals[-1] / totals[0]:.2f} of the first: {parts}", flush=True)
    least, median, most = np.quantile(totals[1:], [0, 0.5, 1]) / totals[0]
    print(f"Nights take {least:.2f} to {most:.2f} of the first, with a median of {median:.2f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["year", "night"])
    parser.add_argument("--items", type=int, default=1_000)
    parser.add_argument("--nights", type=int)
    parser.add_argument("--answers", type=int, default=10_000_000)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), database_url=None, broker_url=None)
        with closing(Database(settings)) as database:
            migrate.upgrade(database)
            with database.write() as connection:
                key = keys.create(connection, Local.tenant)
            with Local(database, settings, key) as local:
                local.configure(model={"type": "2pl"})
                {"year": year, "night": night}[options.study](local, options)


if __name__ == "__main__":
    main()
