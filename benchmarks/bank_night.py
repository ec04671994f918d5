"""Times a night that adds 1% to a large log, against the bank's first version of that log.

python -m benchmarks.bank_night [--answers N] [--ability constant|changing]
"""

import argparse
import time

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.bank_simulations import START
from ogive_engine.banks.log import Log, ticks
from ogive_engine.link.recalibration import recalibrate

LENGTH, TONIGHT, N_ITEMS = 100, 10, 5_000


def simulated(n_answers, gain):
    """Learners answer 100 items, ten a day. The last day of a tenth of them is the second batch."""
    random, n_persons = np.random.default_rng(0), n_answers // LENGTH
    slope, difficulty = random.lognormal(0, 0.25, N_ITEMS), random.normal(0, 1, N_ITEMS)
    person, place = np.divmod(np.arange(n_persons * LENGTH, dtype=np.int32), LENGTH)
    strides = random.integers(1, 2 * N_ITEMS // LENGTH, (n_persons, LENGTH), np.int32)
    first = random.integers(N_ITEMS, size=(n_persons, 1), dtype=np.int32)
    item = ((first + strides.cumsum(axis=1, dtype=np.int32)) % N_ITEMS).ravel()
    ability = random.normal(size=n_persons)[person] + gain * place / LENGTH
    score = random.random(len(item)) < expit(slope[item] * (ability - difficulty[item]))
    seconds = 86_400 * (place // TONIGHT).astype(np.int64) + 30 * place
    batch = 1 + ((person % 10 == 0) & (place >= LENGTH - TONIGHT))
    ids = pl.Series(np.arange(n_persons)).cast(pl.String), [str(at) for at in range(N_ITEMS)]
    columns = person, item, score.astype(np.int8), ticks(START) + 1_000_000 * seconds
    return Log(*ids, *columns, batch.astype(np.uint32))


def timed(log):
    history, began = log.where(log.batch == 1), time.perf_counter()
    first, scale = recalibrate(history, {"type": "2pl"})
    between = time.perf_counter()
    recalibrate(log, {"type": "2pl"}, scale, version=2)
    return first.model.ability, between - began, time.perf_counter() - between


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=int, default=10_000_000)
    parser.add_argument("--ability", choices=["constant", "changing"], default="constant")
    options = parser.parse_args()
    gain = float(options.ability == "changing")
    timed(simulated(50_000, gain))  # loads the kernels
    ability, whole, night = timed(simulated(options.answers, gain))
    print(f"{ability}: first version {whole:.1f} s, night {night:.1f} s, share {night / whole:.2f}")


if __name__ == "__main__":
    main()
