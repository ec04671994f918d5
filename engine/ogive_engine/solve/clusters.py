"""Adds up scores within clusters, with the corrections that few clusters need."""

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import ndtri, stdtrit

from ogive_engine.ability.groups import Groups
from ogive_engine.ability.regression import Regression
from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.responses import Responses
from ogive_engine.solve.covariance import Covariance

# With fewer, the sandwich is too erratic for any correction to mend.
LEAST_CLUSTERS = 10
_MOST_LEVERAGE = 0.9  # at 1, a cluster has a term to itself and its score is 0


def squared_mass(responses: Responses) -> Floats:
    """Each row's share in the variance of a weighted sum: its count times its weight squared."""
    return responses.mass if responses.weight is None else responses.mass * responses.weight


def n_clusters(responses: Responses, chosen: Floats | float = 1.0) -> float:
    """How many hold any of the `chosen` persons; infinite if persons are independent."""
    if responses.cluster is None:
        return np.inf
    return int(np.count_nonzero(np.bincount(responses.cluster, responses.mass * chosen)))


def by_cluster(responses: Responses, persons: Ints, scores: csr_array) -> csr_array:
    """The scores of the independent units, from those of these persons times √count · weight.

    A cluster with a share h of the mass pulls the estimates toward itself, which 1/√(1 − h) undoes
    (Bell and McCaffrey's CR2). Student's quantile over the normal one then makes ±1.96 standard
    errors the t interval, at Kish's effective number of clusters.
    """
    if responses.cluster is None:
        return scores
    cluster, share = _shares(responses, persons)
    widening = _widening(1 / float(share @ share))
    factor = np.sqrt(responses.heads[persons] / (1 - share.clip(max=_MOST_LEVERAGE))[cluster])
    return csr_array((widening * factor, (cluster, np.arange(len(persons))))) @ scores  # type: ignore[no-any-return]


def with_leverage(
    responses: Responses, persons: Ints, totals: csr_array, ability: Regression
) -> csr_array:
    """The clusters' `totals`, whose last columns are the coefficients', as the jackknife has them.

    A covariate of whole clusters rests on the few at its ends. So the part of each score that lies
    along the cluster's mean covariates is divided by one less the leverage of that mean (CR3).
    """
    cluster, share = _shares(responses, persons)
    mass, first = responses.mass[persons], totals.shape[1] - ability.coefficients.size
    averaging = csr_array((mass / np.bincount(cluster, mass)[cluster], (cluster, persons)))
    mean = np.asarray(averaging @ ability.covariates[: averaging.shape[1]])  # of covariance I
    leverage = (share * (mean**2).sum(axis=1)).clip(max=_MOST_LEVERAGE)
    own = totals[:, first:].toarray().reshape(len(share), *ability.coefficients.shape)
    along = np.einsum("gx,gxs->gs", mean, own) * (share / (1 - leverage))[:, None]
    own += mean[:, :, None] * along[:, None]
    return hstack([totals[:, :first], csr_array(own.reshape(len(share), -1))], format="csr")


def small_groups(responses: Responses, ability: Groups) -> Ints:
    """For each free mean and SD of a group in too few clusters, their number; else 0."""
    assert responses.cluster is not None
    met = np.unique(np.stack([ability.group, responses.cluster])[:, responses.mass > 0], axis=1)
    size = np.tile(np.bincount(met[0], minlength=len(ability.populations.mean)), 2)
    return size * (ability.free & (size < LEAST_CLUSTERS))


def with_small_groups(
    covariance: Covariance, totals: csr_array, sizes: Ints, information: Floats
) -> Covariance:
    """Adds what those means and SDs lack, which rest on `sizes` clusters and not on all.

    A group within one cluster has a total score of 0. It is described as that cluster, with the
    error that its `information` gives.
    """

    def correction(n: float) -> float:
        return _widening(n) ** 2 * n / (n - 1)

    small, first = np.flatnonzero(sizes), totals.shape[1] - len(sizes)
    added, applied = np.zeros((len(sizes), len(small))), correction(max(totals.shape[0], 2))
    squares = (totals[:, first + small].toarray() ** 2).sum(axis=0)
    for column, at in enumerate(small.tolist()):
        own = max(float(information[at]), 1e-10)
        lacking = own if sizes[at] == 1 else squares[column] * (correction(sizes[at]) / applied - 1)
        added[at, column] = np.sqrt(max(lacking, 0.0)) / own
    factor = np.pad(covariance.factor, ((0, 0), (0, 0), (0, len(small))))
    return covariance._replace(factor=factor, further=np.hstack([covariance.further, added]))


def _widening(n_clusters: float) -> float:
    return float(stdtrit(max(n_clusters - 1, 1.0), 0.975) / ndtri(0.975))


def _shares(responses: Responses, persons: Ints) -> tuple[Ints, Floats]:
    """Each of these persons' cluster, numbered afresh, and each cluster's share of their mass."""
    assert responses.cluster is not None
    cluster = np.unique(responses.cluster[persons], return_inverse=True)[1]
    mass = np.bincount(cluster, responses.mass[persons])
    return cluster, mass / mass.sum()
