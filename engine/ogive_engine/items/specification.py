"""Turns a model's options into starting values and the constraints that they obey."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.errors import InputError
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.families.base import LOGITS_PER_UNIT, SLOPE, family_of
from ogive_engine.items.layout import Layout
from ogive_engine.items.parameters import Items, typical_unit
from ogive_engine.items.unused import tie_around_unused
from ogive_engine.schema.models import Anchor, ItemModel

_START_OF_EXTRA = {"guessing": 0.2, "upper": 0.95}
_FLATTENING = 1.2  # of the log odds, by averaging over abilities
# An anchored asymptote of exactly 0 or 1 is held as this logit, which rounds to it.
EXTREME_LOGIT = 40.0
# Exported anchors are rounded, so values that a model needs equal may differ by this much.
_ROUNDING = 2e-3


@dataclass(frozen=True, eq=False)
class Specification:
    start: Items
    constraints: Constraints
    located: Mask  # the items whose place on the scale is anchored
    anchored: Mask  # the items with an anchored slope or place
    unit_is_fixed: bool  # by the items, so that the population's SD is free
    center: float = 0.0  # roughly where the anchors put the abilities,
    spread: float = 1.0  # and how widely

    @property
    def origin_is_fixed(self) -> bool:
        return bool(self.located.any())

    def starting_at(self, items: Items) -> "Specification":
        """With other starting values, which must obey the constraints."""
        return replace(self, start=items)

    def take(self, chosen: Ints) -> "Specification":
        return replace(
            self,
            start=self.start.take(chosen),
            constraints=self.constraints.take(chosen),
            located=self.located[chosen],
            anchored=self.anchored[chosen],
        )


def specify(
    model: ItemModel,
    item_ids: Sequence[str],
    n_categories: Ints,
    totals: Floats,
    shrunk: Mask | bool = False,
) -> Specification:
    """`totals` is the mass in each category of each item. The `shrunk` items will get a prior."""
    anchors = model.anchors_by_place(item_ids)
    for at, anchor in anchors.items():
        _check(anchor, item_ids[at], model, int(n_categories[at]))
    slopes = [a.discrimination for a in anchors.values() if a.discrimination is not None]
    places = [place for anchor in anchors.values() for place in _places(anchor)]
    center = float(np.mean(places)) if places else 0.0
    unit, layout = _unit(slopes, places, model), Layout.of_model(model, item_ids, n_categories)
    start = _rough_start(layout, totals).rescaled(-center / unit, 1 / unit)

    own, shared = (
        layout.exists[:, None, :] * np.eye(layout.width),
        np.zeros((*layout.exists.shape, 0)),
    )
    if model.traits.slopes == "one" or (model.traits.slopes == "shared" and slopes):
        start.slopes[:] = _agreed(slopes, "discrimination") if slopes else 1.0
        own[:, SLOPE] = 0
    if model.traits.shares_steps:
        shared = _tie_steps(start, own, [a.thresholds for a in anchors.values() if a.thresholds])
    for at, anchor in anchors.items():
        _hold(anchor, start.values[at], own[at], int(n_categories[at]), start.layout.extras)
    if model.traits.slopes == "shared" and not slopes:
        shared = own[:, :, SLOPE, None].copy()
        own[:, :, SLOPE] = 0

    located = is_located(model, item_ids)
    anchored = located.copy()
    for at, anchor in anchors.items():
        anchored[at] |= anchor.discrimination is not None
    unit_is_fixed = fixes_unit(model, item_ids)
    # A prior keeps the thresholds around an unused category apart, unless they could cross.
    has_prior = shrunk & ~located & ~layout.is_cumulative & (not model.traits.shares_steps)
    constraints = Constraints(own, tie_around_unused(own, shared, totals, anchors, has_prior))
    return Specification(start, constraints, located, anchored, unit_is_fixed, center, unit)


def all_held(items: Items) -> Specification:
    """Every item anchored where it is, so that only populations are left to estimate."""
    (n_items, width), items = items.values.shape, replace(items, errors=None)
    nothing = Constraints(np.zeros((n_items, width, width)), np.zeros((n_items, width, 0)))
    every = np.ones(n_items, np.bool_)
    return Specification(items, nothing, every, every, True, *items.location_and_unit())


def is_located(model: ItemModel, item_ids: Sequence[str]) -> Mask:
    """Which items have an anchored place on the scale."""
    held = {name for name, anchor in model.anchors.items() if _places(anchor)}
    if not held:
        return np.zeros(len(item_ids), np.bool_)
    return np.array([name in held for name in item_ids], np.bool_)


def fixes_unit(model: ItemModel, item_ids: Sequence[str]) -> bool:
    """Whether these items fix the unit of their scale: by a slope, or by two places."""
    anchors = model.anchors_by_place(item_ids).values()
    has_slope = any(anchor.discrimination is not None for anchor in anchors)
    places = {place for anchor in anchors for place in _places(anchor)}
    return model.traits.slopes == "one" or has_slope or len(places) > 1


def _places(anchor: Anchor) -> list[float]:
    return anchor.thresholds or ([] if anchor.difficulty is None else [anchor.difficulty])


def _unit(slopes: list[float], places: list[float], model: ItemModel) -> float:
    """A guess at the SD of ability. It differs from 1 only for anchors on quite another scale."""
    if any(slopes):
        return typical_unit(np.array(slopes))
    if len(set(places)) > 1 and model.traits.slopes != "one" and np.std(places) > 5:
        return float(np.std(places))
    return 1.0


def _rough_start(layout: Layout, totals: Floats) -> Items:
    """Slope 1, and intercepts from the log odds of the scores."""
    values = np.zeros((len(totals), layout.width))
    for block in layout.blocks:
        family, size = block.family, block.n_categories
        counts = np.full((len(block.items), size), 0.5)
        counts[:, : totals.shape[1]] += totals[block.items, :size]
        higher, lower = counts[:, 1:], counts[:, :-1]
        if family.is_cumulative:
            higher, lower = higher[:, ::-1].cumsum(axis=1)[:, ::-1], lower.cumsum(axis=1)
        if family.extras:  # without the lucky guesses
            higher = np.maximum(higher - lower * 0.25, 0.05 * (higher + lower))
        own = np.ones((len(block.items), len(block.columns)))
        own[:, 1:size] = _FLATTENING * np.log(higher / lower)
        own[:, :size] /= LOGITS_PER_UNIT[family.link]
        own[:, size:] = [logit(_START_OF_EXTRA[name]) for name in family.extras]
        values[block.items[:, None], block.columns] = own
    return Items(layout, values)


def _tie_steps(start: Items, own: Floats, anchored: list[list[float]]) -> Floats:
    """The rating scale: an item moves its steps together, and all but the binary items share
    their spacing."""
    n_steps = start.intercepts.shape[1]
    rated, anchored = (
        start.has_step[:, -1],
        [places for places in anchored if len(places) == n_steps],
    )
    offsets = start.intercepts[rated].mean(axis=0)
    if anchored:
        centred = np.array(anchored) - np.mean(anchored, axis=1, keepdims=True)
        offsets = -np.array([_agreed(step, "spacing of thresholds") for step in centred.T])
    start.intercepts[rated] = (
        start.intercepts[rated].mean(axis=1)[:, None] + offsets - offsets.mean()
    )
    own[:] = 0
    own[:, start.steps, 1] = start.has_step
    shared = np.zeros((*start.values.shape, 0 if anchored else n_steps - 1))
    shared[rated, start.steps] = (np.eye(n_steps) - 1 / n_steps)[:, : shared.shape[2]]
    return shared


def _hold(anchor: Anchor, row: Floats, own: Floats, size: int, extras: Sequence[str]) -> None:
    """Puts one item's anchored values in its `row`, and takes their directions out of `own`."""
    steps = slice(1, size)
    if anchor.discrimination is not None:
        row[steps] *= 1.0 if row[SLOPE] * anchor.discrimination >= 0 else -1.0
        row[SLOPE], own[SLOPE] = anchor.discrimination, 0
    slope_is_free = own[SLOPE, SLOPE]
    if anchor.thresholds:
        thresholds = np.array(anchor.thresholds)
        row[steps], own[steps] = -row[SLOPE] * thresholds, 0
        own[steps, SLOPE] = -thresholds * slope_is_free
    elif anchor.difficulty is not None:
        row[steps] += -row[SLOPE] * anchor.difficulty - row[steps].mean()
        own[steps] -= own[steps].mean(axis=0)
        own[:, size - 1] = 0  # the centred directions sum to zero, so one is redundant
        own[steps, SLOPE] = -anchor.difficulty * slope_is_free
    for column, name in enumerate(extras, len(row) - len(extras)):
        if (value := getattr(anchor, name)) is not None and own[column].any():
            row[column], own[column] = np.clip(logit(value), -EXTREME_LOGIT, EXTREME_LOGIT), 0


def _agreed(values: Sequence[float] | Floats, what: str) -> float:
    if np.ptp(values) > _ROUNDING:
        raise InputError(
            "invalid_anchor",
            f"In this model all items share their {what}, but the anchors differ in it. "
            "Use the model that the anchors came from.",
        )
    return float(np.mean(values))


def _check(anchor: Anchor, name: str, model: ItemModel, size: int) -> None:
    kind, places = model.type_of(name), anchor.thresholds or []
    extras = family_of(kind).extras
    falls = np.diff(places) * (anchor.discrimination or 1.0) <= 0
    faults = {
        "a discrimination other than 1": model.traits.slopes == "one"
        and anchor.discrimination not in (None, 1.0),
        "a guessing value": "guessing" not in extras and anchor.guessing,
        "an upper asymptote": "upper" not in extras and anchor.upper not in (None, 1.0),
        "guessing at or above its upper asymptote": (anchor.guessing or 0) >= (anchor.upper or 1),
        f"{len(places)} thresholds for {size} categories": len(places) not in (0, size - 1),
        "thresholds out of order": family_of(kind).is_cumulative and falls.any(),
    }
    for fault, found in faults.items():
        if found:
            raise InputError(
                "invalid_anchor",
                f"The anchor of item {name!r} has {fault}, which the model {kind!r} does "
                "not allow. Correct it, or use the model that it came from.",
            )
