"""Words a scale as the items of a version."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.drift import DriftTests, recent_counts
from ogive_engine.banks.scale import Knowledge, Scale
from ogive_engine.banks.window import Window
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
    window: Window, scale: Scale, added: Ints, tests: DriftTests, rules: Mapping[str, ItemRule]
) -> list[BankItem]:
    """`scale` is the new version's, and `added` counts the responses that it took in."""
    changes: dict[Change, Mask] = {
        "retired": window.retired,
        "waiting": ~scale.known,
        "new": ~window.scale.known,
        "pinned": window.pinned,
        "replaced": tests.flagged,
        "updated": added > 0,
    }
    statuses: dict[ItemStatus, Mask] = {
        "excluded": window.retired,
        "unbounded": ~scale.known & (window.n_fresh > 0),
        "no_responses": ~scale.known,
        "anchored": window.pinned,
        "shrunk": (scale.current.n < LEAST_UNSHRUNK) & (window.model.priors == "auto"),
    }
    columns = {
        "id": scale.item_ids,
        "change": np.select(list(changes.values()), list(changes), "kept").tolist(),
        "status": np.select(list(statuses.values()), list(statuses), "estimated").tolist(),
        "n": scale.current.n.tolist(),
        "n_fresh": added.tolist(),
        "edited_at": [rules[name].edited_at if name in rules else None for name in scale.item_ids],
        "drift": _drifts(window, tests),
    }
    items = []
    for at, parameters in enumerate(parameter_fields(window.model, scale, scale.current)):
        fields: dict[str, Any] = {name: column[at] for name, column in columns.items()}
        if not window.retired[at]:
            fields |= parameters | {"flags": _flags(parameters, fields["drift"])}
        items.append(BankItem(**fields))
    return items


def warnings_about(items: Sequence[BankItem]) -> list[Notice]:
    notices = []
    for code, message in _WARNINGS.items():
        if names := [item.id for item in items if any(flag.code == code for flag in item.flags)]:
            notices.append(Notice(code=code, message=message.format(name_some(names)), items=names))
    return notices


def _drifts(window: Window, tests: DriftTests) -> list[Drift | None]:
    scale, n_recent = window.scale, recent_counts(window).round()
    drifts: list[Drift | None] = []
    for at, baseline in enumerate(parameter_fields(window.model, scale, scale.baseline)):
        if not baseline or window.retired[at]:
            drifts.append(None)
            continue
        figures = {}
        if tests.tested[at]:
            slope = baseline["discrimination"]
            figures = {"shift": -tests.shift[at] / slope, "se": tests.se[at] / abs(slope)}
            figures |= {name: getattr(tests, name)[at] for name in ("effect", "p_value", "q_value")}
        drifts.append(
            Drift(
                flagged=bool(tests.flagged[at]),
                n=int(n_recent[at]),
                baseline_n=int(scale.baseline.n[at]),
                baseline_difficulty=baseline["difficulty"],
                **figures,
            )
        )
    return drifts


def _flags(parameters: Mapping[str, Any], drift: Drift | None) -> list[Flag]:
    flags = []
    if drift and drift.flagged:
        message = (
            f"Its curve has moved by {drift.effect:.2f} logits since its baseline, and its "
            f"difficulty by {drift.shift:+.2f}. Check whether it was edited or has become known."
        )
        flags.append(Flag(code="drift", message=message))
    if parameters.get("discrimination", 0) < 0:
        message = "Abler persons score lower. Check its key."
        flags.append(Flag(code="negative_discrimination", message=message))
    return flags[::-1]
