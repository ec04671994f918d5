"""Chooses the responses that a fit counts, and the item parameters that it starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.banks.categories import unknown_scores, with_categories
from ogive_engine.banks.intake import Intake, require_responses
from ogive_engine.banks.log import Log
from ogive_engine.banks.scale import Scale
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import specify
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel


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
        return self.scale.categories(self.log.item, self.log.score)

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


def open_window(intake: Intake, scale: Scale, *, everyone: bool = False) -> Window:
    """Of the persons with fresh responses; of `everyone` also if there are none."""
    log, model = intake.log, intake.model
    if not everyone:
        some = nights_log(intake, scale)
        log, everyone = some or log, some is None
    passed, n_before = dict(intake.passed_over), log.n_after(intake.last_batch)
    if scale.learning is None:
        log = log.first_attempts()
        passed["repeat"] = n_before - log.n_after(intake.last_batch)
    scale = with_categories(scale, log, model, intake.pinned | scale.marks.retired)
    usable = scale.scores[log.item, log.score]
    notices = unknown_scores(log, usable)
    passed["unknown_score"] = log.where(~usable).n_after(intake.last_batch)
    log = log.where(usable).in_order()
    if not (everyone or intake.fresh(log, scale).any()):
        return open_window(intake, scale, everyone=True)
    require_responses(intake.inside(log).any(), intake)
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


def _starting_items(scale: Scale, log: Log, model: ItemModel) -> tuple[Items, Floats]:
    n_categories = np.maximum(scale.scores.sum(axis=1), 2)
    size = int(n_categories.max())
    cell = log.item * size + scale.categories(log.item, log.score)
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
