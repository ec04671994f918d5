"""The joint likelihood, with each score group's ability solved for and so profiled out."""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import in_parallel, inline, kernel, split_evenly
from ogive_engine.conditional.groups import GroupArrays, ScoreGroups
from ogive_engine.items.parameters import Items
from ogive_engine.solve.products import add_blocks, add_products, new_sums


class Profile(NamedTuple):
    ability: Floats  # (groups,)
    chances: Floats  # (cells, categories)
    log_normalizers: Floats  # (groups,): a person's log likelihood is Σ log odds, less this


def log_odds(items: Items) -> Floats:
    """Of each category against the lowest, at ability 0: (items, categories)."""
    odds = np.zeros(items.values.shape)
    np.cumsum(items.intercepts, axis=1, out=odds[:, 1:])
    return odds


def centred_odds(items: Items) -> tuple[Floats, float]:
    """The odds at the items' mean threshold, where they do not overflow, and its negative."""
    centre = float(items.intercepts.sum() / items.has_step.sum())
    return np.exp(log_odds(items) - centre * np.arange(items.values.shape[1])), centre


def steps_reached(by_category: Floats) -> Floats:
    """Sums from each step upward: from (rows, categories) to (rows, steps)."""
    return np.ascontiguousarray(by_category[:, :0:-1].cumsum(axis=1)[:, ::-1])


def profile(groups: ScoreGroups, items: Items, guess: Floats | None = None) -> Profile:
    """At the abilities whose expected raw scores are the groups' own."""
    odds, centre = centred_odds(items)
    ability = np.zeros(len(groups)) if guess is None else guess + centre
    chances = np.zeros(groups.counts.shape)
    chunks = split_evenly(groups.start, 20_000)
    parts = in_parallel(lambda chunk: _solve(groups.arrays, odds, ability, chances, *chunk), chunks)
    log_normalizers = np.concatenate(list(parts)) + centre * groups.score
    return Profile(ability - centre, chances, log_normalizers)


def step_covariances(groups: ScoreGroups, chances: Floats, mass: Floats) -> Floats:
    """Σ mass · Cov(reaching each step), for each item: (items, columns, columns)."""
    return _step_covariances(groups.arrays, chances, mass)


def ability_terms(groups: ScoreGroups, chances: Floats) -> tuple[Floats, Floats]:
    """Each cell's Cov(step, score), and one over the variance of each group's raw score."""
    reached = steps_reached(chances)
    earned = steps_reached(chances * np.arange(chances.shape[1]))
    with_score = earned - reached * earned[:, :1]  # Cov(step, item score)
    variance = np.add.reduceat(with_score.sum(axis=1), groups.start[:-1])
    return with_score, 1 / np.maximum(variance, 1e-300)


def profile_information(groups: ScoreGroups, chances: Floats, mass: Floats, dense: bool) -> Floats:
    """The items' information, less what goes into estimating each group's ability."""
    with_score, weight = ability_terms(groups, chances)
    information = -group_products(groups, with_score, mass * weight, dense)
    add_blocks(information, step_covariances(groups, chances, mass))
    return information


def group_products(groups: ScoreGroups, by_step: Floats, mass: Floats, dense: bool) -> Floats:
    """Σ mass · vvᵀ over groups, where `by_step` (cells, steps) holds each group's vector."""
    sums = new_sums(len(groups.n_categories), by_step.shape[1] + 1, dense)
    vectors = np.ascontiguousarray(by_step * np.sqrt(mass).repeat(groups.lengths)[:, None])
    _add_by_form(sums, groups.start, groups.item, groups.form, vectors)
    return sums


@inline
def fill_chances(odds: Floats, item: int, size: int, factor: float, out: Floats, at: int) -> float:
    """Puts an item's probabilities at ability log(`factor`) in `out[at]`; gives their divisor."""
    power, whole = 1.0, 0.0
    for x in range(size):
        out[at, x] = odds[item, x] * power
        whole, power = whole + out[at, x], power * factor
    share = 1 / whole
    for x in range(size):
        out[at, x] *= share
    return whole


@inline
def log_product(log_so_far: float, product: float, factor: float) -> tuple[float, float]:
    """Multiplies a number kept as a log times a product, so that few logs need taking."""
    if product > 1e20:
        return log_so_far + np.log(product), factor
    return log_so_far, product * factor


@kernel
def _solve(
    groups: GroupArrays, odds: Floats, ability: Floats, chances: Floats, first: int, last: int
) -> Floats:
    start, items, n_categories, _, score, _ = groups
    log_normalizers = np.empty(last - first)
    for group in range(first, last):
        low, high, theta = -np.inf, np.inf, ability[group]
        for _ in range(200):
            factor, expected, variance, logs, product = np.exp(theta), 0.0, 1e-300, 0.0, 1.0
            for cell in range(start[group], start[group + 1]):
                item, mean, square = items[cell], 0.0, 0.0
                whole = fill_chances(odds, item, n_categories[item], factor, chances, cell)
                logs, product = log_product(logs, product, whole)
                for x in range(1, n_categories[item]):
                    mean, square = mean + x * chances[cell, x], square + x * x * chances[cell, x]
                expected, variance = expected + mean, variance + square - mean * mean
            step = (score[group] - expected) / variance
            if abs(step) < 1e-9:
                break
            # Newton's method, kept within what is known of the root.
            low, high = (theta, high) if step > 0 else (low, theta)
            theta += min(max(step, -2.0), 2.0)
            if not low < theta < high:
                theta = (low + high) / 2
        ability[group] = theta
        log_normalizers[group - first] = logs + np.log(product) - score[group] * theta
    return log_normalizers


@kernel
def _step_covariances(groups: GroupArrays, chances: Floats, mass: Floats) -> Floats:
    start, items, n_categories, _, _, _ = groups
    width = chances.shape[1]
    sums, reached = np.zeros((len(n_categories), width, width)), np.zeros(width + 1)
    for group in range(len(mass)):
        for cell in range(start[group], start[group + 1]):
            for k in range(width - 1, 0, -1):
                reached[k] = reached[k + 1] + chances[cell, k]
            for k in range(1, width):
                for m in range(1, width):
                    covariance = reached[max(k, m)] - reached[k] * reached[m]
                    sums[items[cell], k, m] += mass[group] * covariance
    return sums


@kernel
def _add_by_form(sums: Floats, start: Ints, items: Ints, form: Ints, vectors: Floats) -> None:
    first = 0
    for last in range(1, len(form) + 1):
        if last == len(form) or form[last] != form[first]:
            rows = items[start[first] : start[first + 1]].astype(np.int64)
            add_products(
                sums, vectors[start[first] : start[last]].reshape(last - first, -1), rows, 1
            )
            first = last
