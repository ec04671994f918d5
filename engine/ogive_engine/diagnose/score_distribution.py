"""The distribution of a raw score under any item model, mixed over nodes of ability.

A sum of independent scores has the product of their characteristic functions. So the work is a
few array products and one inverse Fourier transform, exact to about 1e-16 in absolute terms.
"""

import numpy as np
from numpy.typing import NDArray

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.integrate.grid import Grid
from ogive_engine.items.parameters import Items

_ROUNDING = 1e-15
_MOST_TERMS = 1_000_000  # held at a time


def quadrature(items: Items, populations: Populations, length: int) -> tuple[Floats, Floats]:
    """Nodes fine enough for the score on `length` items, and weights (populations, nodes)."""
    steepness = float(np.sqrt(np.mean(items.slopes**2 * (items.n_categories - 1) ** 1.5)))
    grid = Grid.covering(items, populations, spacing=2.2 / (steepness * np.sqrt(length) + 1e-9))
    return grid.nodes, np.exp(grid.log_weights(populations))


def score_given_ability(p: Floats, highest: int) -> Floats:
    """From category probabilities (items, categories, nodes) to (nodes, scores)."""
    product = np.ones((p.shape[2], (highest + 1) // 2 + 1), np.complex128)
    at_once = max(_MOST_TERMS // product.size, 1)
    for first in range(0, len(p), at_once):
        product *= _characteristic(p[first : first + at_once], highest).prod(axis=0)
    return _inverted(product, highest)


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
        mix = np.bincount(
            population, responses.mass * (responses.person_form == form), len(weights)
        )
        highest = int((items.n_categories[own] - 1).sum())
        joint = _category_and_score(p[own], mix @ weights / mix.sum(), highest)
        cells = joint[:, :, groups.score[first:last]].transpose(2, 0, 1).reshape(-1, p.shape[1])
        chances[groups.start[first] : groups.start[last]] = cells
    return chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)  # type: ignore[no-any-return]


def chances_by_matching_score(p: Floats, is_matched: Mask, weights: Floats, highest: int) -> Floats:
    """P(an item's category | the score on it and the matched items): (items, categories, scores).

    `highest` is the top score on the matched items alone.
    """
    joint = np.zeros((*p.shape[:2], highest + p.shape[1]))
    joint[is_matched, :, : highest + 1] = _category_and_score(p[is_matched], weights, highest)
    beside = (p[~is_matched] * weights) @ score_given_ability(p[is_matched], highest)
    for x in range(p.shape[1]):
        joint[~is_matched, x, x : x + highest + 1] = beside[:, x]
    return joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)  # type: ignore[no-any-return]


def _category_and_score(p: Floats, weights: Floats, highest: int) -> Floats:
    """P(an item's category, the raw score): (items, categories, scores)."""
    own = _characteristic(p, highest)
    others = np.ones_like(own)
    np.cumprod(own[:-1], axis=0, out=others[1:])
    others[:-1] *= np.cumprod(own[:0:-1], axis=0)[::-1]
    return _inverted((p * weights) @ others * _phases(p.shape[1], highest), highest)


def _phases(n_categories: int, highest: int) -> NDArray[np.complex128]:
    frequencies = np.fft.rfftfreq(highest + 1)
    return np.exp(-2j * np.pi * np.outer(np.arange(n_categories), frequencies))


def _characteristic(p: Floats, highest: int) -> NDArray[np.complex128]:
    """(items, nodes, frequencies)"""
    return p.transpose(0, 2, 1) @ _phases(p.shape[1], highest)


def _inverted(transform: NDArray[np.complex128], highest: int) -> Floats:
    chances = np.fft.irfft(transform, highest + 1)
    return np.where(chances > _ROUNDING, chances, 0.0)
