"""A rough inverse of the posterior's information, from which L-BFGS has little left to learn."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ogive_engine.arrays import Floats
from ogive_engine.learning.posterior import Point, Posterior

_LEAST_INFORMATION = 0.05  # keeps the step of an item finite where its curve is flat
_LEAST_PIECES, _SHORTEST_PIECE = 64, 500  # the second in answers


class FurtherCovariance(NamedTuple):
    """diag(variances) + factor·factorᵀ. It costs a few passes, so it serves several rounds."""

    variances: Floats
    factor: Floats

    @classmethod
    def at(cls, posterior: Posterior, vector: Floats) -> "FurtherCovariance":
        """The effects are nearly collinear, so their information is worked out. For the rest,
        samples of learners will do; or of pieces, where one learner would outweigh a sample."""
        likelihood, dynamics = posterior.likelihood, posterior.likelihood.dynamics
        longest = max(len(likelihood.log.run.item) // _LEAST_PIECES, _SHORTEST_PIECE)
        scores = replace(posterior, likelihood=likelihood.in_pieces(longest)).further_scores(vector)
        free, sd = posterior.free, posterior.further_sd(vector)
        variances = free / ((scores**2).sum(axis=0) + sd**-2)
        if not free[: dynamics.size].all():
            return cls(variances, np.empty((len(free), 0)))
        factor = _of_effects(posterior, vector)
        variances[: dynamics.size] *= ~factor[: dynamics.size].any(axis=1)
        if free[posterior.unit_at]:
            factor = np.column_stack([factor, _of_start(posterior, vector, scores)])
        return cls(variances, factor)


def _of_effects(posterior: Posterior, vector: Floats) -> Floats:
    (items, further), free = posterior.unpack(vector), posterior.free
    directions, information = posterior.likelihood.information_of_effects(items.values, further)
    moves = free @ directions > 0
    directions = directions[:, moves] * free[:, None]
    of_prior = directions.T / posterior.further_sd(vector) ** 2 @ directions
    root = np.linalg.cholesky(information[np.ix_(moves, moves)] + of_prior)
    return solve_triangular(root, directions.T, lower=True).T


def _of_start(posterior: Posterior, vector: Floats, scores: Floats) -> Floats:
    """The dynamics are in SDs at the start. For that SD alone to change, they must all undo it."""
    dynamics, further = posterior.likelihood.dynamics, posterior.unpack(vector)[1]
    direction, sds = np.zeros(len(further)), slice(posterior.unit_at, None)
    direction[: dynamics.size] = -dynamics.stretching(further[: dynamics.size])
    direction[sds] = further[sds] * posterior.free[sds]
    of_prior = (direction / posterior.further_sd(vector))[: dynamics.size][~dynamics.moves_means]
    return direction / np.linalg.norm(np.append(scores @ direction, of_prior))


def preconditioner(
    posterior: Posterior, point: Point, further: FurtherCovariance
) -> Callable[[Floats], Floats]:
    blocks = point.found.information + point.prior.information
    floor = np.full(blocks.shape[1], _LEAST_INFORMATION)
    floor[0] *= posterior.specification.spread**2
    own, shared = posterior.specification.constraints.inverse_roots(blocks + np.diag(floor))
    covariance, shape = np.einsum("jac,jbc->jab", own, own), blocks.shape[:2]
    size = shape[0] * shape[1]
    shared = shared.reshape(size, shared.shape[2])

    def of_items(gradient: Floats) -> Floats:
        step: Floats = np.einsum("jab,jb->ja", covariance, gradient.reshape(shape)).ravel()
        return step + shared @ (gradient @ shared)

    # Where the scale is set twice the items leave it to the groups. The likelihood is level along
    # a move of both, and the priors' faint pull would keep them creeping for hundreds of steps.
    moves = posterior.unpack(point.vector)[0].scale_directions()[list(posterior.set_twice)]
    barred = (moves * posterior.shares[:, None]).reshape(len(moves), size)
    images = np.reshape([of_items(row) for row in barred], barred.shape)
    undoing = np.linalg.pinv(barred @ images.T) @ images

    def solve(gradient: Floats) -> Floats:
        by_items, by_further = gradient[:size], gradient[size:]
        return np.append(
            of_items(by_items) - (images @ by_items) @ undoing,
            further.variances * by_further + further.factor @ (by_further @ further.factor),
        )

    return solve
