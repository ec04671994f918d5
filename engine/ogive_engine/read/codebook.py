"""Numbers the distinct texts of a column, so that each is tidied and interpreted only once."""

from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive_engine.arrays import Ints, Mask

Codes = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
Number = TypeVar("Number", bound=np.generic)
SLOTS_PER_TEXT = 4
IN_CACHE = 2**15  # hashes probed at once


class Coded(NamedTuple):
    codes: Codes
    texts: pl.Series

    def text(self, index: int) -> str:
        return str(self.texts[int(self.codes[index])])

    def where(self, chosen: Mask | pl.Series) -> Mask:
        """Which entries have one of the chosen texts."""
        chosen = np.asarray(chosen)
        if np.count_nonzero(chosen) > 2:
            return chosen[self.codes]
        # Mostly there is one such text or none, and comparing beats looking up tenfold.
        found = np.zeros(len(self.codes), dtype=np.bool_)
        for code in np.flatnonzero(chosen).tolist():
            found |= self.codes == code
        return found


class Codebook:
    """Gives texts the codes 0, 1, … in order of first appearance, over any number of blocks.

    An open-addressing table of 64-bit hashes, probed for a whole block at once. On many distinct
    ids that is several times as fast as a polars `Categorical`, whose codes also come in no fixed
    order. Among a million ids, two share a hash with a probability of 3e-8.
    """

    def __init__(self) -> None:
        self._slots = np.full(2**10, -1, dtype=np.int32)
        self._hashes = np.zeros(len(self._slots) // SLOTS_PER_TEXT, dtype=np.uint64)
        self._texts = [pl.Series(dtype=pl.String)]
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def texts(self) -> pl.Series:
        return pl.concat(self._texts, rechunk=True)

    def code(self, texts: pl.Series) -> Codes:
        if not self._size and len(texts) > 1_000:
            self.code(texts[:1_000])  # A column of scores has little more to show.
        hashes = texts.hash().to_numpy()
        codes = np.empty(len(hashes), dtype=np.int32)
        for start in range(0, len(hashes), IN_CACHE):
            codes[start : start + IN_CACHE] = self._find(hashes[start : start + IN_CACHE])
        new = np.flatnonzero(codes < 0)
        if len(new):
            first = new[pl.Series(hashes[new]).arg_unique().to_numpy()]
            # `+ ""` copies, where a gathered text would keep its whole block in memory.
            self._texts.append(texts.gather(first) + "")
            self._add(hashes[first])
            codes[new] = self._find(hashes[new])
        return codes.view(np.uint32)

    def _home(self, hashes: Hashes) -> Ints:
        return (hashes >> np.uint64(65 - len(self._slots).bit_length())).view(np.int64)

    def _find(self, hashes: Hashes) -> NDArray[np.int32]:
        """The code of each hash, or −1."""
        slot = self._home(hashes)
        codes = self._slots.take(slot)
        astray = np.flatnonzero((self._hashes.take(codes) != hashes) & (codes >= 0))
        slot = slot[astray]
        while len(astray):
            slot += 1
            codes[astray] = found = self._slots.take(slot, mode="wrap")
            still = (self._hashes.take(found) != hashes[astray]) & (found >= 0)
            astray, slot = astray[still], slot[still]
        return codes

    def _add(self, hashes: Hashes) -> None:
        start, self._size = self._size, self._size + len(hashes)
        if self._size > len(self._hashes):
            hashes, start = np.concatenate([self._hashes[:start], hashes]), 0
            self._hashes = np.zeros(2 ** self._size.bit_length(), dtype=np.uint64)
            self._slots = np.full(SLOTS_PER_TEXT * len(self._hashes), -1, dtype=np.int32)
        self._hashes[start : self._size] = hashes
        codes, slot = np.arange(start, self._size), self._home(hashes)
        while len(codes):
            free = self._slots[slot] < 0
            self._slots[slot[free]] = codes[free]
            lost = self._slots[slot] != codes
            codes, slot = codes[lost], (slot[lost] + 1) % len(self._slots)


def at(values: NDArray[Number], rows: Codes | None) -> NDArray[Number]:
    """None stands for all the rows."""
    return values if rows is None else values[rows]


def rows_where(chosen: Mask) -> Codes:
    return np.arange(len(chosen), dtype=np.uint32)[chosen]


def code_all(texts: pl.Series) -> Coded:
    book = Codebook()
    return Coded(book.code(texts), book.texts)


def n_distinct(texts: pl.Series) -> int:
    """Several times as fast as comparing the texts themselves."""
    hashes = np.sort(texts.hash().to_numpy())
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + bool(len(hashes))
