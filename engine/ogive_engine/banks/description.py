"""Words a scale as the items of a version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive_engine.arrays import Mask
from ogive_engine.banks.drift import DriftTests
from ogive_engine.banks.item_fit import WRONG_KEY, fit_flags, mean_squares
from ogive_engine.banks.new_items import with_new_items
from ogive_engine.banks.scale import Knowledge, Scale, slope_and_level
from ogive_engine.banks.update import Update
from ogive_engine.banks.window import Window
from ogive_engine.diagnose.flags import shown_flags
from ogive_engine.diagnose.workings.direction import CLEARLY
from ogive_engine.errors import name_some
from ogive_engine.items.families.base import family_of
from ogive_engine.items.layout import Layout
from ogive_engine.items.parameters import Items
from ogive_engine.items.reporting import item_fields
from ogive_engine.schema.banks import BankItem, Change, Drift, ItemRule
from ogive_engine.schema.base import Notice
from ogive_engine.schema.diagnostics import Flag, FlagCode
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import ItemStatus
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

_WARNINGS: dict[FlagCode, str] = {
    "drift": "These items have drifted from their baselines: {}.",
    "negative_discrimination": "Abler persons score lower on these items: {}. Check their keys.",
    "low_discrimination": "These items hardly tell abler persons from weaker ones: {}.",
}


def parameter_fields(model: ItemModel, scale: Scale, knowledge: Knowledge) -> list[dict[str, Any]]:
    """Of every item of the scale; none for an item without parameters."""
    known, scores = np.flatnonzero(knowledge.n), scale.scores[knowledge.n > 0]
    fields: list[dict[str, Any]] = [{} for _ in scale.item_ids]
    if len(known):
        family = family_of(model.type, model.link_function)
        n_steps = knowledge.values.shape[1] - 1 - len(family.extras)
        layout = Layout.of(family, scores.sum(axis=1), n_steps)
        items = Items(layout, knowledge.values[known])
        found = item_fields(items, knowledge.covariance[known], scores, model.traits.is_ordered)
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
        pl.Series(own.round(4), nan_to_null=True) for own in mean_squares(scale.evidence)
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
    items, raised = [], fit_flags(scale)
    for at, parameters in enumerate(parameter_fields(window.model, scale, shown)):
        fields: dict[str, Any] = {name: column[at] for name, column in columns.items()}
        if not window.retired[at]:
            fields |= parameters | {
                "flags": _flags(parameters, fields["drift"], raised.get(at, {}))
            }
        items.append(BankItem(**fields))
    return items


def warnings_about(items: Sequence[BankItem]) -> list[Notice]:
    notices, items = [], [item for item in items if item.flags]
    for code, message in _WARNINGS.items():
        if names := [item.id for item in items if any(flag.code == code for flag in item.flags)]:
            notices.append(Notice(code=code, message=message.format(name_some(names)), items=names))
    return notices


def _drifts(before: Scale, tests: DriftTests, retired: Mask) -> list[Drift | None]:
    baseline, drifts = before.baseline, list[Drift | None]()
    slopes, levels = slope_and_level(baseline, before.has_step)[0].T.tolist()
    counts = (before.trail.n if tests.n is None else tests.n).round().tolist()
    for at, (slope, level, n) in enumerate(zip(slopes, levels, baseline.n.tolist(), strict=True)):
        if not n or retired[at]:
            drifts.append(None)
            continue
        figures, slope = {}, slope or 1e-9
        if tests.tested[at]:
            figures = {"shift": -tests.shift[at] / slope, "se": tests.se[at] / abs(slope)}
            figures |= {name: getattr(tests, name)[at] for name in ("effect", "p_value", "q_value")}
        drifts.append(
            Drift(
                flagged=bool(tests.flagged[at]),
                n=counts[at],
                baseline_n=n,
                baseline_difficulty=-level / slope,
                **figures,
            )
        )
    return drifts


def _flags(
    parameters: Mapping[str, Any], drift: Drift | None, raised: dict[FlagCode, str]
) -> list[Flag]:
    if drift and drift.flagged:
        raised["drift"] = (
            f"Its curve has moved by {drift.effect:.2f} logits since its baseline. Check whether "
            "its key or wording was changed, or whether it has become known."
        )
    slope, se = parameters.get("discrimination", 0), parameters.get("se", {}).get("discrimination")
    if slope < -CLEARLY * (se or 0):
        raised.setdefault("negative_discrimination", WRONG_KEY)
    return shown_flags(raised) if raised else []
