"""Exact maxima, by routes that share nothing with the engine."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, log_expit, softmax

_NODES = np.linspace(-8, 8, 321)


def exact_2pl(sample, slopes, intercepts):
    """The maximum near these values: textbook EM on 321 nodes, with the scale reset each step."""
    seen = csr_array((np.ones(len(sample.score)), (sample.person, sample.item)), sample.shape)
    right = csr_array((sample.score * 1.0, (sample.person, sample.item)), sample.shape)
    basis, values = np.stack([_NODES, np.ones_like(_NODES)]), np.column_stack([slopes, intercepts])
    for _ in range(200):
        logits = values @ basis
        posterior = softmax((right @ values) @ basis + seen @ log_expit(-logits) - _NODES**2 / 2, 1)
        exposure, chance = seen.T @ posterior, expit(logits)
        gradient = right.T @ (posterior @ basis.T) - (exposure * chance) @ basis.T
        hessian = np.einsum("jq,aq,bq->jab", exposure * chance * (1 - chance), basis, basis)
        new = values + np.linalg.solve(hessian, gradient[..., None])[..., 0]
        mean, square = posterior.mean(axis=0) @ np.stack([_NODES, _NODES**2], axis=1)
        new = new @ [[np.sqrt(square - mean**2), mean], [0, 1]]
        values, change = new, np.abs(new - values).max()
        if change < 1e-8:
            return values
    raise RuntimeError("the reference EM did not converge")


def exact_rasch_cml(matrix, difficulties):
    """The same for complete data under CML, with the symmetric functions as polynomial products."""
    n_items, raw = matrix.shape[1], matrix.sum(axis=1)
    sizes, totals = np.bincount(raw, minlength=n_items + 1), matrix.sum(axis=0)
    for _ in range(200):
        easiness = np.exp(-difficulties)
        gamma = np.poly(-easiness)
        others = np.array([np.poly(-np.delete(easiness, item)) for item in range(n_items)])
        chance = easiness[:, None] * others / gamma[1:]
        step = (chance @ sizes[1:] - totals) / ((chance * (1 - chance)) @ sizes[1:])
        difficulties = difficulties + step - step.mean()
        if np.ptp(step) < 1e-9:
            return difficulties
    raise RuntimeError("the reference CML did not converge")
