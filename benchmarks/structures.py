"""Times covariates, dimensions, testlets and raters, from read responses to estimates.

python -m benchmarks.structures
"""

from functools import partial

import numpy as np

from benchmarks.accuracy.structures import Design
from benchmarks.fits import best_time
from benchmarks.workloads import SHAPES, Truth
from ogive_engine import Responses, calibrate

N_PERSONS, N_ITEMS, _ = SHAPES["exam"]
NAMES = np.array([f"item{at + 1}" for at in range(N_ITEMS)])


def exam(acting, rng, **traits):
    """2PL answers, each column of `acting` being the ability behind one run of items."""
    ability = acting.repeat(N_ITEMS // acting.shape[1], axis=1).ravel()
    item = np.tile(np.arange(N_ITEMS), N_PERSONS)
    scores = Truth.random("2pl", N_ITEMS, rng).answer(item, ability, rng)
    return Responses.from_matrix(scores.reshape(N_PERSONS, N_ITEMS), **traits)


def regression(rng):
    x = rng.normal(size=(N_PERSONS, 50))
    ability = x @ rng.normal(0, 0.08, (50, 1)) + rng.normal(0, 0.8, (N_PERSONS, 1))
    covariates = {f"x{at}": column for at, column in enumerate(x.T)}
    return exam(ability, rng, covariates=covariates), {"regression": list(covariates)}


def parts(option, n_parts, shared_sd, own_sd, rng):
    acting = rng.normal(0, shared_sd, (N_PERSONS, 1)) + rng.normal(0, own_sd, (N_PERSONS, n_parts))
    sets = {f"part{at}": own.tolist() for at, own in enumerate(np.split(NAMES, n_parts))}
    return exam(acting, rng), {option: sets}


def raters(rng):
    design = Design("rsm", "raters", n_raters=40, n_persons=5_000, n_items=4)
    return design.draw(rng)[0], {"type": "rsm", "method": "mml"}


CASES = {
    "50 covariates": regression,
    **{f"{n} dimensions": partial(parts, "dimensions", n, 0.87, 0.5) for n in (3, 6, 12)},
    "10 testlets": partial(parts, "testlets", 10, 1.0, 0.6),
    "40 raters": raters,
}

if __name__ == "__main__":
    for name, draw in CASES.items():
        responses, options = draw(np.random.default_rng(1))
        fit = partial(calibrate, responses, {"type": "2pl"} | options)
        bare, whole = best_time(partial(fit, diagnostics="none")), best_time(fit)
        print(f"{name:16} {bare * 1e3:7.0f} ms, diagnostics {(whole - bare) * 1e3:7.0f} ms")
