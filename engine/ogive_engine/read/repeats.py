"""Which of a person's answers to one item counts."""

from collections.abc import Iterator

import numpy as np

from ogive_engine.arrays import Ints, Mask
from ogive_engine.read.options import Repeats

# Persons are sorted a range at a time, of about this many cells. That bounds the memory, and at
# the limits of persons and items it keeps (person, item, position) within one 63-bit number.
CELLS_PER_SORT = 4_000_000
NO_TIME = np.iinfo(np.int64).min


def find_repeats(person: Ints, item: Ints, time: Ints | None, rule: Repeats) -> Mask:
    """Marks every attempt but the first (or last): by time, and at equal times by position.

    An attempt whose time is `NO_TIME` counts only if none of its rivals has a time.
    """
    repeat = np.zeros(len(person), dtype=np.bool_)
    for cells, pair in _rival_attempts(person, item):
        if rule == "last":
            cells, pair = cells[::-1], pair[::-1]
        repeat[cells] = True
        if time is not None:
            # `~` reverses the order of integers, so the best attempt has the lowest rank.
            when = time[cells]
            rank = ~when if rule == "last" else np.where(when == NO_TIME, ~when, when)
            starts = _starts(pair)
            lowest = np.minimum.reduceat(rank, starts)
            best = rank == np.repeat(lowest, np.diff(starts, append=len(pair)))
            cells, pair = cells[best], pair[best]
        repeat[cells[_starts(pair)]] = False
    return repeat


def _rival_attempts(person: Ints, item: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Cells that share their person and item with another, and that pair; sorted by both."""
    n_persons, n_items = int(person.max(initial=0)) + 1, int(item.max(initial=0)) + 1
    span = -(-n_persons // (1 + len(person) // CELLS_PER_SORT))
    for first in range(0, n_persons, span):
        cells = np.flatnonzero((person >= first) & (person < first + span))
        size = max(len(cells), 1)
        packed = (person[cells] - first).astype(np.int64)
        packed *= n_items
        packed += item[cells]
        packed *= size
        packed += np.arange(len(cells))
        packed.sort()
        pair = packed // size
        same = pair[1:] == pair[:-1]
        if same.any():
            rival = np.append(same, False) | np.append(False, same)
            pair = pair[rival]
            yield cells[packed[rival] - pair * size], pair


def _starts(pair: Ints) -> Ints:
    return np.flatnonzero(np.append(True, pair[1:] != pair[:-1]))
