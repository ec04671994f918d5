"""Lines up a log with the published scale, under the owner's rules for its items."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.banks.log import Log, ticks
from ogive_engine.banks.scale import Scale
from ogive_engine.errors import InputError
from ogive_engine.read.inline import EPOCH, MICROSECOND
from ogive_engine.schema.banks import ItemRule
from ogive_engine.schema.models import ItemModel


@dataclass(frozen=True, eq=False)
class Intake:
    """The whole histories of the persons who answered in the window, or a corrected item. Items are
    the scale's."""

    model: ItemModel
    scale: Scale  # under the owner's rules
    log: Log  # every attempt that the rules let count
    begins: int  # the window, in `ticks`
    pinned: Mask
    provisional: Floats  # difficulties; NaN for none
    last_batch: int  # that the published version had seen
    passed_over: dict[str, int]  # of the answers since

    def inside(self, log: Log) -> Mask:
        return (log.time >= self.begins) & ~self.scale.marks.retired[log.item]

    def fresh(self, log: Log, scale: Scale) -> Mask:
        """The responses that the parameters have not used; all those to a new item."""
        return self.inside(log) & (log.batch > scale.current.through[log.item]) | (
            ~scale.known[log.item]
        )

    def unused(self, scale: Scale) -> Log:
        """Those of its own responses that are `fresh`, which are mostly few."""
        after = np.where(scale.known, scale.current.through, -1)
        later = self.log.where(self.log.batch > after[self.log.item])
        return later.where(self.fresh(later, scale))


def take_in(
    log: Log, model: ItemModel, scale: Scale, since: datetime | None, rules: Mapping[str, ItemRule]
) -> Intake:
    last_batch = int(scale.current.through.max(initial=0))
    described = [name for name, rule in rules.items() if rule.difficulty is not None or rule.skills]
    scale = scale.including([*log.item_ids, *described])
    scale = scale.with_skills(dict(zip(log.item_ids, log.skills or (), strict=False)))
    position = {name: at for at, name in enumerate(scale.item_ids)}
    places, skills = [position[name] for name in log.item_ids], list(scale.skills)
    item = log.item if places == list(range(len(places))) else np.array(places, np.int32)[log.item]
    log = replace(log, item_ids=scale.item_ids, item=item.astype(np.int32, copy=False), skills=None)

    size = len(position)
    edited, corrected = np.full(size, ticks(None)), np.zeros(size, np.int64)
    (retired, pinned), provisional = np.zeros((2, size), np.bool_), np.full(size, np.nan)
    for name in rules.keys() & position.keys():
        at, rule = position[name], rules[name]
        edited[at], retired[at] = ticks(rule.edited_at), rule.state == "retired"
        pinned[at], provisional[at] = rule.state == "pinned", rule.difficulty
        corrected[at] = ticks(rule.corrected_at) if rule.corrected_at else 0
        skills[at] = skills[at] if rule.skills is None else rule.skills
    # A pinned item's correction waits until it is released.
    corrected[pinned] = scale.marks.corrected[pinned]
    is_corrected = corrected != scale.marks.corrected
    scale = scale.forgetting((edited != scale.edited) | is_corrected)
    marks = replace(scale.marks, corrected=corrected, retired=retired)
    scale = replace(scale, edited=edited, marks=marks, skills=skills)

    passed, n_before = {}, log.n_after(last_batch)
    log = log.since_edits({name: rule.edited_at for name, rule in rules.items()})
    passed["before_edit"] = n_before - (n_before := log.n_after(last_batch))
    if retired.any():
        # A retired item's earlier answers stay, since they may have chosen a person's later items.
        log = log.where(~retired[log.item] | (log.batch <= scale.current.through[log.item]))
        passed["retired"] = n_before - log.n_after(last_batch)
    intake = Intake(model, scale, log, ticks(since), pinned, provisional, last_batch, passed)
    if since or retired.any():
        # A corrected item starts afresh, so it needs its responses from before the window too.
        inside = intake.inside(log)
        kept = log.of_persons_with(inside | (is_corrected & ~retired)[log.item])
        unused = ~inside & (log.batch > last_batch) & (~kept | scale.known[log.item])
        passed["before_window"] = int(np.count_nonzero(unused))
        intake = replace(intake, log=log.where(kept))
    require_responses(len(intake.log.item) > 0, intake)
    return intake


def read_from(
    published: Scale | None, since: datetime | None, rules: Mapping[str, ItemRule]
) -> datetime | None:
    """`take_in` needs the persons who have answered since then."""
    if published is None:
        return since
    done = dict(zip(published.item_ids, published.marks.corrected.tolist(), strict=True))
    is_waiting = (
        rule.corrected_at and rule.state != "pinned" and ticks(rule.corrected_at) != done[name]
        for name, rule in rules.items()
        if name in done
    )
    return None if any(is_waiting) else since


def require_responses(are_there: bool | np.bool_, intake: Intake) -> None:
    if are_there:
        return
    start = ""
    if intake.begins != ticks(None):
        start = f" from {EPOCH + intake.begins * MICROSECOND:%Y-%m-%d %H:%M:%S %Z} on"
    raise InputError(
        "no_responses",
        f"The bank has no first attempts at active items{start}. Append responses, or "
        "begin the window earlier with `since`.",
    )
