"""Which items two calibrations have in common, and whether those mean the same in both."""

from ogive_engine.errors import InputError, name_some
from ogive_engine.items.families.base import family_of
from ogive_engine.schema.results import Calibration, ItemEstimate


def require_one_scale(moved: Calibration, reference: Calibration) -> None:
    if not (isinstance(moved, Calibration) and isinstance(reference, Calibration)):
        raise InputError("not_supported", "A link needs one set of items, which a mixture lacks.")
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


def common_items(
    moved: Calibration, reference: Calibration, excluded: set[str]
) -> tuple[list[ItemEstimate], list[ItemEstimate]]:
    """Shrunk items are none: their pull toward the middle would bend the scale."""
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
