"""Which items the persons link to one scale, and where a link hangs on one item."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data.booklets import form_matrix
from ogive_engine.data.responses import Responses
from ogive_engine.errors import name_some


def linked_sets(responses: Responses, bridges: Ints | None = None) -> Ints:
    """Numbers the sets of items that persons link; so do those who share an entry of `bridges`."""
    if responses.n_forms == 1:
        return np.zeros(responses.n_items, np.int64)
    takers = np.flatnonzero(responses.heads > 0)
    # In a large log the first few persons mostly link all the items already.
    for some in takers[: 2 * responses.n_items], takers:
        forms = responses.person_form[some]
        bridge = forms if bridges is None else bridges[some]
        shape = int(bridge.max()) + 1, int(forms.max()) + 1
        took: Any = csr_array((np.ones(len(some), np.float32), (bridge, forms)), shape)
        sets = _components(took @ form_matrix(responses, shape[1]))
        if not sets.any() or len(some) == len(takers):
            break
    return sets


def _components(holds: Any) -> Ints:
    """Of the items, where each row of a sparse matrix joins those that it `holds`."""
    n_items, size = holds.shape[1], sum(holds.shape)
    start = np.append(np.zeros(n_items, holds.indptr.dtype), holds.indptr)
    graph: Any = csr_array((holds.data, holds.indices, start), (size, size))
    return np.unique(connected_components(graph)[1][:n_items], return_inverse=True)[1]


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
