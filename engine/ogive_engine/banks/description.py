"""Words a scale as the items of a version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from ogive_engine.arrays import Floats, Mask
from ogive_engine.banks.by_item import ItemPosterior, slope_and_level
from ogive_engine.banks.drift import DriftTests
from ogive_engine.banks.item_fit import WRONG_KEY, fit_flags, mean_squares
from ogive_engine.banks.new_items import with_new_items
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.update import Update
from ogive_engine.banks.window import Window
from ogive_engine.diagnose.flags import shown_flags
from ogive_engine.diagnose.workings.direction import CLEARLY
from ogive_engine.errors import name_some
from ogive_engine.items.families.base import family_of
from ogive_engine.items.layout import Layout
from ogive_engine.items.parameters import Items
from ogive_engine.items.reporting import item_fields
from ogive_engine.schema.banks import BankItem, Change, ItemRule
from ogive_engine.schema.base import Notice
from ogive_engine.schema.diagnostics import Flag, FlagCode
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import ItemStatus
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

_ITEMS = TypeAdapter(list[BankItem])
_WARNINGS: dict[FlagCode, str] = {
    "drift": "These items have drifted from their baselines: {}.",
    "negative_discrimination": "Abler persons score lower on these items: {}. Check their keys.",
    "low_discrimination": "These items hardly tell abler persons from weaker ones: {}.",
    "misfit": "The latest answers to these items are far from what was foreseen: {}.",
}


def parameter_fields(
    model: ItemModel, scale: Scale, posterior: ItemPosterior
) -> list[dict[str, Any]]:
    """Of every item of the scale; none for an item without parameters."""
    known, scores = np.flatnonzero(posterior.n), scale.scores[posterior.n > 0]
    fields: list[dict[str, Any]] = [{} for _ in scale.item_ids]
    if len(known):
        family = family_of(model.type, model.link_function)
        n_steps = posterior.values.shape[1] - 1 - len(family.extras)
        layout = Layout.of(family, scores.sum(axis=1), n_steps)
        items = Items(layout, posterior.values[known])
        found = item_fields(items, posterior.covariance[known], scores, model.traits.is_ordered)
        for at, own in zip(known.tolist(), found, strict=True):
            fields[at] = own
    return fields


def described_items(
    window: Window, before: Scale, update: Update, rules: Mapping[str, ItemRule]
) -> list[BankItem]:
    """`before` is the scale that the `update` began with."""
    scale, added = update.scale, update.added
    tests = update.tests or DriftTests.none(len(added))
    is_provisional = ~scale.known & ~np.isnan(window.intake.provisional)
    changes: dict[Change, Mask] = {
        "retired": window.retired,
        "provisional": is_provisional,
        "waiting": ~scale.known,
        "new": ~before.known,
        "pinned": window.pinned,
        "replaced": tests.flagged,
        "updated": added > 0 if update.refitted is None else update.refitted | (added > 0),
    }
    statuses: dict[ItemStatus, Mask] = {
        "excluded": window.retired,
        "unbounded": ~scale.known & (window.n_fresh > 0),
        "no_responses": ~scale.known,
        "anchored": window.pinned & before.known,
        "shrunk": (scale.current.n < LEAST_UNSHRUNK) & (window.model.priors == "auto"),
    }
    infit, outfit = (
        pl.Series(own.round(4), nan_to_null=True) for own in mean_squares(scale.fit_sums)
    )
    columns: dict[str, Sequence[Any]] = {
        "id": scale.item_ids,
        "change": np.select(list(changes.values()), list(changes), "kept").tolist(),
        "status": np.select(list(statuses.values()), list(statuses), "estimated").tolist(),
        "n": scale.current.n.tolist(),
        "n_fresh": added.tolist(),
        "edited_at": [rules[name].edited_at if name in rules else None for name in scale.item_ids],
        "skills": [sorted(set(own)) or None for own in scale.skills],
        "drift": _drifts(before, tests, window.retired),
        "infit": infit.to_list(),
        "outfit": outfit.to_list(),
    }
    shown = scale.current
    if is_provisional.any():
        expected = replace(with_new_items(window, scale), n=np.ones_like(shown.n))
        shown = shown.replaced(is_provisional, expected)
    items = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    parameters, raised = parameter_fields(window.model, scale, shown), fit_flags(scale)
    for at in np.flatnonzero(~window.retired).tolist():
        items[at] |= parameters[at]
        items[at]["flags"] = _flags(items[at], raised.get(at, {}))
    return _ITEMS.validate_python(items)


def warnings_about(items: Sequence[BankItem]) -> list[Notice]:
    notices, items = [], [item for item in items if item.flags]
    for code, message in _WARNINGS.items():
        if names := [item.id for item in items if any(flag.code == code for flag in item.flags)]:
            notices.append(Notice(code=code, message=message.format(name_some(names)), items=names))
    return notices


def _drifts(before: Scale, tests: DriftTests, retired: Mask) -> list[dict[str, Any] | None]:
    """The fields of each item's `Drift`. A shift of the logits becomes one of difficulty."""
    slope, level = slope_and_level(before.baseline, before.has_step)[0].T
    slope = np.where(slope == 0, 1e-9, slope)
    of_all = {
        "flagged": tests.flagged,
        "n": (before.recent.n if tests.n is None else tests.n).round().astype(np.int64),
        "baseline_n": before.baseline.n,
        "baseline_difficulty": -level / slope,
    }
    of_tested = {"shift": -tests.shift / slope, "se": tests.se / np.abs(slope)}
    of_tested |= {name: getattr(tests, name) for name in ("effect", "p_value", "q_value")}
    columns = {name: column.tolist() for name, column in of_all.items()}
    columns |= {name: _or_none(column, tests.tested) for name, column in of_tested.items()}
    has_baseline = ((before.baseline.n > 0) & ~retired).tolist()
    return [
        dict(zip(columns, row, strict=True)) if is_shown else None
        for is_shown, *row in zip(has_baseline, *columns.values(), strict=True)
    ]


def _or_none(values: Floats, chosen: Mask) -> list[float | None]:
    return pl.Series(np.where(chosen, values, np.nan), nan_to_null=True).to_list()


def _flags(item: Mapping[str, Any], raised: dict[FlagCode, str]) -> list[Flag]:
    if (drift := item["drift"]) and drift["flagged"]:
        raised["drift"] = (
            f"Its curve has moved by {drift['effect']:.2f} logits since its baseline. Check "
            "whether its key or wording was changed, or whether it has become known."
        )
    slope = item.get("discrimination", 0)
    if slope < 0 and slope < -CLEARLY * (item["se"]["discrimination"] or 0):
        raised.setdefault("negative_discrimination", WRONG_KEY)
    return shown_flags(raised) if raised else []
