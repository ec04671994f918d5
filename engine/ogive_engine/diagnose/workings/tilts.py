"""What a conditional fit would gain from other totals, for many replicates side by side.

Each item's chances given the raw score are tilted to its own totals, with the other items at rest.
That ranks the replicates as whole fits would, at a small share of their cost.
"""

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, add_to, filled, load
from ogive_engine.compiled import kernel
from ogive_engine.diagnose.workings.parts import Pooled

_N_CYCLES = 4


def refitting_gain(pooled: Pooled, row: Ints, totals: Floats) -> Floats:
    """In log likelihood. `totals` is (copies of the items, categories, replicates), and `row` is
    each cell's place there.

    Proportional fitting is slow to shift a whole item, so it takes turns with Newton's method.
    """
    groups, (n_rows, size, _) = pooled.groups, totals.shape
    given, odds = (pooled.chances, groups.mass.repeat(groups.lengths), row), np.ones(totals.shape)
    score, copies = (
        np.arange(float(size)),
        (n_rows // len(groups.n_categories), -1, *totals.shape[1:]),
    )
    for _ in range(_N_CYCLES):
        wanted, expected = totals, _tilted(*given, odds)[0]
        if pooled.specification.constraints.shared.size:  # a rating scale's categories move as one
            wanted, expected = (own.reshape(copies).sum(axis=1) for own in (wanted, expected))
        odds *= (wanted / (expected + 1e-300)).repeat(n_rows // len(wanted), axis=0)
        expected, variance, _ = _tilted(*given, odds)
        shift = (score @ (totals - expected) / (variance + 1e-9)).clip(-1, 1)
        odds *= np.exp(shift[:, None] * score[:, None])
    return (totals * np.log(odds + 1e-300)).sum(axis=(0, 1)) - _tilted(*given, odds)[2]  # type: ignore[no-any-return]


@kernel
def _tilted(
    chances: Floats, mass: Floats, row: Ints, odds: Floats
) -> tuple[Floats, Floats, Floats]:
    """The expected totals, the variance of each row's points, and Σ mass · log normaliser."""
    n_rows, size, n_replicates = odds.shape
    expected, variance = np.zeros(odds.shape), np.zeros((n_rows, n_replicates))
    logs = np.zeros(n_replicates)
    for cell, own in enumerate(row):
        for at in range(0, n_replicates, WIDTH):
            whole = first = second = filled(0.0)
            for x in range(size):
                term = load(odds, (own, x, at)) * chances[cell, x]
                whole, first, second = whole + term, first + term * x, second + term * (x * x)
            share = mass[cell] / whole
            for x in range(size):
                add_to(expected, (own, x, at), load(odds, (own, x, at)) * share * chances[cell, x])
            add_to(variance, (own, at), (second - first * first / whole) * share)
            add_to(logs, at, blocks.log(whole) * mass[cell])
    return expected, variance, logs
