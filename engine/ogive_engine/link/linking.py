"""Puts one finished calibration on the scale of another, and equates their marks."""

from collections.abc import Collection
from typing import get_args

from ogive_engine.errors import InputError, name_some
from ogive_engine.link import equating
from ogive_engine.link.common import common_items, require_one_scale
from ogive_engine.link.drift import Common, drifted_items
from ogive_engine.link.forms import Form
from ogive_engine.link.transformations import Methods
from ogive_engine.schema.base import Notice
from ogive_engine.schema.links import LinkedItem, Linking, LinkMethod, Transformation
from ogive_engine.schema.results import Calibration, ItemEstimate, Population


def link_calibrations(
    moved: Calibration,
    reference: Calibration,
    method: LinkMethod = "stocking_lord",
    exclude_items: Collection[str] = (),
    *,
    drop_drifted: bool = False,
) -> Linking:
    """`LinkOptions` describes the options."""
    if method not in get_args(LinkMethod):
        raise InputError("invalid_option", f"`method` is one of {name_some(get_args(LinkMethod))}.")
    require_one_scale(moved, reference)
    common: Common = common_items(moved, reference, set(exclude_items))
    places, old = {item.id: item.difficulty for item in common[1]}, Form(reference)
    methods, drifted = Methods.of(Form(moved), old, common), {}
    if not (dependence := Form(moved).dependence or old.dependence):
        drifted = drifted_items(Form(moved, *methods.constants(method)), old, common)
    elif drop_drifted:
        raise InputError(
            "not_supported",
            f"Drift cannot be tested with {dependence}. Leave `drop_drifted` out, read each item's "
            "`difference`, and list any that moved in `exclude_items`.",
        )
    if drop_drifted and drifted:
        if 2 * len(drifted) >= len(places):
            raise InputError(
                "not_linked",
                f"{len(drifted)} of the {len(places)} common items disagree with the others, so no "
                f"majority says where the scale is: {name_some([*drifted])}. Choose the sound ones "
                "with `exclude_items`.",
            )
        common = common_items(moved, reference, {*exclude_items, *drifted})
        methods = Methods.of(Form(moved), old, common)
    new, found = Form(moved, *methods.constants(method)), methods.transformations()
    marks, warnings = [], _about_drift(moved, drifted, drop_drifted)
    if obstacle := equating.obstacle(new) or equating.obstacle(old):
        message = f"The marks are not equated: one of the two {obstacle}."
        warnings.append(Notice(code="marks_not_equated", message=message))
    else:
        marks = equating.equated_marks(new, old, common, methods.sensitivity(method))
    if any("sandwich" in (one.standard_errors or "") for one in (moved, reference)):
        message = "The marks' errors and the test for drift do not allow for weights or clusters."
        warnings.append(Notice(code="design_ignored", message=message))
    by_mark, levels = {row.reference_mark: row for row in marks}, reference.classification
    mean, sd = new.population
    return Linking(
        method=method,
        n_items=len(common[0]),
        transformations=found,
        drifted=drifted,
        dropped=[*drifted] if drop_drifted else [],
        marks=marks,
        cuts={
            level.name: by_mark[level.raw_score]
            for level in (levels.levels if levels else ())
            if level.raw_score in by_mark
        },
        model=moved.model.model_copy(update={"anchors": {}}),
        scale=reference.scale,
        populations=[
            Population(group=None, n=moved.n_counted or moved.n_persons, mean=mean, sd=sd)
        ],
        items=[_transformed(item, found[method], places.get(item.id)) for item in moved.items],
        warnings=warnings,
    )


def _about_drift(moved: Calibration, drifted: dict[str, float], dropped: bool) -> list[Notice]:
    notices = []
    if drifted and not dropped:
        message = (
            f"These common items have drifted, and bend the link: {name_some([*drifted])}. "
            "Leave them out with `drop_drifted`."
        )
        notices.append(Notice(code="drift", message=message, items=[*drifted]))
    if held := [item.id for item in moved.items if any(f.code == "drift" for f in item.flags)]:
        message = (
            f"These anchors were held although they have drifted, which no link can undo: "
            f"{name_some(held)}. Calibrate without `anchors`, and link that result."
        )
        notices.append(Notice(code="drift_held", message=message, items=held))
    return notices


def _transformed(item: ItemEstimate, by: Transformation, reference: float | None) -> LinkedItem:
    kept = {"id", "status", "n", "categories", "item_type", "reversed_from", "link"}
    fields = item.model_dump(include=kept | {"guessing", "upper"})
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
