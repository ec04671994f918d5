"""Turns round the scores of the items that run the other way."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ogive_engine.arrays import Ints, Mask
from ogive_engine.data import intake
from ogive_engine.data.responses import Responses
from ogive_engine.schema.models import ItemModel


def mirrors(responses: Responses, model: ItemModel, absent: Mask | None) -> dict[str, int]:
    """For each item in `reverse`, the lowest plus the highest score of its scale.

    An item need not show the ends of its scale. So it takes the commonest range of scores that
    holds its own, and `max_score` tops the longest. The `absent` rows say nothing of the scale.
    """
    chosen = intake.listed(responses.item_ids, model.reverse, "reverse")
    if not chosen.any():
        return {}
    present = np.ones(responses.n_persons) if absent is None else np.where(absent, 0.0, 1.0)
    seen = responses.tally(present) > 0
    ends = [(int(own[0]), int(own[-1])) if len(own) else None for own in map(np.flatnonzero, seen)]
    is_ordered = model.are_ordered(responses.item_ids)
    shown = Counter(own for own, ordered in zip(ends, is_ordered, strict=True) if own and ordered)
    found = {}
    for at in np.flatnonzero(chosen).tolist():
        name, own = responses.item_ids[at], ends[at]
        anchor = model.anchors.get(name)
        if anchor and anchor.reversed_from is not None:
            found[name] = anchor.reversed_from
            continue
        marks = anchor.categories if anchor else None
        if marks or not is_ordered[at] or own is None:
            found[name] = marks[0] + marks[-1] if marks else 1
            continue
        wider = [scale for scale in shown if scale[0] <= own[0] and own[1] <= scale[1]]
        lowest, highest = max(wider, key=lambda scale: (shown[scale], scale[1] - scale[0]))
        is_longest = highest == max(scale[1] for scale in shown)
        found[name] = lowest + max(highest, (model.max_score or 0) * is_longest)
    return found


def reversed_scores(responses: Responses, mirror: Mapping[str, int]) -> Responses:
    """Each score of these items becomes their `mirror` less it. One beyond that stays, for the
    coding to refuse."""
    if not mirror or mirror.keys().isdisjoint(responses.item_ids):
        return responses
    about = np.array([mirror.get(name, -1) for name in responses.item_ids], np.int16)

    def turned(scores: Any, item: Ints) -> Any:
        return np.where((scores >= 0) & (scores <= about[item]), about[item] - scores, scores)

    if attempts := responses.attempts:
        attempts = replace(attempts, value=turned(attempts.value, attempts.item))
    scores = turned(responses.scores, responses.cells()[1]).astype(np.int8)
    return replace(responses.with_scores(scores), attempts=attempts)
