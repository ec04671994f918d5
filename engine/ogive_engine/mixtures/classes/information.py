"""Standard errors of latent classes, which allow for not knowing who belongs to which.

By Louis's identity, the information is that of the classes apart, weighted by membership, less
the variance over the classes of each person's score.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.mixtures.classes.em import ClassProblem, Derivatives
from ogive_engine.progress import Progress
from ogive_engine.solve.covariance import Covariance, inverse_factor
from ogive_engine.solve.products import MOST_DENSE

_MOST_DENSE_COST = 2e11  # persons × parameters²
_VALUES_AT_ONCE = 500_000


class Errors(NamedTuple):
    of_weights: list[float | None]
    of_items: list[Covariance]  # For each class, over slopes and intercepts.
    method: Literal["full", "blockwise", "sandwich", "blockwise-sandwich"]


def class_errors(
    problem: ClassProblem, parameters: Floats, memberships: Floats, held: Mask, progress: Progress
) -> Errors:
    """`held` (classes, items) marks the items that are taken as fixed."""
    model, rows, n = problem.model, parameters[:, 1:], parameters.size
    dense = n <= MOST_DENSE and model.responses.n_persons * n**2 <= _MOST_DENSE_COST
    classes = []
    for at, own in enumerate(memberships):
        progress("standard errors", at / len(rows) / 2)
        classes.append(model.derivatives(rows, at, own * model.informative, dense))
    if dense:
        return _full(problem, classes, np.exp(parameters[:, 0]), memberships, held, progress)
    return _blockwise(problem, classes, memberships, held, progress)


def _full(
    problem: ClassProblem,
    classes: list[Derivatives],
    weights: Floats,
    memberships: Floats,
    held: Mask,
    progress: Progress,
) -> Errors:
    """Each class's parameters are its log odds of membership, its items' and then its others."""
    responses, width, (size, n_items) = problem.model.responses, problem.model.width, held.shape
    length, weight = 1 + len(classes[0].information), responses.weight
    own_items, odds = slice(1, 1 + n_items * width), slice(None, None, length)
    multinomial = np.diag(weights) - np.outer(weights, weights)
    information = block_diag(*(np.pad(one.information, (1, 0)) for one in classes))
    information[odds, odds] += problem.mass.sum() * multinomial
    meat = np.zeros_like(information)
    for persons, person, item in _chunks(problem, size * length * responses.n_persons, progress):
        scores = np.zeros((persons.stop - persons.start, size, length))
        scores[:, :, 0] = 1
        for at, one in enumerate(classes):
            by_response, scores[:, at, own_items.stop :] = one.scores(persons.start, persons.stop)
            columns = 1 + width * item[:, None] + np.arange(width)
            scores[person[:, None] - persons.start, at, columns] = by_response
        mass = problem.mass[persons]
        mean = _subtract_variance(information, scores, memberships[:, persons], mass, _product)
        if weight is not None:
            mean[:, odds] -= weights
            meat += _product(mean, mass * weight[persons])

    free = np.ones((size, length), np.bool_)
    free[0, 0], free[:, own_items] = False, ~held.repeat(width, axis=1)
    if width == 1:  # A Rasch class has no origin, so its best known item is pinned.
        known = np.diag(information).reshape(size, -1)[:, own_items] * ~held
        free[range(size), 1 + known.argmax(axis=1)] = False
    block = np.ix_(free.ravel(), free.ravel())
    factor = np.zeros((size, length, free.sum()))
    factor[free] = inverse_factor(information[block], None if weight is None else meat[block])
    by_item = np.zeros((size, n_items, 2, factor.shape[2]))
    by_item[:, :, -width:] = factor[:, own_items].reshape(size, n_items, width, -1)
    method: Literal["full", "sandwich"] = "full" if weight is None else "sandwich"
    of_items = [Covariance.from_factor(own, method) for own in by_item]
    of_weights = np.linalg.norm(multinomial @ factor[:, 0], axis=1).tolist()
    return Errors([error or None for error in of_weights], of_items, method)


def _blockwise(
    problem: ClassProblem,
    classes: list[Derivatives],
    memberships: Floats,
    held: Mask,
    progress: Progress,
) -> Errors:
    """Each item in all the classes together, as if the other items and the weights were known."""
    responses, width, (size, n_items) = problem.model.responses, problem.model.width, held.shape
    information, meat = np.zeros((2, n_items, size * width, size * width))
    blocks = [slice(at * width, (at + 1) * width) for at in range(size)]
    for own, one in zip(blocks, classes, strict=True):
        information[:, own, own] = one.information
    work = len(responses.scores) * (size * width) ** 2
    for persons, person, item in _chunks(problem, work, progress):

        def by_item(vectors: Floats, mass: Floats, item: Ints = item) -> Floats:
            adder = csr_array((mass, (item, np.arange(len(item)))), (n_items, len(item)))
            products = (vectors[:, :, None] * vectors[:, None]).reshape(len(item), -1)
            return np.asarray(adder @ products).reshape(n_items, vectors.shape[1], -1)

        scores = np.stack([one.scores(persons.start, persons.stop)[0] for one in classes], axis=1)
        mass = problem.mass[person]
        mean = _subtract_variance(information, scores, memberships[:, person], mass, by_item)
        if responses.weight is not None:
            meat += by_item(mean, mass * responses.weight[person])

    free = ~held.T.repeat(width, axis=1)
    both = free[:, :, None] & free[:, None]
    values, vectors = np.linalg.eigh(np.where(both, information, np.eye(size * width)))
    covariance = both * ((vectors / np.maximum(values, 1e-8)[:, None]) @ vectors.swapaxes(1, 2))
    method: Literal["blockwise", "blockwise-sandwich"] = "blockwise"
    if responses.weight is not None:
        covariance, method = covariance @ meat @ covariance, "blockwise-sandwich"
    padding = (0, 0), (2 - width, 0), (2 - width, 0)
    of_items = [
        Covariance(
            np.pad(covariance[:, own, own], padding),
            one.shared * ~fixed[:, None, None],
            np.empty((0, one.shared.shape[2])),
            method,
        )
        for own, one, fixed in zip(blocks, classes, held, strict=True)
    ]
    return Errors([None] * size, of_items, method)


def _chunks(
    problem: ClassProblem, work: int, progress: Progress
) -> Iterator[tuple[slice, Ints, Ints]]:
    """Ranges of persons, with the person and the item of each of their responses."""
    responses = problem.model.responses
    (person, item), start, n = responses.cells(), responses.person_start, responses.n_persons
    at_once = max(n * _VALUES_AT_ONCE // work, 1)
    for first in range(0, n, at_once):
        progress("standard errors", (1 + first / n) / 2)
        last = min(first + at_once, n)
        if start[last] > start[first]:
            cells = slice(start[first], start[last])
            yield slice(first, last), person[cells], item[cells]


def _subtract_variance(
    information: Floats,
    scores: Floats,
    memberships: Floats,
    mass: Floats,
    product: Callable[[Floats, Floats], Floats],
) -> Floats:
    """A row's score is `scores[row, c]` in block c if it belongs to class c. Gives its mean."""
    length = scores.shape[2]
    for at, share in enumerate(memberships):
        own = slice(at * length, (at + 1) * length)
        information[..., own, own] -= product(scores[:, at], mass * share)
    mean = (scores * memberships.T[..., None]).reshape(len(scores), -1)
    information += product(mean, mass)
    return mean


def _product(vectors: Floats, mass: Floats) -> Floats:
    rooted = vectors * np.sqrt(mass)[:, None]
    return rooted.T @ rooted
