"""Puts one finished calibration on the scale of another, by the four classical methods."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from scipy.optimize import least_squares

from ogive_engine.ability.base import whole_population
from ogive_engine.arrays import Floats, Mask
from ogive_engine.errors import InputError, name_some
from ogive_engine.items.families.base import family_of
from ogive_engine.items.parameters import Items
from ogive_engine.items.reporting import items_from_estimates
from ogive_engine.schema.links import LinkedItem, Linking, LinkMethod, Transformation
from ogive_engine.schema.results import Calibration, ItemEstimate

_JACKKNIFE_GROUPS = 20
_NODES = np.linspace(-4, 4, 32)

# The slope and the intercept, from the common items that are marked.
Method = Callable[[Mask], Floats]


def link_calibrations(
    moved: Calibration,
    reference: Calibration,
    method: LinkMethod = "stocking_lord",
    exclude_items: Collection[str] = (),
) -> Linking:
    """Shrunk items are no common items: their pull toward the middle would bend the scale."""
    _require_one_scale(moved, reference)
    pairs = _common_items(moved, reference, set(exclude_items))
    old, new = (
        items_from_estimates(c.model, side)
        for c, side in zip((moved, reference), pairs, strict=True)
    )
    has_unit = any(one.model.traits.slopes != "one" for one in (moved, reference))
    center, spread = whole_population(reference.populations)
    by_curves = partial(_by_curves, old, new, has_unit, center + spread * _NODES)
    methods: dict[LinkMethod, Method] = {
        "mean_mean": partial(_by_moments, old, new, has_unit, False),
        "mean_sigma": partial(_by_moments, old, new, has_unit, True),
        "haebara": by_curves(False),
        "stocking_lord": by_curves(True),
    }
    with np.errstate(all="ignore"):
        tried = {name: _jackknifed(way, len(old), has_unit) for name, way in methods.items()}
    found = {name: transformation for name, transformation in tried.items() if transformation}
    if method not in found:
        raise InputError(
            "not_linked", f"The common items do not allow {method!r}: it finds no positive slope."
        )
    places = {item.id: item.difficulty for item in pairs[1]}
    items = [_transformed(item, found[method], places.get(item.id)) for item in moved.items]
    return Linking(method=method, n_items=len(old), transformations=found, items=items)


def _require_one_scale(moved: Calibration, reference: Calibration) -> None:
    if moved.model.dimensions or reference.model.dimensions:
        raise InputError(
            "not_supported",
            "A link moves one scale, and under `dimensions` each has its own. Give the reference's "
            "items as `anchors`, or link each dimension's items in jobs of their own.",
        )
    ours, theirs = ({r.id for r in one.raters or () if r.n} for one in (moved, reference))
    if ours != theirs:
        raise InputError(
            "not_supported",
            "The two have different raters. Each panel's mean severity is part of its items' "
            "thresholds, so a link would take a harsher panel for weaker persons. Calibrate both "
            "sets of scores together.",
        )


def _require_alike(moved: Calibration, reference: Calibration, common: list[str]) -> None:
    """Parameters can be compared only where they mean the same."""

    def meanings(side: Calibration) -> dict[str, list[object]]:
        model, mirror = side.model, {item.id: item.reversed_from for item in side.items}
        in_testlets = {name for items in model.testlets.values() for name in items}
        return {
            "have different curves (by `type`, `item_types` or `link`)": [
                family_of(model.type_of(name), model.link_function) for name in common
            ],
            "are reversed in only one, or differently": [mirror[name] for name in common],
            "are in a testlet in only one": [name in in_testlets for name in common],
        }

    ours, theirs = meanings(moved), meanings(reference)
    for fault in ours:
        pairs = zip(common, ours[fault], theirs[fault], strict=True)
        if unlike := [name for name, here, there in pairs if here != there]:
            raise InputError(
                "different_models",
                f"These common items {fault}: {name_some(unlike)}. Calibrate both sets of data "
                "with the same model, or list the items in `exclude_items`.",
            )


def _common_items(
    moved: Calibration, reference: Calibration, excluded: set[str]
) -> tuple[list[ItemEstimate], list[ItemEstimate]]:
    ours, theirs = (
        {item.id: item for item in side.items if item.status in ("estimated", "anchored")}
        for side in (moved, reference)
    )
    shared = [name for name in ours if name in theirs and name not in excluded]
    _require_alike(moved, reference, shared)
    common = [
        name
        for name in shared
        if (ours[name].categories or [0, 1]) == (theirs[name].categories or [0, 1])
    ]
    if len(common) < 2:
        raise InputError(
            "not_linked",
            f"A link needs 2 common items, and there are {len(common)}. An item counts if it has "
            'the same id and categories in both, and is not shrunk (`"priors": "none"`).',
        )
    return [ours[name] for name in common], [theirs[name] for name in common]


def _by_moments(old: Items, new: Items, has_unit: bool, by_spread: bool, chosen: Mask) -> Floats:
    old, new = old.take(chosen), new.take(chosen)
    here, there = ((-side.intercepts / side.slopes[:, None])[side.has_step] for side in (old, new))
    slope = there.std() / here.std() if by_spread else old.slopes.mean() / new.slopes.mean()
    slope = slope if has_unit else 1.0
    return np.array([slope, there.mean() - slope * here.mean()])


def _by_curves(old: Items, new: Items, has_unit: bool, nodes: Floats, as_test: bool) -> Method:
    """Least squares over the reference population: of each category's curve, or the test's."""
    root_density, target = np.exp(-0.25 * _NODES**2), new.curves(nodes).p
    first = np.nan_to_num(_by_moments(old, new, has_unit, False, np.ones(len(old), np.bool_)))
    start = np.array([np.log(first[0]) if first[0] > 0 else 0.0, first[1]])[1 - has_unit :]

    def constants(free: Floats) -> Floats:
        return np.array([np.exp(free[0]) if has_unit else 1.0, free[-1]])

    def solve(chosen: Mask) -> Floats:
        some, wanted = old.take(chosen), target[chosen]

        def gaps(free: Floats) -> Floats:
            slope, intercept = constants(free)
            gap = (some.curves((nodes - intercept) / slope).p - wanted) * root_density
            return np.arange(gap.shape[1]) @ gap.sum(axis=0) if as_test else gap.ravel()

        return constants(least_squares(gaps, start, method="lm", xtol=1e-10, ftol=1e-12).x)

    return solve


def _jackknifed(method: Method, n_items: int, has_unit: bool) -> Transformation | None:
    slope, intercept = method(np.ones(n_items, np.bool_))
    if not (0 < slope < np.inf and np.isfinite(intercept)):
        return None
    n_groups = min(n_items, _JACKKNIFE_GROUPS)
    without = [method(np.arange(n_items) % n_groups != group) for group in range(n_groups)]
    errors = [
        se if np.isfinite(se) else None for se in np.sqrt((n_groups - 1) * np.var(without, axis=0))
    ]
    return Transformation(
        slope=slope,
        intercept=intercept,
        se_slope=errors[0] if has_unit else None,
        se_intercept=errors[1],
    )


def _transformed(item: ItemEstimate, by: Transformation, reference: float | None) -> LinkedItem:
    kept = {"id", "status", "n", "categories", "item_type", "reversed_from", "guessing", "upper"}
    fields = item.model_dump(include=kept)
    if item.discrimination is None or item.difficulty is None:
        return LinkedItem(**fields)
    slope, difficulty = item.discrimination / by.slope, by.slope * item.difficulty + by.intercept
    return LinkedItem(
        **fields,
        discrimination=slope,
        difficulty=difficulty,
        intercept=-slope * difficulty,
        thresholds=item.thresholds and [by.slope * at + by.intercept for at in item.thresholds],
        difference=None if reference is None else difficulty - reference,
    )
