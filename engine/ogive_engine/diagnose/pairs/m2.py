"""Maydeu-Olivares and Joe's M2: the fit of each item's categories and each pair's mean product.

With ordered items that is Cai and Monroe's C2. With missing responses, each moment is taken over
the persons who have it, and two moments covary only through the persons who have both.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.booklets import form_matrix
from ogive_engine.data.responses import Responses
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, chi_square_test
from ogive_engine.diagnose.pairs.sums import pair_sizes, pair_sums
from ogive_engine.diagnose.workings.score_distribution import quadrature
from ogive_engine.diagnose.workings.weights import noted
from ogive_engine.items.parameters import ItemCurves
from ogive_engine.solve.clusters import squared_mass

_MOST_MOMENTS, _CHEAP_MOMENTS = 5_500, 700
_LEAST_PERSONS = 20  # for a pair of items to count
_LEAST_FOR_SLOPES = 100


@dataclass(frozen=True, eq=False)
class _Moments:
    """Each is the mean of f(x) · y, for the category x of `item` and the category y of `other`.

    The first `n_single` are of one item: f marks the `step` reached, and y is 1.
    """

    item: Ints
    other: Ints
    step: Ints
    n_single: int

    def factors(self, p: Floats) -> tuple[Floats, Floats, Floats]:
        """f as (moments, categories); and E f and E y at each node."""
        categories = np.arange(p.shape[1])
        f = np.tile(categories.astype(float), (len(self.item), 1))
        f[: self.n_single] = categories >= self.step[:, None]
        of_other = (categories @ p)[self.other]
        of_other[: self.n_single] = 1.0
        return f, np.einsum("mx,mxq->mq", f, p[self.item]), of_other


def m2(case: Case) -> Finding:
    case.require_fixed_design()
    responses, items, populations = case.responses, case.items, case.fitted.estimate.populations
    is_conservative = responses.weight is not None or responses.heads.sum() < _LEAST_FOR_SLOPES
    if is_conservative and not (case.is_named or case.is_rasch):
        raise Skipped(
            f"With free slopes it rejects too seldom under sampling weights or below "
            f"{_LEAST_FOR_SLOPES} persons. Name it in `diagnostics` to run it."
        )
    most = len(items) * (len(items) - 1) // 2 + int(items.has_step.sum())
    if most > _MOST_MOMENTS:
        raise Skipped(f"It is limited to {_MOST_MOMENTS:,} moments, which is about 100 items.")
    case.require_cheap(most**2 * (most + responses.n_forms), _CHEAP_MOMENTS**3)
    sizes = pair_sizes(responses, responses.mass)
    single, step = np.nonzero(items.has_step)
    first, second = np.nonzero(np.triu(sizes >= min(_LEAST_PERSONS, sizes.max()), 1))
    moments = _Moments(np.append(single, first), np.append(single, second), step + 1, len(single))

    nodes, weights = quadrature(items, populations, length=4)
    curves = items.curves(nodes)
    _, of_item, of_other = moments.factors(curves.p)
    given_ability = of_item * of_other
    residual, covariance = _observed(responses, moments), np.zeros((len(moments.item),) * 2)
    exposure, by_population = np.zeros(given_ability.shape), []
    free = np.ones((2, len(weights)), np.bool_)
    free[:, 0] = case.specification.origin_is_fixed, case.specification.unit_is_fixed
    squares = squared_mass(responses)
    for at, own in enumerate(weights):
        is_member = case.fitted.partition.population == at
        n = pair_sizes(responses, responses.mass * is_member)[moments.item, moments.other]
        residual -= n * (given_ability @ own)
        if responses.n_forms > 1:
            overlap = _overlap(responses, moments, squares * is_member)
            covariance += overlap * _covariance(moments, curves.p, own[None], np.ones(1))
        exposure += n[:, None] * own
        z = (nodes - populations.mean[at]) / populations.sd[at]
        by_population.append(n[:, None] * (given_ability @ (own * [z, z * z - 1])[free[:, at]].T))
    if responses.n_forms == 1:
        masses = np.bincount(case.fitted.partition.population, squares, len(weights))
        covariance = _covariance(moments, curves.p, weights, masses.astype(np.float64))
    by_item = _by_item_parameters(case, moments, curves, exposure)
    statistic, rank = _residual_form(residual, covariance, np.hstack([by_item, *by_population]))

    n_persons, df = responses.mass.sum() ** 2 / squares.sum(), len(residual) - rank
    if n_persons < 10:
        raise Skipped("It needs at least 10 persons.")
    notes = ["In the form C2, for ordered items."] if items.steps.stop > 2 else []
    if len(weights) > 1:
        notes.append("Of the populations taken together.")
    n = sizes[moments.item, moments.other]
    test = chi_square_test(
        statistic,
        df,
        n_persons - 1,
        srmsr=_srmsr(moments, (given_ability * exposure).sum(axis=1) / n, residual / n),
        note=noted(responses, *notes),
    )
    return Finding(test.model_copy(update={"rmsea": test.effect_size}))


def _observed(responses: Responses, moments: _Moments) -> Floats:
    """Sums, not means."""
    size = int(moments.step.max()) + 1
    table = np.broadcast_to(np.arange(float(size)), (2, responses.n_items, size))
    products = pair_sums(responses, table, np.zeros(responses.n_persons), responses.mass)[0]
    totals = np.pad(responses.totals, ((0, 0), (0, size)))
    sums = products[moments.item, moments.other]
    reached = totals[:, ::-1].cumsum(axis=1)[:, ::-1]
    sums[: moments.n_single] = reached[moments.item[: moments.n_single], moments.step]
    return sums


def _overlap(responses: Responses, moments: _Moments, mass: Floats) -> Floats:
    """The mass of the persons who have both of two moments."""
    root = np.sqrt(np.bincount(responses.person_form, mass, responses.n_forms))
    forms, contents = np.flatnonzero(root), form_matrix(responses)
    overlap = np.zeros((len(moments.item),) * 2)
    for some in np.array_split(forms, 1 + len(forms) // 1_000):
        has_item = contents[some].toarray()
        has = has_item[:, moments.item] * has_item[:, moments.other] * root[some, None]
        overlap += has.T @ has
    return overlap


def _covariance(moments: _Moments, p: Floats, populations: Floats, masses: Floats) -> Floats:
    """Of a person's moments: that of their means over abilities, and what is left at each. It is
    summed over these `masses` of the `populations`, which are weights on the nodes."""
    (f, of_item, of_other), categories = moments.factors(p), np.arange(p.shape[1])
    between, weights = of_item * of_other, masses @ populations
    covariance = between @ (np.diag(weights) - populations.T * masses @ populations) @ between.T
    mean = categories @ p
    is_pair = np.arange(len(f)) >= moments.n_single
    for item, root in enumerate(np.sqrt(p * weights)):
        # Given ability, two moments covary through an item that both involve.
        leads, follows = moments.item == item, is_pair & (moments.other == item)
        rows = np.append(np.flatnonzero(leads), np.flatnonzero(follows))
        own = (f[leads, :, None] - of_item[leads, None]) * of_other[leads, None]
        shared = (categories[:, None] - mean[item]) * of_item[follows, None]
        loadings = (np.concatenate([own, shared]) * root).reshape(len(rows), -1)
        covariance[np.ix_(rows, rows)] += loadings @ loadings.T
    variance, pairs = categories**2 @ p - mean**2, np.flatnonzero(is_pair)
    both = variance[moments.item[pairs]] * variance[moments.other[pairs]]
    covariance[pairs, pairs] += both @ weights
    return covariance


def _by_item_parameters(
    case: Case, moments: _Moments, curves: ItemCurves, exposure: Floats
) -> Floats:
    """The derivatives of the expected sums by the free item parameters."""
    (f, of_item, of_other), every = moments.factors(curves.p), np.arange(len(moments.item))
    change = curves.p[:, :, None] * curves.gradient
    of_mean = np.einsum("x,jxaq->jaq", np.arange(f.shape[1]), change)
    pairs, singles = every[moments.n_single :], every[: moments.n_single]
    jacobian = np.zeros((len(every), *case.items.values.shape))
    own = change[:, ::-1].cumsum(axis=1)[:, ::-1][moments.item[singles], moments.step]
    jacobian[singles, moments.item[singles]] = np.einsum("maq,mq->ma", own, exposure[singles])
    for item, partner in (moments.item[pairs], of_other), (moments.other[pairs], of_item):
        jacobian[pairs, item] = np.einsum("maq,mq->ma", of_mean[item], (partner * exposure)[pairs])
    constraints = case.specification.constraints
    basis = constraints.expand(np.eye(constraints.n_free))
    return jacobian.reshape(len(every), -1) @ basis.reshape(case.items.values.size, -1)


def _residual_form(residual: Floats, covariance: Floats, jacobian: Floats) -> tuple[float, int]:
    """The squared length of the whitened residual outside the span of the `jacobian`; its rank."""
    lower, failed = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
    if failed:
        raise Skipped("The covariance of the moments is singular for these estimates.")
    columns = np.column_stack([residual, jacobian])
    whitened = solve_triangular(lower, columns, lower=True, check_finite=False)
    residual, jacobian = whitened[:, 0], whitened[:, 1:]
    jacobian = jacobian / np.maximum(np.linalg.norm(jacobian, axis=0), 1e-300)
    values, vectors = np.linalg.eigh(jacobian.T @ jacobian)
    kept = values > 1e-11
    along = (residual @ jacobian @ vectors[:, kept]) ** 2 / values[kept]
    return float(residual @ residual - along.sum()), int(kept.sum())


def _srmsr(moments: _Moments, expected: Floats, residual: Floats) -> float | None:
    """The root mean square of observed less expected correlations."""
    n_single, item = moments.n_single, moments.item
    first, second, correlations = item[n_single:], moments.other[n_single:], []
    for means in expected + residual, expected:
        mean = np.bincount(item[:n_single], means[:n_single])
        square = np.bincount(item[:n_single], means[:n_single] * (2 * moments.step - 1))
        sd = np.sqrt(np.where(square - mean**2 > 1e-9, square - mean**2, np.nan))
        correlations.append(
            (means[n_single:] - mean[first] * mean[second]) / sd[first] / sd[second]
        )
    gaps = np.subtract(*correlations)
    return float(np.sqrt(np.nanmean(gaps**2))) if np.isfinite(gaps).any() else None
