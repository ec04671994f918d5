"""Who saw which items: whether the design is fixed or adaptive, and how its items are linked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import in_parallel, inline, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.errors import name_some

_LEAST_BOOKLET = 20  # persons
_MOST_BOOKLETS = 100
# Two booklets whose scores on their common items overlap less than this were assigned by them.
# Routing with some chance in it gives up to 0.15; populations three SDs apart give 0.23.
_ROUTED_OVERLAP = 0.2


@dataclass(frozen=True, eq=False)
class Design:
    is_adaptive: bool
    booklet: Ints | None = None  # each person's, where there are several
    # Whether scores on the common items hint that the booklets' takers differ in ability.
    booklets_may_differ: bool = False


def detect_design(responses: Responses) -> Design:
    """From the pattern of the responses alone, so that a wide and a long table agree."""
    if responses.n_forms == 1:
        return Design(is_adaptive=False)
    sizes = np.bincount(responses.person_form, responses.heads, responses.n_forms).astype(float)
    booklets = _find_booklets(responses, sizes)
    if _has_routed_lengths(responses, sizes, 0 if booklets is None else len(booklets[1])):
        return Design(is_adaptive=True)
    if booklets is None or len(booklets[1]) == 1:
        return Design(is_adaptive=booklets is None and not _has_scattered_gaps(responses))
    booklet, contents = booklets[0][responses.person_form], booklets[1]
    histograms, moments = _common_scores(responses, booklet, contents)
    return Design(_is_routed(histograms), booklet, _may_differ(moments))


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


def _has_routed_lengths(responses: Responses, sizes: Floats, n_booklets: int) -> bool:
    """Whether what passes for gaps is a stopping rule, or extra items for high scorers."""
    popular = np.flatnonzero(sizes >= _LEAST_BOOKLET)
    if not max(n_booklets, 1) < len(popular) <= _MOST_BOOKLETS:
        return False
    contents = np.zeros((len(popular), responses.n_items), np.bool_)
    for row, form in zip(contents, popular.tolist(), strict=True):
        row[responses.items_of(form)] = True
    place = np.searchsorted(popular, responses.person_form).clip(max=len(popular) - 1)
    takers = responses.of_persons(popular[place] == responses.person_form)
    return _is_routed(_common_scores(takers, place, contents)[0])


def _has_scattered_gaps(responses: Responses) -> bool:
    """Few gaps, or many that fall evenly on the items, as they do not when items are chosen."""
    exposure = responses.answered / responses.heads.sum()
    density = exposure.mean()
    chance = np.sqrt(density * (1 - density) / responses.heads.sum())
    return bool(density >= 0.8 or (density >= 0.4 and exposure.std() < 0.05 + 2 * chance))


def _find_booklets(responses: Responses, sizes: Floats) -> tuple[Ints, Mask] | None:
    """Each form's booklet and each booklet's items, if a few booklets explain the forms."""
    lengths = np.diff(responses.form_start)
    popular = sizes >= min(_LEAST_BOOKLET, 0.1 * sizes.sum())
    is_exact = sizes[popular].sum() >= 0.9 * sizes.sum()
    mean_length = np.average(lengths, weights=sizes)
    if not is_exact and np.average((lengths / mean_length - 1) ** 2, weights=sizes) > 0.15:
        return None  # the long-tailed histories of a log
    ones = np.ones(len(responses.form_items), np.float32)
    shape = responses.n_forms, responses.n_items
    forms: Any = csr_array((ones, responses.form_items, responses.form_start), shape)
    # Ties are broken by the items' exposure and not by position, which the row order would change.
    ranked = np.lexsort((forms @ responses.answered, -lengths, -sizes))
    candidates = ranked[: min(int((popular if is_exact else sizes > 0).sum()), 4 * _MOST_BOOKLETS)]
    common = (forms[candidates] @ forms[candidates].T).toarray()
    own = lengths[candidates]
    if is_exact:  # a form within another is that one with gaps, unless many took it as a short test
        within = (common == own[:, None]) & (own[:, None] < own)
        rare = sizes[candidates] < 0.05 * sizes.sum()
        leaders = candidates[~(within & (rare[:, None] | (own[:, None] > 0.8 * own))).any(axis=1)]
    else:
        alike = common > 0.5 * (own[:, None] + own - common)
        chosen: list[int] = []
        for at in range(len(candidates)):
            if not alike[at, chosen].any():
                chosen.append(at)
        leaders = candidates[chosen]
    if len(leaders) > _MOST_BOOKLETS:
        return None
    contents = forms[leaders].toarray()
    booklet = _nearest(forms, contents)
    if is_exact:
        return booklet, contents > 0
    for _ in range(2):  # a booklet is what most of its takers answered; chance clusters dissolve
        takers = np.bincount(booklet, sizes, len(contents))
        membership: Any = csr_array(
            (sizes, (booklet, np.arange(len(sizes)))), (len(takers), len(sizes))
        )
        contents = ((membership @ forms).toarray() > 0.4 * takers[:, None])[
            takers >= _LEAST_BOOKLET
        ]
        if not len(contents):
            return None
        booklet = _nearest(forms, contents.astype(np.float32))
    inside = sizes @ (forms @ contents.T.astype(np.float32))[np.arange(len(sizes)), booklet]
    is_tight = inside >= 0.98 * (sizes @ lengths)
    is_full = inside >= 0.7 * (sizes @ contents.sum(axis=1)[booklet])
    return (booklet, contents) if is_tight and is_full else None


def _nearest(forms: csr_array, contents: Floats) -> Ints:
    common = forms @ contents.T
    either = np.diff(forms.indptr)[:, None] + contents.sum(axis=1) - common
    return (common / np.maximum(either, 1)).argmax(axis=1)  # type: ignore[no-any-return]


def _common_scores(responses: Responses, booklet: Ints, contents: Mask) -> tuple[Floats, Floats]:
    """For takers of booklet a, on the items it shares with b: [a, b, score] and [a, b, power]."""
    _, first, block = np.unique(
        np.packbits(contents, axis=0).T.copy().view(f"V{(len(contents) + 7) // 8}").ravel(),
        return_index=True,
        return_inverse=True,
    )
    shared = contents.astype(np.float32) @ contents.T.astype(np.float32)
    highest = int(shared.max()) * (responses.totals.shape[1] - 1)
    given = responses.layout, responses.heads, booklet, block, contents[:, first].T.copy()

    def tabulate(chunk: tuple[int, int]) -> tuple[Floats, Floats]:
        return _tabulate_common(*given, shared.astype(np.int64), highest, *chunk)

    parts = list(in_parallel(tabulate, split_evenly(responses.person_start, 200_000, most=2)))
    return sum(part[0] for part in parts), sum(part[1] for part in parts)  # type: ignore[return-value]


def _is_routed(histograms: Floats) -> bool:
    sizes = histograms.sum(axis=2)
    below = histograms.cumsum(axis=2) / np.maximum(sizes, 1)[:, :, None]
    overlap = 1 - np.abs(below - below.transpose(1, 0, 2)).max(axis=2)
    return bool((overlap < _ROUTED_OVERLAP)[np.minimum(sizes, sizes.T) >= _LEAST_BOOKLET].any())


def _may_differ(moments: Floats) -> bool:
    """A quick screen: a chi-square on the means and log variances of all linked pairs."""
    a, b = np.nonzero(np.triu(np.minimum(moments[..., 0], moments[..., 0].T) >= _LEAST_BOOKLET, 1))
    if not len(a):
        return False
    size, first, second = np.stack([moments[a, b], moments[b, a]]).transpose(2, 0, 1)
    mean = first / size
    variance = np.maximum(second / size - mean**2, 1e-6)
    on_means = ((mean[0] - mean[1]) ** 2 / (variance / size).sum(axis=0)).sum()
    on_spreads = (np.log(variance[0] / variance[1]) ** 2 / (2 / size).sum(axis=0)).sum()
    return bool(chdtrc(len(a), max(on_means, on_spreads)) < 0.02)


@kernel
def _tabulate_common(
    layout: tuple[Ints, ...],
    heads: Floats,
    booklet: Ints,
    block: Ints,
    holds: Mask,
    shared: Ints,
    highest: int,
    first: int,
    last: int,
) -> tuple[Floats, Floats]:
    """Items in the same booklets form a `block`; `holds` is (blocks, booklets)."""
    scores, person_start, person_form, form_start, form_items = layout
    size = len(shared)
    histograms, moments = np.zeros((size, size, highest + 1)), np.zeros((size, size, 3))
    answered, earned = np.empty(size, np.int64), np.empty(size, np.int64)
    for person in range(first, last):
        own, mine = scores[person_start[person] : person_start[person + 1]], booklet[person]
        items, position = form_items[form_start[person_form[person]] :], 0
        answered[:], earned[:] = 0, 0
        while position < len(own):
            run, begin, points = block[items[position]], position, 0
            while position < len(own) and block[np.uint32(items[np.uint64(position)])] == run:
                points, position = points + own[np.uint64(position)], position + 1
            for other in range(size * holds[run, mine]):
                answered[other] += holds[run, other] * (position - begin)
                earned[other] += holds[run, other] * points
        for other in range(size):
            if 2 * answered[other] > shared[mine, other]:
                mean = earned[other] / answered[other]
                moments[mine, other, 0] += heads[person]
                moments[mine, other, 1] += heads[person] * mean
                moments[mine, other, 2] += heads[person] * mean * mean
                if answered[other] == shared[mine, other]:
                    histograms[mine, other, earned[other]] += heads[person]
    return histograms, moments


@inline
def _root(parent: Ints, item: int) -> int:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@kernel
def _join(form_start: Ints, form_items: Ints, forms: Ints, bridges: Ints, n_items: int) -> Ints:
    """Union-find over the items. Gives each one's root."""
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
