"""The distribution of a raw score under any item model, mixed over nodes of ability.

A sum of independent scores has the product of their characteristic functions. So the work is
those products and one inverse Fourier transform, exact to about 1e-16 in absolute terms. The nodes
are a whole number of SIMD blocks.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from ogive_engine import blocks
from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.blocks import WIDTH, Block, add_to, filled, load, store
from ogive_engine.compiled import bare, kernel
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.integrate.grid import Grid
from ogive_engine.items.parameters import Items

_ROUNDING = 1e-15


def quadrature(items: Items, populations: Populations, length: int) -> tuple[Floats, Floats]:
    """Nodes fine enough for the score on `length` items, and weights (populations, nodes)."""
    steepness = float(np.sqrt(np.mean(items.slopes**2 * (items.n_categories - 1) ** 1.5)))
    grid = Grid.covering(items, populations, spacing=2.2 / (steepness * np.sqrt(length) + 1e-9))
    return grid.nodes, np.exp(grid.log_weights(populations))


def score_given_ability(p: Floats, highest: int) -> Floats:
    """From category probabilities (items, categories, nodes) to (nodes, scores)."""
    transform = _transform(np.ascontiguousarray(p), *_phases(p.shape[1], highest))
    return _inverted(transform[0] + 1j * transform[1], highest, axis=0).T.clip(0)


def chances_by_score(
    groups: ScoreGroups, items: Items, population: Ints, populations: Populations
) -> Floats:
    """P(category | raw score) as (cells, categories), for the populations that took each form."""
    responses = groups.responses
    nodes, weights = quadrature(items, populations, int(groups.lengths.max(initial=1)))
    p, chances = items.curves(nodes).p, np.empty(groups.counts.shape)
    for form in np.unique(groups.form).tolist():
        own, (first, last) = (
            responses.items_of(form),
            np.searchsorted(groups.form, [form, form + 1]),
        )
        takers = slice(None) if responses.n_forms == 1 else responses.person_form == form
        mix = np.bincount(population[takers], responses.mass[takers], len(weights))
        highest = int((items.n_categories[own] - 1).sum())
        joint = _category_and_score(p[own], mix @ weights / mix.sum(), highest)
        cells = (
            joint[:, :, groups.score[first:last]].clip(0).transpose(2, 0, 1).reshape(-1, p.shape[1])
        )
        chances[groups.start[first] : groups.start[last]] = cells
    return chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)  # type: ignore[no-any-return]


def means_by_matching_score(p: Floats, is_matched: Mask, weights: Floats, highest: int) -> Floats:
    """E(an item's category | the score on it and the matched items): (groups, items, scores).

    `weights` is (groups, nodes), and `highest` the top score on the matched items alone. Many
    groups' weights are mixes of a few, so only those are worked out.
    """
    basis, size = orth(weights.T, 1e-10).T.copy(), p.shape[1]
    joint = np.zeros((len(basis), len(p), size, highest + size))
    for own, mix in zip(joint, basis, strict=True):
        own[is_matched, :, : highest + 1] = _category_and_score(p[is_matched], mix, highest)
    if not is_matched.all():
        beside = (p[~is_matched] * basis[:, None, None]) @ score_given_ability(
            p[is_matched], highest
        )
        for x in range(size):
            joint[:, ~is_matched, x, x : x + highest + 1] = beside[:, :, x]
    points, chance = (
        np.tensordot(weights @ basis.T, own, 1)
        for own in (np.arange(float(size)) @ joint, joint.sum(axis=2))
    )
    return (points / np.maximum(chance, _ROUNDING)).clip(0, size - 1)  # type: ignore[no-any-return]


def _category_and_score(p: Floats, weights: Floats, highest: int) -> Floats:
    """P(an item's category, the raw score): (items, categories, scores)."""
    cos, sin = _phases(p.shape[1], highest)
    others = _transforms_of_others(np.ascontiguousarray(p), weights, cos, sin)
    return _inverted(others * (cos + 1j * sin).T, highest)


@lru_cache(maxsize=64)
def _phases(n_categories: int, highest: int) -> tuple[Floats, Floats]:
    """The real and imaginary part of each category's transform: (frequencies, categories)."""
    angles = -2 * np.pi * np.outer(np.fft.rfftfreq(highest + 1), np.arange(n_categories))
    return np.cos(angles), np.sin(angles)


def _inverted(transform: NDArray[np.complex128], highest: int, axis: int = -1) -> Floats:
    chances = np.fft.irfft(transform, highest + 1, axis)
    return np.where(np.abs(chances) > _ROUNDING, chances, 0.0)


@bare
def _times_item(
    real: Block,
    imaginary: Block,
    p: Floats,
    item: int,
    node: int,
    cos: Floats,
    sin: Floats,
    at: int,
) -> tuple[Block, Block]:
    """Multiplies by an item's characteristic function at one frequency, for a block of nodes."""
    own_real = own_imaginary = filled(0.0)
    for x in range(p.shape[1]):
        chance = load(p, (item, x, node))
        own_real, own_imaginary = (
            own_real + chance * cos[at, x],
            own_imaginary + chance * sin[at, x],
        )
    return real * own_real - imaginary * own_imaginary, real * own_imaginary + imaginary * own_real


@kernel
def _transform(p: Floats, cos: Floats, sin: Floats) -> Floats:
    """Of the score on all items: (real and imaginary, frequencies, nodes)."""
    transform = np.empty((2, len(cos), p.shape[2]))
    for node in range(0, p.shape[2], WIDTH):
        for at in range(len(cos)):
            real, imaginary = filled(1.0), filled(0.0)
            for item in range(len(p)):
                real, imaginary = _times_item(real, imaginary, p, item, node, cos, sin, at)
            store(transform, (0, at, node), real)
            store(transform, (1, at, node), imaginary)
    return transform


@kernel
def _transforms_of_others(
    p: Floats, weights: Floats, cos: Floats, sin: Floats
) -> NDArray[np.complex128]:
    """Σ weight · P(category) · the other items' transform: (items, categories, frequencies)."""
    n_items, size, n_nodes = p.shape
    found = np.empty((n_items, size, len(cos)), np.complex128)
    before, sums = np.empty((n_items, 2, WIDTH)), np.empty((n_items, size, 2, WIDTH))
    for at in range(len(cos)):
        sums[:] = 0.0
        for node in range(0, n_nodes, WIDTH):
            real, imaginary = load(weights, node), filled(0.0)
            for item in range(n_items):
                store(before, (item, 0, 0), real)
                store(before, (item, 1, 0), imaginary)
                real, imaginary = _times_item(real, imaginary, p, item, node, cos, sin, at)
            real, imaginary = filled(1.0), filled(0.0)  # now of the items after each
            for item in range(n_items - 1, -1, -1):
                first, second = load(before, (item, 0, 0)), load(before, (item, 1, 0))
                others = first * real - second * imaginary, first * imaginary + second * real
                for x in range(size):
                    add_to(sums, (item, x, 0, 0), others[0] * load(p, (item, x, node)))
                    add_to(sums, (item, x, 1, 0), others[1] * load(p, (item, x, node)))
                real, imaginary = _times_item(real, imaginary, p, item, node, cos, sin, at)
        for item in range(n_items):
            for x in range(size):
                parts = load(sums, (item, x, 0, 0)), load(sums, (item, x, 1, 0))
                found[item, x, at] = complex(blocks.total(parts[0]), blocks.total(parts[1]))
    return found
