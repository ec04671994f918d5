"""Puts observations in a standard form, which neither their order nor their units affect."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints
from ogive_engine.errors import InputError, quoted
from ogive_engine.mixtures.logistic.distribution import Mixture
from ogive_engine.mixtures.logistic.measurements import Measurements
from ogive_engine.schema.logistic_mixtures import MAX_EXTENT, Histogram

_MAX_VALUE = 1e100
_NORMAL_IQR = 1.349
_MAX_BINS = 40
_PLOTTED_COLUMNS = 4


@dataclass(frozen=True)
class Table:
    """The distinct rows, sorted, with columns standardised and in an order set by their values."""

    points: Floats  # (n, D)
    weights: Floats  # (n,)
    squared_weights: Floats  # (n,): summed over the persons who share the row
    order: Ints  # (D,): the submitted column that each column is
    centre: Floats  # (D,)
    spread: Floats  # (D,)
    resolution: Floats  # (D,): the usual gap between distinct values, standardised

    @property
    def log_unit(self) -> float:
        """What standardising adds to the log likelihood."""
        return float(self.weights @ ~np.isnan(self.points) @ np.log(self.spread))

    def restore(self, mixture: Mixture, shifted: bool = True) -> Mixture:
        """In the submitted units and order. Standard errors are scaled but not `shifted`."""
        rescaled = mixture.rescaled(self.centre * shifted, self.spread)
        return rescaled.marginal(np.argsort(self.order).tolist())

    def histograms(self) -> list[Histogram]:
        columns = range(len(self.order))
        position = np.argsort(self.order)
        edges = [self._edges(axis) for axis in position]
        found = []
        for chosen in [*combinations(columns, 1), *combinations(columns[:_PLOTTED_COLUMNS], 2)]:
            axes, bins = position[list(chosen)], [edges[column] for column in chosen]
            counts, _ = np.histogramdd(self.points[:, axes], bins, weights=self.weights)
            shown = [self.centre[j] + self.spread[j] * e for j, e in zip(axes, bins, strict=True)]
            found.append(
                Histogram(
                    columns=list(chosen),
                    edges=[edge.tolist() for edge in shown],
                    counts=counts.round(3).tolist(),
                )
            )
        return found

    def _edges(self, axis: int) -> Floats:
        """Bins of whole gaps, since others would draw stripes on rounded data."""
        gap = self.resolution[axis]
        low = np.nanquantile(self.points[:, axis], 0.001, method="lower") - gap / 2
        high = np.nanquantile(self.points[:, axis], 0.999, method="higher") + gap / 2
        width = gap * np.ceil((high - low) / gap / _MAX_BINS - 1e-9)
        edges: Floats = low + width * np.arange(np.ceil((high - low) / width - 1e-9) + 1)
        return edges


def tabulate(data: Measurements) -> Table:
    if not data.columns:
        raise InputError("no_observations", "Every column is excluded; keep at least one.")
    used = slice(None) if data.mass.all() else data.mass > 0
    values, mass = np.asfortranarray(data.values[used]), data.mass[used]
    centre, spread, gap = np.transpose(
        [_measure(column, name) for column, name in zip(values.T, data.columns, strict=True)]
    )
    order = _column_order((values - centre) / spread, mass)
    names = [str(column) for column in order]
    frame = pl.DataFrame({str(column): values[:, column] for column in order})
    distinct = (
        frame.with_columns(weight=mass, squared=mass**2 / data.heads[used])
        .group_by(names)
        .agg(pl.col("weight", "squared").sum())
        .sort(names)
    )
    points = (distinct.select(names).to_numpy() - centre[order]) / spread[order]
    return Table(
        np.asfortranarray(points),
        distinct["weight"].to_numpy(),
        distinct["squared"].to_numpy(),
        order,
        centre[order],
        spread[order],
        (gap / spread)[order],
    )


def _measure(column: Floats, name: str) -> tuple[float, float, float]:
    """Centre, spread and usual gap of the distinct values, which outliers and ties cannot upset."""
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) < 2:
        raise InputError(
            "constant_column",
            f"Column {quoted(name)} has fewer than two different values, so it has no scale. "
            "Leave it out with `exclude_items`.",
        )
    extreme = distinct[np.abs(distinct).argmax()]
    if abs(extreme) <= _MAX_VALUE:
        low, centre, high = np.quantile(distinct, [0.25, 0.5, 0.75])
        extreme = distinct[np.abs(distinct - centre).argmax()]
        if abs(extreme - centre) <= MAX_EXTENT * (high - low):
            return centre, (high - low) / _NORMAL_IQR, float(np.median(np.diff(distinct)))
    raise InputError(
        "extreme_value",
        f"Column {quoted(name)} holds {extreme:g}, which is too far from its other values to fit. "
        "If it is a code for 'not observed', name it in `missing`.",
    )


def _column_order(points: Floats, weights: Floats) -> Ints:
    """By an arbitrary mix of moments, which tells apart any columns that are not exchangeable."""
    z = np.nan_to_num(points).clip(-5, 5)
    total = z.sum(axis=1, keepdims=True)
    return np.argsort(weights @ (z * (1 + (z + 0.37 * total) * (z + 0.61 * total + 1))))
