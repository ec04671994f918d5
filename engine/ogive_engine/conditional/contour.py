"""The conditional likelihood of one score group, by a few terms of a Fourier sum.

At the ability whose expected raw score is the observed r, let item j have the characteristic
function φ_j, and the raw score their product φ. Over the frequencies t = 2πk/n,

    P(r) = Σ φ(t)·exp(−irt)/n        P(x | r) = p_x · Σ φ(t)/φ_j(t) · exp(i(x − r)t) / (n·P(r))

but for the chance of a score n or more from r. However many points the test has, φ is usually
negligible after a dozen frequencies. Both errors are bounded, so odd items only cost more terms.
"""

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats
from ogive_engine.blocks import WIDTH, add_to, filled, load, store
from ogive_engine.compiled import bare, bare_kernel, kernel

_NEGLIGIBLE = 25.0  # minus the log of what may be left out


@kernel
def condition_exactly(p: Floats, length: int, score: int, work: Floats) -> float:
    """Turns a group's chances at θ, (categories, items), into those given its `score`, and gives
    log P(score). `work` is as in `Scratch`."""
    size = len(p)
    apart, phases, variance = np.zeros(size), np.empty((2, size)), 0.0
    for gap in range(1, size):
        apart[gap] = _chance_apart(p, length, gap)
        variance += apart[gap] * gap**2
    # Bernstein's inequality. An odd period has no frequency that is its own mirror image.
    linear = _NEGLIGIBLE * (size - 1) / 3
    period = int(linear + np.sqrt(linear**2 + 2 * _NEGLIGIBLE * variance) + size) | 1
    whole = 1.0  # the term of frequency 0
    for x in range(size):
        for at in range(0, length, WIDTH):
            store(work, (x, at), filled(1.0))
    first = np.exp(2j * np.pi / period)
    turn = 1.0 + 0j
    for k in range(1, period // 2 + 1):
        turn *= first
        phase, decay = 1.0 + 0j, 0.0
        for x in range(size):
            phases[0, x], phases[1, x] = phase.real, phase.imag
            phase, decay = phase * turn, decay + apart[x] * (1 - phase.real)
        if decay < _NEGLIGIBLE:  # |φ| is at most exp(−decay)
            weight = 2 * np.exp(-2j * np.pi * (k * score % period) / period)
            whole += _add_frequency(p, length, phases, weight, work)
    for x in range(size):
        for at in range(0, length, WIDTH):
            # A category that the score allows must not come out at 0 or below.
            factor = blocks.maximum(load(work, (x, at)) / whole, 1e-30)
            store(p, (x, at), load(p, (x, at)) * factor)
    return np.log(whole / period)  # type: ignore[no-any-return]


@bare
def _chance_apart(p: Floats, length: int, gap: int) -> float:
    """Over the items, Σ P(a second answer would be `gap` points above the first)."""
    summed = filled(0.0)
    for x in range(gap, len(p)):
        for at in range(0, length, WIDTH):
            summed = summed + load(p, (x, at)) * load(p, (x - gap, at))
    return blocks.total(summed)  # type: ignore[no-any-return]


@bare_kernel
def _add_frequency(p: Floats, length: int, phases: Floats, weight: complex, work: Floats) -> float:
    """Adds this frequency's term to each category's sum in `work`, and gives that of P(r)."""
    size, real, imaginary = len(p), filled(1.0), filled(0.0)
    for at in range(0, length, WIDTH):
        cos, sin = load(p, (0, at)), filled(0.0)
        for x in range(1, size):
            cos, sin = cos + load(p, (x, at)) * phases[0, x], sin + load(p, (x, at)) * phases[1, x]
        real, imaginary = real * cos - imaginary * sin, real * sin + imaginary * cos
        share = 1.0 / (cos * cos + sin * sin + 1e-300)
        store(work, (size, at), cos * share)
        store(work, (size + 1, at), sin * share)
    spare = work.shape[1] - WIDTH
    store(work, (size, spare), real)
    store(work, (size + 1, spare), imaginary)
    for lane in range(spare, spare + WIDTH):
        weight *= complex(work[size, lane], work[size + 1, lane])
    for at in range(0, length, WIDTH):
        cos, sin = load(work, (size, at)), load(work, (size + 1, at))
        real = cos * weight.real + sin * weight.imag
        imaginary = cos * weight.imag - sin * weight.real
        for x in range(size):
            add_to(work, (x, at), real * phases[0, x] - imaginary * phases[1, x])
    return weight.real
