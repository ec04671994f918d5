"""Between the solvers' slopes and intercepts and the parameters that users see."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ogive_engine.arrays import Floats, Mask
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.layout import Layout
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import EXTREME_LOGIT
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import ItemEstimate

_FLATTEST = 1e-9  # a slope of exactly 0 would put the difficulty at infinity


def item_fields(
    items: Items, covariance: Floats | None, scores: Mask, is_ordered: Mask | bool
) -> list[dict[str, Any]]:
    """The parameter fields of each `ItemEstimate`.

    `covariance` is (items, columns, columns). `scores` marks each item's submitted scores.
    """
    n_items, width = items.values.shape
    slope = np.where(np.abs(items.slopes) < _FLATTEST, _FLATTEST, items.slopes)
    share = items.has_step / (items.n_categories - 1)[:, None]
    intercept = (share * items.intercepts).sum(axis=1)
    thresholds, extras = (
        -items.intercepts / slope[:, None],
        expit(items.values[:, items.steps.stop :]),
    )
    names = ["discrimination", "difficulty", "intercept", *items.layout.extras]
    values = np.column_stack([slope, -intercept / slope, intercept, extras, thresholds])
    # Rounding gives anchors back as they were typed.
    ordered = np.flatnonzero(np.full(n_items, is_ordered)).tolist()
    fields = _named(names, values.round(12).tolist(), items, ordered)
    for at in ordered:
        fields[at]["categories"] = scores[at].nonzero()[0].tolist()
    if covariance is None:
        return fields

    jacobian = np.zeros((n_items, values.shape[1], width))
    by_step = jacobian[:, len(names) :]
    by_step[:, :, items.steps] = -np.eye(thresholds.shape[1]) / slope[:, None, None]
    by_step[:, :, SLOPE] = -thresholds / slope[:, None]
    jacobian[:, 0, SLOPE], jacobian[:, 2, items.steps] = 1.0, share
    jacobian[:, 1] = np.einsum("jk,jka->ja", share, by_step)
    for at, value in enumerate(extras.T):
        jacobian[:, 3 + at, items.steps.stop + at] = value * (1 - value)
    variance = np.einsum("jna,jna->jn", jacobian @ covariance, jacobian)
    uncancelled = np.einsum("jna,jaa->jn", jacobian**2, covariance)
    errors = np.sqrt(np.maximum(variance, 0)).astype(object)
    errors[~(variance > 1e-12 * uncancelled)] = None  # a fixed parameter
    for field, se in zip(fields, _named(names, errors.tolist(), items, ordered), strict=True):
        field["se"] = se
    return fields


def _named(
    names: list[str], rows: list[Any], items: Items, ordered: list[int]
) -> list[dict[str, Any]]:
    fields = [dict(zip(names, row, strict=False)) for row in rows]
    for at in ordered:
        fields[at]["thresholds"] = rows[at][len(names) : len(names) + items.n_categories[at] - 1]
    lacking = (
        []
        if items.layout.is_uniform
        else np.argwhere(~items.layout.exists[:, items.steps.stop :]).tolist()
    )
    for at, extra in lacking:
        del fields[at][items.layout.extras[extra]]
    return fields


def items_from_estimates(model: ItemModel, estimates: Sequence[ItemEstimate]) -> Items:
    """The inverse of `item_fields`, for items that have parameters."""
    places = [item.thresholds or [item.difficulty or 0.0] for item in estimates]
    n_categories = np.array([len(own) + 1 for own in places], np.int64)
    layout = Layout.of_model(model, [item.id for item in estimates], n_categories)
    values, n_steps = np.zeros((len(estimates), layout.width)), layout.n_steps
    values[:, SLOPE] = [item.discrimination for item in estimates]
    values[:, 1 : 1 + n_steps] = (
        np.reshape([[*own, *[0.0] * (n_steps - len(own))] for own in places], (-1, n_steps))
        * -values[:, :1]
    )
    for column, name in enumerate(layout.extras, 1 + n_steps):
        chances = np.array([getattr(item, name) for item in estimates], np.float64)
        values[:, column] = np.nan_to_num(logit(chances).clip(-EXTREME_LOGIT, EXTREME_LOGIT))
    return Items(layout, values)
