"""Ridgelines and modes of a logistic mixture.

The ridge point x*(α) maximises Σ α_i log f_i, which is strictly concave. Every stationary point
of the mixture is a ridge point, so a lattice of them gives the starts from which modes are sought.
"""

from collections.abc import Callable
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.mixtures.logistic.distribution import Mixture, Terms
from ogive_engine.schema.logistic_mixtures import Ridgeline

_LATTICE_POINTS = 400
_LATTICE_STEPS, _RIDGE_STEPS, _MODE_STEPS = 10, 80, 50
# Between distant components the ridge moves almost entirely within a narrow band of α, so each
# round halves the longest segments of the curve. Many pairs in many dimensions get fewer rounds.
_FIRST_POINTS, _MAX_ROUNDS, _SPLITS, _BUDGET = 9, 10, 4, 1_200
_SAME_MODE = 5e-3  # In scales.


class _Local(NamedTuple):
    value: Floats  # (n,)
    gradient: Floats  # (n, D)
    curvature: Floats  # (n, D, D): minus the Hessian


def modes_and_ridgelines(mixture: Mixture) -> tuple[list[list[float]], list[Ridgeline]]:
    origin, unit = (
        mixture.locations[mixture.scales.sum(axis=1).argmin()],
        mixture.scales.min(axis=0),
    )
    standard = Mixture(mixture.weights, (mixture.locations - origin) / unit, mixture.scales / unit)
    size = len(mixture.weights)
    if size == 1:
        return mixture.locations.tolist(), []
    pairs = np.array(list(combinations(range(size), 2)))
    alphas, points, settled = _trace(standard, pairs)
    heights = standard.log_density(np.concatenate(points)).reshape(alphas.shape)
    padded = np.pad(heights, ((0, 0), (1, 1)), constant_values=-np.inf)
    peaks = points[(heights >= padded[:, :-2]) & (heights > padded[:, 2:])]
    modes = _modes(standard, np.vstack([peaks, _lattice(standard)]))
    ridgelines = [
        Ridgeline(
            components=pair,
            alpha=alphas[row, kept].tolist(),
            points=(origin + unit * points[row, kept]).tolist(),
            log_density=(heights[row, kept] - np.log(unit).sum()).tolist(),
        )
        for row, (pair, kept) in enumerate(zip(pairs.tolist(), settled, strict=True))
    ]
    return sorted((origin + unit * modes).tolist()), ridgelines


def _trace(mixture: Mixture, pairs: Ints) -> tuple[Floats, Floats, Mask]:
    """α (pairs, n) and x*(α) (pairs, n, D) along each pair's ridgeline, and which were found.

    Between components that are thousands of scales apart, Newton can run out of steps.
    """
    first, second = np.eye(len(mixture.weights))[pairs.T, None]
    rows = np.arange(len(pairs))[:, None]

    def shares(alphas: Floats) -> Floats:
        return np.concatenate(first + alphas[..., None] * (second - first))

    def solve(alphas: Floats, starts: Floats) -> Floats:
        found = _ridge_points(mixture, shares(alphas), np.concatenate(starts), _RIDGE_STEPS)
        return found.reshape(starts.shape)

    alphas = np.tile(np.linspace(0, 1, _FIRST_POINTS), (len(pairs), 1))
    points = solve(alphas, (shares(alphas) @ mixture.locations).reshape(*alphas.shape, -1))
    units = mixture.scales[pairs].mean(axis=1)[:, None]
    for _ in range(min(_MAX_ROUNDS, _BUDGET // units.size)):
        lengths = np.linalg.norm(np.diff(points, axis=1) / units, axis=2) + 1e-3 * np.diff(alphas)
        left = np.argsort(-lengths.round(6), axis=1, kind="stable")[:, :_SPLITS]
        middles = (alphas[rows, left] + alphas[rows, left + 1]) / 2
        found = solve(middles, (points[rows, left] + points[rows, left + 1]) / 2)
        alphas, points = np.hstack([alphas, middles]), np.hstack([points, found])
        order = alphas.argsort(axis=1)
        alphas, points = alphas[rows, order], points[rows, order]
    terms = mixture.terms(np.concatenate(points))
    gradient, _ = _average_derivatives(mixture, terms, shares(alphas).T)
    return alphas, points, np.abs(gradient).max(axis=1).reshape(alphas.shape) < 1e-5


def _lattice(mixture: Mixture) -> Floats:
    size = len(mixture.weights)
    parts = max(m for m in range(1, 13) if comb(m + size - 1, m) <= _LATTICE_POINTS)
    shares = np.eye(size)[list(combinations_with_replacement(range(size), parts))].mean(axis=1)
    return _ridge_points(mixture, shares, shares @ mixture.locations, _LATTICE_STEPS)


def _ridge_points(mixture: Mixture, shares: Floats, starts: Floats, steps: int) -> Floats:
    def local(points: Floats, rows: Ints) -> _Local:
        terms, alpha = mixture.terms(points), shares[rows].T
        # log T, from whichever of its terms is largest, since the others may underflow.
        top = np.maximum(-terms.z.min(axis=1), 0)
        log_t = top - np.log(np.maximum(terms.p.max(axis=1), 1 - terms.p.sum(axis=1)))
        value = -(alpha * (terms.z.sum(axis=1) + terms.power * log_t)).sum(axis=0)
        return _Local(value, *_average_derivatives(mixture, terms, alpha))

    return _maximise(local, starts, 1 + np.ptp(mixture.locations, axis=0).max() / 4, steps)


def _modes(mixture: Mixture, starts: Floats) -> Floats:
    def local(points: Floats, rows: Ints) -> _Local:
        terms = mixture.terms(points)
        gradient, curvature = _average_derivatives(mixture, terms, terms.memberships)
        deviation = (terms.v / mixture.scales[..., None]).transpose(2, 1, 0) - gradient[..., None]
        spread = (deviation * terms.memberships.T[:, None]) @ deviation.transpose(0, 2, 1)
        return _Local(terms.log_density, gradient, curvature - spread)

    points = _maximise(local, starts, 1, _MODE_STEPS)
    height, gradient, curvature = local(points, np.arange(len(points)))
    widths = 1 / (mixture.terms(points).memberships.T @ (1 / mixture.scales))
    least = np.linalg.eigvalsh(curvature * widths[:, None] * widths[..., None])[:, 0]
    is_top = (least > -1e-9) & (np.abs(gradient * widths).max(axis=1) < 1e-4)
    is_top[height.argmax()] = True
    kept: list[int] = []
    for row in np.argsort(-height):
        distances = (np.abs(points[kept] - points[row]) / widths[row]).max(axis=1)
        if is_top[row] and (distances > _SAME_MODE).all():
            kept.append(row)
    return points[kept]


def _average_derivatives(mixture: Mixture, terms: Terms, shares: Floats) -> tuple[Floats, Floats]:
    """The gradient and curvature of Σ shares_i log f_i at each point, with shares (K, n)."""
    scales = mixture.scales[..., None]
    gradient = np.einsum("in,idn->nd", shares, terms.v / scales)
    rates = (terms.p / scales).transpose(2, 1, 0)
    weighted = rates * (shares * terms.power).T[:, None]
    diagonal = (weighted / mixture.scales.T).sum(axis=2)
    outer = weighted @ rates.transpose(0, 2, 1)
    return gradient, diagonal[..., None] * np.eye(gradient.shape[1]) - outer


def _maximise(
    local: Callable[[Floats, Ints], _Local], starts: Floats, reach: float, steps: int
) -> Floats:
    """Damped Newton from many starts at once, each within its own trust radius."""
    points, active = starts.copy(), np.arange(len(starts))
    here, radius = local(points, active), np.full(len(points), reach, float)
    for _ in range(steps):
        gradient = here.gradient[active]
        damping = np.linalg.norm(gradient, axis=1) / radius[active]
        curvature = here.curvature[active]
        damping += 1e-14 * np.abs(curvature).max(axis=(1, 2)) + 1e-30
        damped = curvature + damping[:, None, None] * np.eye(points.shape[1])
        step = np.linalg.solve(damped, gradient[..., None])[..., 0]
        there = local(points[active] + step, active)
        promise, gain = (step * gradient).sum(axis=1), there.value - here.value[active]
        noise = 1e-14 * (1 + np.abs(there.value))
        # Where the density is not concave, a step with too little damping heads for a saddle.
        better = (promise >= 0) & (gain >= promise / 10 - noise)
        points[active[better]] += step[better]
        for old, new in zip(here, there, strict=True):
            old[active[better]] = new[better]
        length = np.minimum(np.linalg.norm(step, axis=1), radius[active])
        radius[active] = np.where(better, np.maximum(radius[active], 4 * length), length / 4)
        active = active[np.abs(promise) > noise]
        if not len(active):
            break
    return points
