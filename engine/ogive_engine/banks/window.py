"""Lines up a log with the published scale: which responses count, and in which categories."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.banks.log import Log, highest_score, is_binary, ticks
from ogive_engine.banks.scale import Scale
from ogive_engine.data.coding import code_scores
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import specify
from ogive_engine.read.inline import EPOCH, MICROSECOND
from ogive_engine.schema.banks import ItemRule
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel


@dataclass(frozen=True, eq=False)
class Intake:
    """The whole histories of the persons who answered in the window. Items are the scale's."""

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


@dataclass(frozen=True, eq=False)
class Window:
    """The answers that the model counts, of the persons concerned, in their order."""

    intake: Intake
    scale: Scale
    log: Log
    items: Items  # the scale's parameters, or a new item's starting values
    directions: Floats  # in which each item may move, as `Constraints.own`
    notices: list[Notice]
    passed_over: dict[str, int]

    @property
    def model(self) -> ItemModel:
        return self.intake.model

    @property
    def pinned(self) -> Mask:
        return self.intake.pinned & self.scale.known

    @property
    def retired(self) -> Mask:
        return self.intake.scale.marks.retired

    @cached_property
    def categories(self) -> Ints:
        """Of each response."""
        rank = (self.scale.scores.cumsum(axis=1) - 1).astype(np.int8)
        return rank[self.log.item, self.log.score]  # type: ignore[no-any-return]

    @cached_property
    def projector(self) -> Floats:
        """Onto each item's directions, which are orthogonal."""
        lengths = (self.directions**2).sum(axis=1, keepdims=True)
        return self.directions / np.maximum(lengths, 1) @ self.directions.transpose(0, 2, 1)  # type: ignore[no-any-return]

    @cached_property
    def fresh(self) -> Mask:
        return self.intake.fresh(self.log, self.scale)

    @cached_property
    def n_fresh(self) -> Ints:
        return self.log.per_item(self.fresh)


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
    scale = scale.forgetting((edited != scale.edited) | (corrected != scale.marks.corrected))
    marks = replace(scale.marks, corrected=corrected, retired=retired)
    scale = replace(scale, edited=edited, marks=marks, skills=skills)

    passed, n_before = {}, _n_after(log, last_batch)
    log = log.since_edits({name: rule.edited_at for name, rule in rules.items()})
    passed["before_edit"] = n_before - (n_before := _n_after(log, last_batch))
    if retired.any():
        # A retired item's earlier answers stay, since they may have chosen a person's later items.
        log = log.where(~retired[log.item] | (log.batch <= scale.current.through[log.item]))
        passed["retired"] = n_before - _n_after(log, last_batch)
    intake = Intake(model, scale, log, ticks(since), pinned, provisional, last_batch, passed)
    if since or retired.any():
        kept = log.of_persons_with(inside := intake.inside(log))
        unused = ~inside & (log.batch > last_batch) & (~kept | scale.known[log.item])
        passed["before_window"] = int(np.count_nonzero(unused))
        intake = replace(intake, log=log.where(kept))
    _require_responses(len(intake.log.item) > 0, intake)
    return intake


def open_window(intake: Intake, scale: Scale, *, everyone: bool = False) -> Window:
    """Of the persons with fresh responses; of `everyone` also if there are none."""
    log, model = intake.log, intake.model
    if not everyone:
        some = nights_log(intake, scale)
        log, everyone = some or log, some is None
    passed, n_before = dict(intake.passed_over), _n_after(log, intake.last_batch)
    if scale.learning is None:
        log = log.first_attempts()
        passed["repeat"] = n_before - _n_after(log, intake.last_batch)
    scale = _with_categories(scale, log, model, intake.pinned | scale.marks.retired)
    usable = scale.scores[log.item, log.score]
    notices = _unknown_scores(log, usable)
    passed["unknown_score"] = _n_after(log.where(~usable), intake.last_batch)
    log = log.where(usable).in_order()
    if not (everyone or intake.fresh(log, scale).any()):
        return open_window(intake, scale, everyone=True)
    _require_responses(intake.inside(log).any(), intake)
    items, directions = _starting_items(scale, log, model)
    scale = scale.with_width(items.values.shape[1])
    items.values[scale.known] = scale.current.values[scale.known]
    passed = {kind: n for kind, n in passed.items() if n}
    return Window(intake, scale, log, items, directions, notices, passed)


def nights_log(intake: Intake, scale: Scale) -> Log | None:
    """The histories of the persons with fresh responses. None where a night needs everyone's."""
    log, fresh = intake.log, intake.unused(scale)
    # An item that shows another score may start afresh, from all its responses.
    is_strange = scale.known[fresh.item] & ~scale.scores[fresh.item, fresh.score]
    if is_strange.any() or not len(fresh.item):
        return None
    wanted = np.zeros(len(log.person_ids), np.bool_)
    wanted[fresh.person] = True
    return log.where(wanted[log.person])


def _n_after(log: Log, batch: int) -> int:
    return int(np.count_nonzero(log.batch > batch))


def _require_responses(are_there: bool | np.bool_, intake: Intake) -> None:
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


def responses_of(log: Log) -> Responses:
    return Responses.from_indices(
        log.person, log.item, log.score, person_ids=log.person_ids, item_ids=log.item_ids
    )


def _with_categories(scale: Scale, log: Log, model: ItemModel, frozen: Mask) -> Scale:
    """New items get theirs. A young item that shows another score starts afresh."""
    scores = scale.scores.copy()
    if is_binary(model):
        scores[:, :2] = True
        return replace(scale, scores=scores)
    if model.traits.shares_steps and scale.known.any():
        scores[:] = scores[scale.known.argmax()]
        return replace(scale, scores=scores)
    if (highest := highest_score(model)) is not None:
        log = log.where(log.score <= highest)
    strange = log.per_item(~scores[log.item, log.score]) > 0
    has_most = 2 * np.bincount(log.item, minlength=len(scores)) >= scale.current.n
    scale = scale.forgetting(strange & has_most & ~frozen)
    scores[~scale.known] = False
    if len(log.item):
        with bank_remedies():
            coding = code_scores(responses_of(log), model)
        new = ~scale.known[coding.fitted]
        found = coding.scores[new, : scores.shape[1]]
        scores[coding.fitted[new], : found.shape[1]] = found
    if model.traits.shares_steps:
        scores[:] = scores.any(axis=0)
    elif not (is_answered := scores.any(axis=1)).all() and is_answered.any():
        kinds, sizes = np.unique(scores[is_answered], axis=0, return_counts=True)
        scores[~is_answered] = kinds[sizes.argmax()]
    return replace(scale, scores=scores)


@contextmanager
def bank_remedies() -> Iterator[None]:
    try:
        yield
    except InputError as refusal:
        if refusal.code != "invalid_score":
            raise
        # The usual remedy, to upload again, does not apply to a log.
        cause = refusal.message.partition(" If it means")[0]
        raise InputError(
            refusal.code,
            f"{cause} Set `max_score` in the bank's model to the highest real score. Responses "
            "above it are then left out, and refused from then on.",
        ) from None


def _unknown_scores(log: Log, usable: Mask) -> list[Notice]:
    names = [log.item_ids[at] for at in np.flatnonzero(log.per_item(~usable))]
    message = (
        f"{np.count_nonzero(~usable):,} responses were left out, because their scores are not "
        f"among the categories of these items: {name_some(names)}. If an item's scoring has "
        "changed, reset it."
    )
    return [Notice(code="unknown_scores", message=message, items=names)] if names else []


def _starting_items(scale: Scale, log: Log, model: ItemModel) -> tuple[Items, Floats]:
    n_categories = np.maximum(scale.scores.sum(axis=1), 2)
    size = int(n_categories.max())
    cell = log.item * size + (scale.scores.cumsum(axis=1) - 1)[log.item, log.score]
    totals = np.bincount(cell, minlength=len(n_categories) * size).reshape(-1, size)
    # No category counts as unused here, since what the bank knows keeps its thresholds finite.
    plain = specify(model, scale.item_ids, n_categories, totals.astype(np.float64) + 1e-9)
    mean, sd = scale.population
    unit = 1.0 if model.traits.slopes == "one" else sd
    items = plain.start.rescaled(-mean / unit, 1 / unit)
    # What all items share was settled by the first version, and is part of the scale.
    if scale.known.any() and (model.traits.slopes == "shared" or model.traits.shares_steps):
        example = scale.current.values[scale.known.argmax()]
        items.values[:] *= example[0] / items.slopes[:, None]
        middle = items.intercepts.mean(axis=1, keepdims=True)
        items.intercepts[:] = middle + example[1:] - example[1:].mean()
    return items, plain.constraints.own
