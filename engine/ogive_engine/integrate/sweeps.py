"""The kernel of expectation propagation (Minka 2001).

Each item measures one dimension, so a person's likelihood is a product of one-dimensional curves.
Each curve is stood in for by a normal *site*, exp(shift·θ − precision·θ²/2). In turn, a dimension's
site is taken out of the normal posterior, what is left (the *cavity*) is multiplied into the true
curve on the grid, and the site is set so as to match the mean and variance of that product.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, add_to, load, store
from ogive_engine.compiled import bare, kernel
from ogive_engine.integrate.grid import SHARPEST
from ogive_engine.integrate.posterior import (
    Evidence,
    Points,
    add_counts,
    mass_at_edge,
    mean_and_variance,
    new_scratch,
    onto_nodes,
    person_posterior,
)

# The second sweep lets each dimension see all the others as they are under these parameters.
_LEAST_SWEEPS, _MOST_SWEEPS = 2, 20
# Guessing can widen a posterior, which takes a site of negative precision. No normal is left with
# less than this share of the prior's.
_LEAST_PRECISION = 0.1


class Joint(NamedTuple):
    """The priors, and the sites that were found last time."""

    mean: Floats  # (persons, dimensions)
    covariance: Floats  # (dimensions, the same padded to whole blocks)
    sites: Floats  # (persons, dimensions, 2): shift and precision, updated in place
    tolerance: float  # on a site's move of its mean, in SDs, and of its variance, as a share


class Found(NamedTuple):
    """What a pass sets or adds to. An empty array is passed over."""

    mean: Floats  # (persons, dimensions): of each posterior
    log_marginal: Floats  # (persons,)
    covariances: Floats  # (persons of this pass, dimensions, dimensions)
    total_covariance: Floats  # Σ mass · covariance, padded as the prior's
    counts: Floats  # as the table of the evidence


@bare
def _absorb(state: Floats, dimension: int, shift: float, precision: float) -> tuple[float, float]:
    """Multiplies a normal by a site. Its `state` is the covariance, the mean and a spare row.

    The normaliser grows by √factor · exp(exponent); gives those two.
    """
    size = len(state) - 2
    mean, variance = state[size, dimension], state[dimension, dimension]
    factor = 1 / (1 + precision * variance)
    for at in range(0, state.shape[1], WIDTH):
        store(state, (size + 1, at), load(state, (dimension, at)))
    for at in range(0, state.shape[1], WIDTH):
        column = load(state, (size + 1, at)) * factor
        add_to(state, (size, at), column * (shift - precision * mean))
        for row in range(size):
            add_to(state, (row, at), column * (-precision * state[size + 1, row]))
    return factor, 0.5 * factor * (shift * (shift * variance + 2 * mean) - precision * mean * mean)


@kernel
def sweep_persons(
    evidence: Evidence, joint: Joint, persons: Ints, mass: Floats, found: Found
) -> tuple[float, int]:
    """The evidence has a row for each person and dimension, whose tilt ends up as the cavity.

    Gives the most mass at an end node, and how many posteriors needed finer points.
    """
    size, sites, (on_nodes, room) = len(joint.covariance), joint.sites, new_scratch(evidence)
    state = np.zeros((size + 2, joint.covariance.shape[1]))
    all_weights, places = np.zeros((size, len(room))), np.zeros((size, 3), np.int64)
    site_scale, at_edge, n_refined = np.zeros(size), 0.0, 0
    for index, person in enumerate(persons):
        for row in range(size):
            state[size, row] = joint.mean[person, row]
            for at in range(0, state.shape[1], WIDTH):
                store(state, (row, at), load(joint.covariance, (row, at)))
        product, log_marginal = 1.0, 0.0
        for widens in False, True:
            for d in range(size):
                if (sites[person, d, 1] < 0) == widens:
                    if 1 + sites[person, d, 1] * state[d, d] < _LEAST_PRECISION:
                        sites[person, d] = 0  # found under another prior
                    factor, exponent = _absorb(state, d, sites[person, d, 0], sites[person, d, 1])
                    product, log_marginal = product * factor, log_marginal + exponent

        for sweep in range(_MOST_SWEEPS):
            change, variances = 0.0, 1.0
            for d in range(size):
                own, mean, variance = person * size + d, state[size, d], state[d, d]
                cavity_shift = mean / variance - sites[person, d, 0]
                cavity_precision = max(
                    1 / variance - sites[person, d, 1], _LEAST_PRECISION / joint.covariance[d, d]
                )
                evidence.tilt[own, 0], evidence.tilt[own, 1] = cavity_shift, cavity_precision
                if evidence.start[own] == evidence.start[own + 1]:
                    places[d, 1], site_scale[d] = 0, 0.0
                    continue
                points = person_posterior(evidence, own, SHARPEST, on_nodes, all_weights[d])
                places[d, 0], places[d, 1], places[d, 2] = points.node, points.size, points.fineness
                new_mean, new_variance = mean_and_variance(points, all_weights[d], evidence.nodes)
                precision = max(1 / new_variance, _LEAST_PRECISION / joint.covariance[d, d])
                more_shift = new_mean * precision - mean / variance
                more_precision = precision - 1 / variance
                factor, exponent = _absorb(state, d, more_shift, more_precision)
                product, log_marginal = product * factor, log_marginal + exponent
                sites[person, d, 0] += more_shift
                sites[person, d, 1] += more_precision
                # A constant makes the site integrate against the cavity as the true curve does.
                site_scale[d] = points.log_marginal - 0.5 * new_mean * new_mean * precision
                variances *= 2 * np.pi / precision
                change = max(change, (new_mean - mean) ** 2 * precision + (factor - 1) ** 2)
            if sweep + 1 >= _LEAST_SWEEPS and change < joint.tolerance**2:
                break

        found.log_marginal[person] = (
            log_marginal + site_scale.sum() + np.log(product / variances) / 2
        )
        for d in range(size):
            found.mean[person, d] = state[size, d]
            for at in range(0, state.shape[1], WIDTH):
                add_to(found.total_covariance, (d, at), load(state, (d, at)) * mass[person])
            for other in range(size if len(found.covariances) else 0):
                found.covariances[index, d, other] = state[d, other]
            if places[d, 1]:
                points = Points(places[d, 0], places[d, 1], places[d, 2], 0.0)
                at_edge = max(at_edge, mass_at_edge(points, all_weights[d], len(evidence.nodes)))
                n_refined += points.fineness > 1
                if len(found.counts):
                    low, high = onto_nodes(evidence.stencils, points, all_weights[d], on_nodes)
                    own = person * size + d
                    first, last = evidence.start[own], evidence.start[own + 1]
                    for node in range(low, high, WIDTH):
                        held = load(on_nodes, node) * mass[person]
                        add_counts(evidence, first, last, node, held, found.counts)
    return at_edge, n_refined
