"""Turns covariates, numeric or text and with gaps, into the terms of a regression."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.linalg import solve_triangular

from ogive_engine.arrays import Floats, Mask
from ogive_engine.errors import InputError, quoted
from ogive_engine.limits import MAX_COEFFICIENTS

# A term is aliased if the earlier ones leave less than this share of its variance.
_ALIASED = 1e-9


class Terms(NamedTuple):
    names: list[str]
    is_estimable: Mask
    orthonormal: Floats  # (persons, estimable): mean 0 and covariance I, spanning those terms
    to_coefficients: Floats  # from the coefficients of those columns to the estimable terms'


def terms_of(columns: list[pl.Series], mass: Floats, extremes: list[Mask], n_scales: int) -> Terms:
    """A number's gaps get its mean, and a term that marks them. A text gives a term for each value
    but the first in sorted order.

    `extremes` mark the persons with the lowest scores throughout, and those with the highest. A
    term that marks only such persons has no finite coefficient.
    """
    _require_few(columns, mass, n_scales)
    is_counted, share = mass > 0, mass / mass.sum()
    found = [term for column in columns for term in _terms(column, share)]
    design = np.zeros((len(found), len(mass)))
    for row, (_, values) in zip(design, found, strict=True):
        marked = (values > 0) & is_counted if values.dtype == np.bool_ else None
        if marked is None or not any(extreme[marked].all() for extreme in extremes):
            row[:] = values - share @ values
    covariance = (design * share) @ design.T
    is_estimable, lower = _independent(covariance, np.array([share @ v**2 for _, v in found]))
    inverse = solve_triangular(lower, np.eye(len(lower)), lower=True) if len(lower) else lower
    orthonormal = design[is_estimable].T @ inverse.T
    return Terms([name for name, _ in found], is_estimable, orthonormal, inverse.T)


def _terms(column: pl.Series, share: Floats) -> Iterator[tuple[str, Floats | Mask]]:
    is_gap = column.is_null().to_numpy()
    if column.dtype == pl.String:
        counted = column.filter(share > 0).drop_nulls().unique().sort()
        for value in counted[1:]:
            yield f"{column.name}={value}", column.eq_missing(value).to_numpy()
    else:
        values = column.fill_null(0.0).to_numpy()
        if is_gap.any():
            values = np.where(is_gap, share @ values / (share @ ~is_gap or 1.0), values)
        yield column.name, values
    if share @ is_gap:
        yield f"{column.name} (missing)", is_gap


def _require_few(columns: list[pl.Series], mass: Floats, n_scales: int) -> None:
    sizes = {
        column.name: column.n_unique() - 1 if column.dtype == pl.String else 1 + column.has_nulls()
        for column in columns
    }
    n_terms, n_persons = sum(sizes.values()), int(np.count_nonzero(mass))
    most = min(MAX_COEFFICIENTS // n_scales, n_persons // 2)
    if n_terms > most:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            "too_many_terms",
            f"The regression has {n_terms:,} terms, of which {quoted(largest)} gives "
            f"{sizes[largest]:,}. The limit here is {most:,}: half the persons, and "
            f"{MAX_COEFFICIENTS:,} over all dimensions. Leave some covariates out; a class or a "
            "school is better named as the `cluster`.",
        )


def _independent(covariance: Floats, mean_squares: Floats) -> tuple[Mask, Floats]:
    """The terms that the earlier ones do not span, and their Cholesky factor.

    LAPACK's pivoting would choose among collinear terms by size; users expect the first to stay.
    """
    lower, is_kept = np.zeros(covariance.shape), np.zeros(len(covariance), np.bool_)
    for at in range(len(covariance)):
        left = covariance[at:, at] - lower[at:, :at] @ lower[at, :at]
        # A constant's variance is only the rounding of its mean.
        if left[0] > _ALIASED * covariance[at, at] + 1e-24 * mean_squares[at]:
            lower[at:, at], is_kept[at] = left / np.sqrt(left[0]), True
    return is_kept, lower[np.ix_(is_kept, is_kept)]
