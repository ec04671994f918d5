"""Lines up a log with the published scale: which responses count, and in which categories."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.banks.log import Log, highest_score, is_binary, ticks
from ogive_engine.banks.scale import Scale
from ogive_engine.data.coding import Coding, code_scores
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import specify
from ogive_engine.schema.banks import ItemRule
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel


@dataclass(frozen=True, eq=False)
class Window:
    """The whole histories of the persons who answered in the window. Items are the scale's."""

    model: ItemModel
    scale: Scale
    log: Log
    inside: Mask  # the responses in the window
    pinned: Mask
    retired: Mask
    items: Items  # the published parameters, or a new item's starting values
    directions: Floats  # in which each item may move, as `Constraints.own`
    notices: list[Notice]

    def on(self, scale: Scale) -> "Window":
        """With a later scale's parameters, and without the responses to items that have none."""
        usable, items = scale.known[self.log.item], self.items.at(scale.current.values)
        log, inside = self.log.where(usable), self.inside[usable]
        return replace(self, scale=scale, log=log, inside=inside, items=items)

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
        """The responses that the published parameters have not used; all those to a new item."""
        log, scale = self.log, self.scale
        return self.inside & (log.batch > scale.current.through[log.item]) | ~scale.known[log.item]

    @cached_property
    def n_fresh(self) -> Ints:
        return self.log.per_item(self.fresh)


def open_window(
    log: Log, model: ItemModel, scale: Scale, since: datetime | None, rules: Mapping[str, ItemRule]
) -> Window:
    scale = scale.including(log.item_ids)
    position = {name: at for at, name in enumerate(scale.item_ids)}
    renumbered = np.array([position[name] for name in log.item_ids], np.int32)[log.item]
    log = replace(log, item_ids=scale.item_ids, item=renumbered)
    log = log.first_attempts({name: rule.edited_at for name, rule in rules.items()})

    plain = ItemRule()
    ruled = [rules.get(name, plain) for name in scale.item_ids]
    edited = np.array([ticks(rule.edited_at) for rule in ruled], np.int64)
    scale = replace(scale.forgetting(edited != scale.edited), edited=edited)
    retired = np.array([rule.state == "retired" for rule in ruled], np.bool_)
    pinned = np.array([rule.state == "pinned" for rule in ruled], np.bool_)
    # A retired item's earlier answers stay, since they may have chosen a person's later items.
    log = log.where(~retired[log.item] | (log.batch <= scale.current.through[log.item]))

    def is_inside(log: Log) -> Mask:
        return (log.time >= ticks(since)) & ~retired[log.item]

    log = log.where(log.of_persons_with(is_inside(log)))
    scale = _with_categories(scale, log, model, pinned | retired)
    usable = scale.scores[log.item, log.score]
    notices = _unknown_scores(log, usable)
    log = log.where(usable)
    if not is_inside(log).any():
        start = f" from {since:%Y-%m-%d %H:%M:%S %Z} on" if since else ""
        raise InputError(
            "no_responses",
            f"The bank has no first attempts at active items{start}. Append responses, or "
            "begin the window earlier with `since`.",
        )
    items, directions = _starting_items(scale, log, model)
    scale = scale.with_width(items.values.shape[1])
    items.values[scale.known] = scale.current.values[scale.known]
    by_item = pinned & scale.known, retired, items, directions
    return Window(model, scale, log, is_inside(log), *by_item, notices)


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
        coding = _coding(log, model)
        new = ~scale.known[coding.fitted]
        found = coding.scores[new, : scores.shape[1]]
        scores[coding.fitted[new], : found.shape[1]] = found
    if model.traits.shares_steps:
        scores[:] = scores.any(axis=0)
    return replace(scale, scores=scores)


def _coding(log: Log, model: ItemModel) -> Coding:
    try:
        return code_scores(responses_of(log), model)
    except InputError as refusal:
        if refusal.code != "invalid_score":
            raise
        # The usual remedy is to upload again, and a log cannot be corrected.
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
