"""How far expectation propagation ends from the maximum of the exact likelihood, on a grid."""

import numpy as np

from benchmarks.workloads import Truth
from ogive_engine import calibrate

# The option, the number of sets, and the items in each.
CELLS = {
    "2 dimensions of 4": ("dimensions", 2, 4),
    "2 dimensions of 10": ("dimensions", 2, 10),
    "4 testlets of 3": ("testlets", 4, 3),
    "3 testlets of 8": ("testlets", 3, 8),
}
_N_PERSONS, _CORRELATION, _TESTLET_SD = 2_000, 0.7, 0.8
_NODES, _NUDGE = np.linspace(-8, 8, 65), 1e-5


def run(name, replications):
    """The largest distances in any replication."""
    found = np.abs([_distances(*CELLS[name], seed) for seed in range(replications)]).max(axis=0)
    names = "log likelihood", "items, in SEs", "correlation or SDs"
    return [f"{kind} {value:.3f}" for kind, value in zip(names, found, strict=True)]


def _distances(option, n_sets, size, seed):
    rng, n_items = np.random.default_rng(seed), n_sets * size
    common, own = (
        (1, _TESTLET_SD) if option == "testlets" else np.sqrt([_CORRELATION, 1 - _CORRELATION])
    )
    ability = common * rng.normal(size=(_N_PERSONS, 1)) + own * rng.normal(
        size=(_N_PERSONS, n_sets)
    )
    item = np.tile(np.arange(n_items), _N_PERSONS)
    matrix = Truth.random("2pl", n_items, rng).answer(
        item, ability.repeat(size, axis=1).ravel(), rng
    )
    matrix = matrix.reshape(_N_PERSONS, n_items)
    sets = {f"set{k}": [f"item{k * size + at + 1}" for at in range(size)] for k in range(n_sets)}
    result = calibrate(matrix, {"type": "2pl", option: sets}, diagnostics=[])
    spreads = (
        [one.sd for one in result.testlets] if result.testlets else [result.correlations[0][1]]
    )
    point = np.append([(one.discrimination, one.intercept) for one in result.items], spreads)

    def by_person(point):
        """Given a common factor, the sets are independent."""
        slopes, intercepts = point[: 2 * n_items].reshape(-1, 2).T
        logits = slopes[:, None] * _NODES + intercepts[:, None]
        common, sds = 1, point[2 * n_items :]
        if option == "dimensions":
            common, sds = np.sqrt(point[-1]), np.sqrt([1 - point[-1]] * 2)
        given = _normal(_NODES)
        for at, sd in zip(np.split(np.arange(n_items), n_sets), sds, strict=True):
            logs = matrix[:, at] @ logits[at] - np.logaddexp(0, logits[at]).sum(axis=0)
            given = given * (np.exp(logs) @ _normal((_NODES[:, None] - common * _NODES) / sd))
        return np.log(given.sum(axis=1))

    # One scoring step from so near reaches the maximum.
    at_point = by_person(point)
    scores = (
        np.array([by_person(point + _NUDGE * e) - at_point for e in np.eye(len(point))]) / _NUDGE
    )
    covariance = np.linalg.inv(scores @ scores.T)
    step = covariance @ scores.sum(axis=1)
    return (
        by_person(point + step).sum() - result.log_likelihood,
        np.abs(step / np.sqrt(covariance.diagonal()))[: 2 * n_items].max(),
        np.abs(step[2 * n_items :]).max(),
    )


def _normal(z):
    density = np.exp(-z * z / 2)
    return density / density.sum(axis=0)
