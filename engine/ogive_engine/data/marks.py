"""Decides which marks are the categories of each ordered item."""

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask, any_along
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some, quoted
from ogive_engine.limits import MAX_CATEGORIES, MAX_SCORE
from ogive_engine.schema.models import Anchor, ItemModel

LEAST_TO_JUDGE = 30  # responses, before the absence of a score means anything
_BY_CHANCE = 0.001


def ordered_marks(responses: Responses, anchors: dict[int, Anchor], model: ItemModel) -> Mask:
    """(items, marks): those that stand for a category."""
    counts = np.zeros((responses.n_items, MAX_SCORE + 2))
    counts[:, : responses.totals.shape[1]] = responses.totals
    seen = counts > 0
    used = np.flatnonzero(seen.any(axis=0))
    marks = _with_unused(counts, model.max_score)
    is_settled = np.zeros(len(seen), np.bool_)
    for at, own in _anchored_marks(responses.item_ids, anchors, seen, model.max_score).items():
        marks[at], is_settled[at] = False, True
        marks[at, own] = True
    if model.traits.shares_steps:
        scale = marks.any(axis=0)
        lowest = np.append(np.flatnonzero(scale), [MAX_SCORE + 1] * 2)
        # An item on which many reach the second score and nobody a higher one is binary.
        is_binary = (counts[:, lowest[1]] >= LEAST_TO_JUDGE) & ~any_along(seen[:, lowest[2] :])
        marks[is_binary & ~is_settled, lowest[0]] = True
        marks[np.where(is_settled, marks.sum(axis=1) > 2, ~is_binary)] = scale
    # A constant item gets the neighbouring score as its other category.
    for at in np.flatnonzero(marks.sum(axis=1) == 1).tolist():
        rank = int(np.searchsorted(used, marks[at].argmax()))
        marks[at, used[rank - 1] if rank else np.append(used, int(used[0] == 0))[1]] = True
    sizes = marks.sum(axis=1)
    if sizes.max() > MAX_CATEGORIES:
        raise InputError(
            "too_many_categories",
            f"Item {quoted(responses.item_ids[sizes.argmax()])} has {sizes.max()} different "
            f"scores; the limit is {MAX_CATEGORIES}. Group its scores, or leave it out if it is a "
            "total.",
        )
    width = max(responses.totals.shape[1], np.flatnonzero(marks.any(axis=0))[-1] + 1)
    return marks[:, :width].copy()


def unused_between(totals: Floats | Mask) -> Mask:
    """The empty categories with a used one on either side: (…, categories)."""
    used = totals > 0
    if used.shape[-1] < 3:
        return np.zeros(used.shape, np.bool_)
    reached = used.cumsum(axis=-1)
    return ~used & (reached > 0) & (reached < reached[..., -1:])


def _with_unused(counts: Floats, max_score: int | None) -> Mask:
    """Adds the marks between an item's used ones that other items or `max_score` show to exist."""
    seen = counts > 0
    exists = any_along(seen, 0)
    if max_score:
        exists[: max_score : np.gcd.reduce(np.append(np.flatnonzero(exists), max_score))] = True
    missed = exists & unused_between(seen)
    marks, partial = seen.copy(), _shares_of_part_marks(counts)
    for at in np.flatnonzero(any_along(missed)).tolist():
        own = np.flatnonzero(seen[at])
        # Marks of 0 or full, or of 0, 5 and 10 beside a short scale, were meant to have gaps.
        is_in_steps = own[0] == 0 and not np.ptp(np.diff(own))
        if len(own) == 2:  # unless part marks are so rare on that scale that chance could do it
            has_meant_gaps = is_in_steps and (1 - partial[own[1]]) ** counts[at].sum() < _BY_CHANCE
        else:
            has_meant_gaps = is_in_steps and not exists[: own[-1]].all()
        if not has_meant_gaps and len(own) + missed[at].sum() <= MAX_CATEGORIES:
            marks[at] |= missed[at]
    return marks


def _shares_of_part_marks(counts: Floats) -> Floats:
    """For each top mark, among the items that have it and give some part marks; else 1."""
    top = counts.shape[1] - 1 - (counts[:, ::-1] > 0).argmax(axis=1)
    between = counts[:, 1:].sum(axis=1) - counts[np.arange(len(counts)), top]
    part, whole = (
        np.bincount(top, own * (between > 0), counts.shape[1]) for own in (between, counts.sum(1))
    )
    return np.divide(part, whole, out=np.ones(len(whole)), where=whole > 0)


def _anchored_marks(
    item_ids: list[str], anchors: dict[int, Anchor], seen: Mask, max_score: int | None
) -> dict[int, Ints]:
    """An anchor without `categories` is placed only by what no other batch could contradict."""
    marks = {at: np.array(anchor.categories) for at, anchor in anchors.items() if anchor.categories}
    sizes = {at: len(anchor.thresholds) + 1 for at, anchor in anchors.items() if anchor.thresholds}
    for size in sorted(set(sizes.values())):
        alike = [at for at in sizes if sizes[at] == size]
        marks |= {
            at: np.flatnonzero(seen[at])
            for at in alike
            if at not in marks and seen[at].sum() == size
        }
        if open_items := [at for at in alike if at not in marks]:
            is_longest = size == max(sizes.values())  # `max_score` says nothing of the others
            used = np.flatnonzero(seen[alike].any(axis=0))
            scale = _scale_of(size, used, max_score if is_longest else None)
            if scale is None:
                or_else = ", or set `max_score` to the highest score" if is_longest else ""
                raise InputError(
                    "ambiguous_scores",
                    f"These anchors have {size} categories, which may be the scores 0 to "
                    f"{size - 1} or 1 to {size}, and nobody has a score that tells which: "
                    f"{name_some([item_ids[at] for at in open_items])}. List each one's scores as "
                    f"its `categories` (in a table, `categories_1`, …){or_else}.",
                )
            marks |= dict.fromkeys(open_items, scale)
    return marks


def _scale_of(size: int, used: Ints, max_score: int | None) -> Ints | None:
    """The marks of items with `size` categories, which have shown the marks `used`."""
    if max_score in (size - 1, size):
        return np.arange(size) + int(max_score == size)
    if len(used) == size and not np.ptp(np.diff(used)):
        return used
    if used[0] == 0 or used[-1] >= size:
        return np.arange(size) + int(used[0] > 0)
    return None
