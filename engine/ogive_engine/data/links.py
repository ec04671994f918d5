"""Which items the persons link to one scale, and where a link hangs on one item."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import inline, kernel
from ogive_engine.data.booklets import form_matrix
from ogive_engine.data.responses import Responses
from ogive_engine.errors import name_some


def linked_sets(responses: Responses, bridges: Ints | None = None) -> Ints:
    """Numbers the sets of items that persons link; so do those who share an entry of `bridges`."""
    if responses.n_forms == 1:
        return np.zeros(responses.n_items, np.int64)
    takers = responses.heads > 0
    forms = responses.person_form[takers]
    bridges = forms if bridges is None else bridges[takers].astype(np.int32)
    roots = _join(responses.form_start, responses.form_items, forms, bridges, responses.n_items)
    return np.unique(roots, return_inverse=True)[1]


def name_sets(item_ids: list[str], sets: Ints) -> str:
    """Words the largest few sets, for a message."""
    order = np.argsort(-np.bincount(sets), kind="stable")
    named = [name_some([item_ids[at] for at in np.flatnonzero(sets == s)], 5) for s in order[:5]]
    rest = f"; and {len(order) - 5:,} more sets" if len(order) > 5 else ""
    return "; ".join(f"({names})" for names in named) + rest


def sole_links(responses: Responses, part: Ints, anchored: Mask) -> list[int]:
    """The items without which a `part` of the persons would be cut off from another part, or from
    the scale of the anchors."""
    takers = responses.heads > 0
    shape = int(part.max()) + 1, responses.n_forms
    cells = part[takers], responses.person_form[takers]
    took: Any = csr_array((np.ones(takers.sum(), np.float32), cells), shape)
    answered = (took @ form_matrix(responses)).toarray() > 0
    # The anchors are one more part, which holds just those items.
    holds = np.vstack([answered, anchored]).astype(np.float64)
    n_common = holds @ holds.T
    is_only_common = ((np.triu(n_common == 1, 1) @ holds) * holds).any(axis=0)

    def n_sets(lost: Floats) -> int:
        return int(connected_components(n_common > np.outer(lost, lost))[0])

    before = n_sets(np.zeros(len(holds)))
    return [at for at in np.flatnonzero(is_only_common).tolist() if n_sets(holds[:, at]) > before]


@inline
def _root(parent: Ints, item: int) -> int:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@kernel
def _join(form_start: Ints, form_items: Ints, forms: Ints, bridges: Ints, n_items: int) -> Ints:
    """Union-find over the items. Gives each one's root.

    It stops once all are joined, which on a log is a hundred times as quick as SciPy's components.
    """
    parent, n_sets = np.arange(n_items), n_items
    is_done = np.zeros(len(form_start), np.bool_)
    first_item = np.full(max(len(form_start), bridges.max() + 1), -1)
    for person in range(len(forms)):
        form, bridge = forms[person], bridges[person]
        if first_item[bridge] < 0:
            first_item[bridge] = form_items[form_start[form]]
        root = _root(parent, first_item[bridge])
        for at in range(
            form_start[form], form_start[form] + 1 if is_done[form] else form_start[form + 1]
        ):
            other = _root(parent, int(form_items[at]))
            parent[other], n_sets = root, n_sets - (other != root)
        is_done[form] = True
        if n_sets == 1:
            break
    for item in range(n_items):
        parent[item] = _root(parent, item)
    return parent
