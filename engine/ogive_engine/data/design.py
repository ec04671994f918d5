"""Who saw which items: whether the design is fixed or adaptive."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.data.booklets import LEAST_BOOKLET, MOST_BOOKLETS, find_booklets
from ogive_engine.data.responses import Responses

# Two booklets whose scores on their common items overlap less than this were assigned by them.
# Routing with some chance in it gives up to 0.15; populations three SDs apart give 0.23.
_ROUTED_OVERLAP = 0.2
# With this share of all cells observed, too few items were withheld to bias anything.
_NEARLY_COMPLETE = 0.8
_BY_NEARLY_ALL = 0.85  # of the persons, answer each item
# Down to this share, gaps count as scattered if the items' exposure has an SD of at most this much
# beyond chance. Choosing items by ability exposes the middling ones far more than the rest.
_PARTLY_COMPLETE, _EVEN_EXPOSURE = 0.4, 0.05
# Laxer than the test of booklet populations that follows, so that the screen seldom forestalls it.
_SCREEN_LEVEL = 0.02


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
    # Where nearly all answer every item, and hardly two skip alike, there are no booklets to find.
    is_one = (
        responses.answered.min() > _BY_NEARLY_ALL * sizes.sum()
        and responses.n_forms > sizes.sum() / 2
    )
    booklets = None if is_one else find_booklets(responses, sizes)
    n_booklets = len(booklets.contents) if booklets else 0
    if _has_routed_lengths(responses, sizes, n_booklets):
        return Design(is_adaptive=True)
    if booklets is None:
        return Design(is_adaptive=not _has_scattered_gaps(responses))
    if n_booklets == 1:
        return Design(is_adaptive=False)
    booklet = booklets.of_form[responses.person_form]
    histograms, moments = _common_scores(responses, booklet, booklets.contents)
    return Design(_is_routed(histograms), booklet, _may_differ(moments))


def _has_routed_lengths(responses: Responses, sizes: Floats, n_booklets: int) -> bool:
    """Whether what passes for gaps is a stopping rule, or extra items for high scorers."""
    popular = np.flatnonzero(sizes >= LEAST_BOOKLET)
    if not max(n_booklets, 1) < len(popular) <= MOST_BOOKLETS:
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
    is_even = exposure.std() < _EVEN_EXPOSURE + 2 * chance
    return bool(density >= _NEARLY_COMPLETE or (density >= _PARTLY_COMPLETE and is_even))


def _common_scores(responses: Responses, booklet: Ints, contents: Mask) -> tuple[Floats, Floats]:
    """For takers of booklet a, on the items it shares with b: [a, b, score] and [a, b, power]."""
    # Each item's booklets as one string of bits, so that items in the same ones form a block.
    placed = np.packbits(contents, axis=0).T.copy().view(f"V{(len(contents) + 7) // 8}").ravel()
    _, first, block = np.unique(placed, return_index=True, return_inverse=True)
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
    return bool((overlap < _ROUTED_OVERLAP)[np.minimum(sizes, sizes.T) >= LEAST_BOOKLET].any())


def _may_differ(moments: Floats) -> bool:
    """A quick screen: a chi-square on the means and log variances of all linked pairs."""
    a, b = np.nonzero(np.triu(np.minimum(moments[..., 0], moments[..., 0].T) >= LEAST_BOOKLET, 1))
    if not len(a):
        return False
    size, first, second = np.stack([moments[a, b], moments[b, a]]).transpose(2, 0, 1)
    mean = first / size
    variance = np.maximum(second / size - mean**2, 1e-6)
    on_means = ((mean[0] - mean[1]) ** 2 / (variance / size).sum(axis=0)).sum()
    on_spreads = (np.log(variance[0] / variance[1]) ** 2 / (2 / size).sum(axis=0)).sum()
    return bool(chdtrc(len(a), max(on_means, on_spreads)) < _SCREEN_LEVEL)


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
            if 2 * answered[other] > shared[mine, other]:  # most of the common items
                mean = earned[other] / answered[other]
                moments[mine, other, 0] += heads[person]
                moments[mine, other, 1] += heads[person] * mean
                moments[mine, other, 2] += heads[person] * mean * mean
                if answered[other] == shared[mine, other]:
                    histograms[mine, other, earned[other]] += heads[person]
    return histograms, moments
