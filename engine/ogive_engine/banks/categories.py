"""Which scores stand for an item's categories, and what becomes of any others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Mask
from ogive_engine.banks.log import Log, highest_score, is_binary
from ogive_engine.banks.scale import Scale
from ogive_engine.data.coding import code_scores
from ogive_engine.errors import InputError, name_some
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel


def with_categories(scale: Scale, log: Log, model: ItemModel, frozen: Mask) -> Scale:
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
            coding = code_scores(log.responses(), model)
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


def unknown_scores(log: Log, usable: Mask) -> list[Notice]:
    names = [log.item_ids[at] for at in np.flatnonzero(log.per_item(~usable))]
    message = (
        f"{np.count_nonzero(~usable):,} responses were left out, because their scores are not "
        f"among the categories of these items: {name_some(names)}. If an item's scoring has "
        "changed, reset it."
    )
    return [Notice(code="unknown_scores", message=message, items=names)] if names else []
