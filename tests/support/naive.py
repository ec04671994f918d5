"""The likelihoods as the textbooks write them: slow, dense, and sharing nothing with the engine."""

import itertools

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from benchmarks.workloads import Truth

NODES = np.linspace(-10, 10, 801)


def truth_of(result):
    """The reported parameters, in the form that the simulator takes."""
    places = [item.thresholds or [item.difficulty] for item in result.items]
    thresholds = np.full((len(places), max(map(len, places))), np.inf)
    for row, own in zip(thresholds, places, strict=True):
        row[: len(own)] = own
    slope, guessing, upper = np.array(
        [(item.discrimination, item.guessing or 0, item.upper or 1) for item in result.items]
    ).T
    link = getattr(result.model, "link", "logit")
    return Truth(result.model.type, slope, thresholds, guessing, upper, link)


def probabilities(truth, nodes=NODES):
    """(items, nodes, categories)"""
    n_items = len(truth.discrimination)
    flat = truth.probabilities(np.arange(n_items).repeat(len(nodes)), np.tile(nodes, n_items))
    return flat.reshape(n_items, len(nodes), -1)


def log_likelihoods(truth, matrix, nodes=NODES):
    """Of each person at each node; −1 in `matrix` is not observed."""
    logs = np.log(np.maximum(probabilities(truth, nodes), 1e-300))
    return sum((matrix == x) @ logs[:, :, x] for x in range(logs.shape[2]))


def marginal(truth, matrix, mean=0.0, sd=1.0, nodes=NODES):
    """Each person's marginal log likelihood. `mean` and `sd` may differ by person."""
    prior = norm.logpdf(nodes, np.c_[mean], np.c_[sd]) + np.log(nodes[1] - nodes[0])
    return logsumexp(log_likelihoods(truth, matrix, nodes) + prior, axis=1)


def conditional(thresholds, matrix):
    """Each person's log probability given their raw score, by listing every pattern."""
    weights = np.column_stack([np.zeros(len(thresholds)), -thresholds.cumsum(axis=1)])
    logs = np.empty(len(matrix))
    for seen in np.unique(matrix >= 0, axis=0):
        items, rows = np.flatnonzero(seen), ((matrix >= 0) == seen).all(axis=1)
        patterns = np.array([*itertools.product(range(weights.shape[1]), repeat=len(items))], int)
        gamma = np.bincount(patterns.sum(axis=1), np.exp(weights[items, patterns].sum(axis=1)))
        own = matrix[rows][:, seen]
        logs[rows] = weights[items, own].sum(axis=1) - np.log(gamma[own.sum(axis=1)])
    return logs


def jacobian(function, point, step=1e-4):
    """By central differences; the last axis is the parameter."""
    ways = step * np.eye(len(point))
    changes = [function(point + way) - function(point - way) for way in ways]
    return np.stack(changes, axis=-1) / (2 * step)


def hessian(function, point):
    return jacobian(lambda near: jacobian(function, near, 1e-3), point, 1e-3)


def with_gaps(matrix, share, seed=0):
    return np.where(np.random.default_rng(seed).random(matrix.shape) < share, -1, matrix)


def column(result, name):
    """An attribute of every item, such as "difficulty" or "se.difficulty"; NaN for none."""
    values = result.items
    for part in name.split("."):
        values = [getattr(value, part, None) for value in values]
    return np.array(values, float)
