"""Sets aside what has no finite conditional or joint estimate."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.data.coding import Coding
from ogive_engine.data.links import name_sets
from ogive_engine.data.marks import unused_between
from ogive_engine.errors import InputError
from ogive_engine.items.specification import is_located
from ogive_engine.schema.models import RaschModel
from ogive_engine.schema.results import ItemStatus


def estimable_part(coding: Coding, model: RaschModel) -> tuple[Coding, ScoreGroups]:
    """Dropping an item makes further scores extreme, and those further items constant."""
    while True:
        groups = (
            ScoreGroups.of(coding.responses, coding.n_categories) if len(coding.fitted) else None
        )
        if not groups:
            raise InputError(
                "not_identified",
                "Nobody has a mix of right and wrong answers on items that vary, so the items "
                "cannot be compared. That takes at least two items, each passed by somebody who "
                "failed another.",
            )
        is_held = is_located(model, coding.responses.item_ids)
        seen = groups.totals > 0
        if seen.all() and not len(_strays(groups, is_held)):
            return coding, groups
        # Under the rating scale one middle category is enough to place an item.
        is_lost = seen.sum(axis=1) < (1 if model.traits.shares_steps else 2)
        lost: dict[int, ItemStatus] = dict.fromkeys(
            np.flatnonzero(is_lost).tolist(), "uninformative"
        )
        lost |= coding.constant_items(seen)
        exists = np.arange(seen.shape[1]) < coding.n_categories[:, None]
        used = (
            seen.any(axis=0) | (coding.n_categories == 2)[:, None]
            if model.traits.shares_steps
            else seen
        )
        kept = exists & (is_held[:, None] | used | unused_between(used))
        if lost := {at: why for at, why in lost.items() if not is_held[at]}:
            overall = coding.constant_items(coding.responses.totals > 0)
            coding = coding.without({at: overall.get(at, "uninformative") for at in lost})
        elif (kept != exists).any() and not (model.traits.shares_steps and is_held.any()):
            coding = coding.narrowed(kept)
        elif len(strays := _strays(groups, is_held)):
            coding = coding.without(dict.fromkeys(strays.tolist(), "uninformative"))
        else:
            return coding, groups


def _comparable_sets(groups: ScoreGroups, is_held: Mask) -> Ints:
    """The strong components of "somebody could have traded a point on j for one on l".

    Estimates are finite only within one. Persons with one form and raw score can trade among
    themselves, so groups stand in for persons. Anchored items are all on one scale already.
    """
    n_items = len(is_held)
    can_fall, can_rise = _movable(groups.counts, groups.item, groups.n_categories)
    in_one_group = np.logical_and.reduceat(can_fall & can_rise, groups.start[:-1])
    is_one_form = groups.responses.n_forms == 1 and len(groups.item) == len(groups) * n_items
    if (in_one_group & (groups.lengths == n_items)).any() or (
        is_one_form and _all_trade(can_fall, can_rise, n_items)
    ):
        return np.zeros(n_items, np.int64)
    group, held = (
        np.arange(n_items, n_items + len(groups)).repeat(groups.lengths),
        np.flatnonzero(is_held),
    )
    source = np.concatenate([groups.item[can_fall], group[can_rise], held])
    target = np.concatenate([group[can_fall], groups.item[can_rise], np.roll(held, 1)])
    size = n_items + len(groups)
    graph: Any = csr_array((np.ones(len(source)), (source, target)), (size, size))
    labels = connected_components(graph, connection="strong")[1]
    return np.unique(labels[:n_items], return_inverse=True)[1]


def _all_trade(can_fall: Mask, can_rise: Mask, n_items: int) -> bool:
    """On one form: whether all items are within two trades of the first, both ways. Nearly always
    they are, which spares building the graph."""
    falls, rises = can_fall.reshape(-1, n_items), can_rise.reshape(-1, n_items)
    for leaves, enters in (falls, rises), (rises, falls):
        near = enters[leaves[:, 0]].any(axis=0)
        if not (near | enters[(leaves & near).any(axis=1)].any(axis=0)).all():
            return False
    return True


def _strays(groups: ScoreGroups, is_held: Mask) -> Ints:
    """Single items outside the one comparable set. Several such sets are refused."""
    sets = _comparable_sets(groups, is_held)
    sizes = np.bincount(sets, 1.0 + is_held)
    if len(sizes) > 1 and (sizes > 1).sum() != 1:
        raise InputError(
            "not_linked",
            "Conditional and joint estimates need every set of items to hold one that somebody "
            "passed while failing an item outside it, and the reverse. These sets lack that: "
            f"{name_sets(groups.responses.item_ids, sets)}. Add persons who take items of several "
            'sets, calibrate each set alone, or use `"method": "mml"`.',
        )
    return np.flatnonzero(sets != sizes.argmax())


@kernel
def _movable(counts: Floats, item: Ints, n_categories: Ints) -> tuple[Mask, Mask]:
    """The cells in which somebody is above the lowest category, and those below the highest."""
    can_fall, can_rise = np.empty(len(item), np.bool_), np.empty(len(item), np.bool_)
    for cell in range(len(item)):
        above = below = 0.0
        for x in range(1, n_categories[np.uint32(item[cell])]):
            above, below = above + counts[cell, x], below + counts[cell, x - 1]
        can_fall[cell], can_rise[cell] = above > 0, below > 0
    return can_fall, can_rise
