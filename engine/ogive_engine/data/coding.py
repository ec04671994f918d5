"""Decides which items can be fitted, and which category each submitted score stands for."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask, any_along
from ogive_engine.data.marks import LEAST_TO_JUDGE, ordered_marks
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import ItemStatus

_USUAL_MISSING_CODES = {7, 8, 9, 66, 77, 88, 95, 96, 97, 98, 99}
_THIN_TAIL, _FEW_BEYOND = 10, 3  # answers just below a gap in an item's scores, and above it


@dataclass(frozen=True, eq=False)
class Coding:
    responses: Responses  # of the fitted items only, in categories 0, 1, …
    fitted: Ints  # each one's position among the submitted items
    scores: Mask  # (fitted items, submitted scores): those that stand for a category
    left_out: dict[int, ItemStatus]  # why the other items are not fitted

    @cached_property
    def n_categories(self) -> Ints:
        return self.scores.sum(axis=1)  # type: ignore[no-any-return]

    def without(self, reasons: dict[int, ItemStatus]) -> "Coding":
        """Leaves out these items, by their position among the fitted ones."""
        if not reasons:
            return self
        kept = np.delete(np.arange(len(self.fitted)), list(reasons))
        left_out = self.left_out | {int(self.fitted[at]): why for at, why in reasons.items()}
        responses = self.responses.with_scores(self.responses.scores, kept)
        return Coding(responses, self.fitted[kept], self.scores[kept], left_out)

    def narrowed(self, kept: Mask) -> "Coding":
        """With only the categories marked in (items, categories); each other joins a neighbour."""
        rank = np.maximum(self.scores.cumsum(axis=1) - 1, 0)
        scores = self.scores & np.take_along_axis(kept, rank, axis=1)
        return Coding(_recoded(self.responses, kept), self.fitted, scores, self.left_out)

    def constant_items(self, totals: Mask) -> dict[int, ItemStatus]:
        """The items with nothing but their lowest or their highest category in `totals`."""
        single = totals.sum(axis=1) == 1
        if not single.any():
            return {}
        top = totals[np.arange(len(totals)), np.minimum(self.n_categories, totals.shape[1]) - 1]
        lowest = single & totals[:, 0]
        highest = single & top & (self.n_categories <= totals.shape[1])
        found: dict[int, ItemStatus] = dict.fromkeys(np.flatnonzero(lowest).tolist(), "all_lowest")
        return found | dict.fromkeys(np.flatnonzero(highest).tolist(), "all_highest")


def code_scores(responses: Responses, model: ItemModel) -> Coding:
    seen = responses.totals > 0
    answered = any_along(seen)
    if not answered.any():
        raise InputError("no_responses", "The data hold no responses.")
    is_ordered = np.array(model.are_ordered(responses.item_ids))
    require_binary(responses, model.type, ~is_ordered)
    scores = np.ones_like(seen)
    if is_ordered.any():
        _refuse_stray_scores(responses, model.max_score)
        scores = ordered_marks(responses, model.anchors_by_place(responses.item_ids), model)
        scores[~is_ordered] = np.arange(scores.shape[1]) < 2
        _refuse_unanchored_scores(responses, scores)
    excluded = responses.excluded_items
    unanswered: dict[int, ItemStatus] = {
        at: "excluded" if excluded is not None and excluded[at] else "no_responses"
        for at in np.flatnonzero(~answered).tolist()
    }
    whole = Coding(_recoded(responses, scores), np.arange(responses.n_items), scores, {})
    return whole.without(unanswered)


def refuse_score(responses: Responses, wrong: Mask, fault: str) -> InputError:
    """The refusal of the first response marked `wrong`."""
    at = int(wrong.argmax())
    person = int(np.searchsorted(responses.person_start, at, side="right")) - 1
    item = responses.items_of(responses.person_form[person])[at - responses.person_start[person]]
    place = responses.place(person, int(item))
    return InputError("invalid_score", f"The value {responses.scores[at]} at {place} {fault}")


def require_binary(responses: Responses, model: str, items: Mask | bool = True) -> None:
    if responses.totals.shape[1] > 2 and (any_along(responses.totals[:, 2:]) & items).any():
        raise refuse_score(
            responses,
            (responses.scores > 1)
            & np.broadcast_to(items, responses.n_items)[responses.cells()[1]],
            f"is not 0 or 1, as the model {model!r} needs here. If it means 'not observed', list "
            "it under `missing`. For partial credit or ratings, use `pcm`, `gpcm` or `grm`, as the "
            "`type` or in `item_types`; for unscored choices, give the `key`.",
        )


def _recoded(responses: Responses, scores: Mask) -> Responses:
    # Rows that do not count in the fit are scored too, so their scores must be categories as well.
    occurs = responses.totals if responses.count is responses.weight is None else None
    if occurs is None:
        occurs = responses.tally(np.ones(responses.n_persons))
    start_at_zero = (scores[:, 1:] <= scores[:, :-1]).all()
    if start_at_zero and not occurs[~scores[:, : occurs.shape[1]]].any():
        return responses
    category = np.maximum(scores.cumsum(axis=1) - 1, 0).astype(np.int8)
    return responses.with_scores(category[responses.cells()[1], responses.scores])


def _refuse_stray_scores(responses: Responses, max_score: int | None) -> None:
    """A 9, a 99 or a slip of the finger would otherwise be fitted as the top category."""
    totals = responses.totals
    if max_score is not None:
        if totals[:, max_score + 1 :].any():
            fault = "is above `max_score`. If it means 'not observed', list it under `missing`."
            raise refuse_score(responses, responses.scores > max_score, fault)
        return
    # Within one item, beside others with longer scales, it takes a wider gap to tell.
    is_judged = responses.answered >= LEAST_TO_JUDGE
    suspects = np.flatnonzero(totals[:, 7:].any(axis=1) & is_judged)
    for item in None, *suspects.tolist():
        counts = totals.sum(axis=0) if item is None else totals[item]
        if (stray := first_stray(counts, is_of_one_item=item is not None)) is not None:
            others = np.flatnonzero(counts[:stray])
            if item is not None and _is_in_tail(counts, others[-1], stray, totals[is_judged]):
                continue
            in_item = True if item is None else responses.cells()[1] == item
            raise refuse_score(
                responses,
                (responses.scores >= stray) & in_item,
                f"stands apart from the other scores ({others[0]} to {others[-1]}). If it "
                "means 'not observed', list it under `missing`; if it is a real score, set "
                f"the model's `max_score` to {totals.shape[1] - 1}.",
            )


def _is_in_tail(counts: Floats, last: int, stray: int, of_items: Floats) -> bool:
    """Whether an item's scores peter out before the gap, on a scale that most items fill. Among
    hundreds of hard items, some will have one able taker far above the rest."""
    is_thin = counts[last] <= _THIN_TAIL and counts[stray:].sum() <= _FEW_BEYOND
    return bool(is_thin and any_along(of_items[:, last + 1 : stray] > 0).mean() > 0.5)


def first_stray(counts: Floats | Ints, *, is_of_one_item: bool = False) -> int | None:
    """The lowest of the scores that stand apart, given how often each occurs."""
    values: list[int] = np.flatnonzero(counts).tolist()
    step = gcd(*np.diff(values).tolist()) * (3 if is_of_one_item else 1)
    for at in range(1, len(values)):
        gap, share = values[at] - values[at - 1], counts[values[at] :].sum() / counts.sum()
        is_code = gap > step and _USUAL_MISSING_CODES.issuperset(values[at:])
        is_slip = not is_of_one_item and gap > max(5, values[at - 1]) and share < 0.01
        if is_code or is_slip:
            return values[at]
    return None


def _refuse_unanchored_scores(responses: Responses, scores: Mask) -> None:
    """Only an anchor's categories can lack a score that somebody has."""
    is_strange = (responses.totals > 0) & ~scores[:, : responses.totals.shape[1]]
    if is_strange.any():
        raise refuse_score(
            responses,
            is_strange[responses.cells()[1], responses.scores],
            "is not a category of that item's anchor. Give the anchor a threshold between "
            "each two neighbouring scores, and list the scores as its `categories`.",
        )
