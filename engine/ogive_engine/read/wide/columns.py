"""An item looks like its neighbours in name, place and values. Other columns do not."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.errors import name_some
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.names import is_doubtful_item
from ogive_engine.read.reasons import DERIVED, EMPTY, NOT_AN_ITEM, TEXT, TOTAL
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.wide.sheet import SMALL_SCORE, Sheet, is_score

DOUBTFUL = "doubtful"
_ITS_NUMBER = re.compile(r"\d+[a-z]?\b|\d+")
COLUMNS_TRIED = 50  # Subtotals are sought among the columns with the largest sums.
FEWEST_SUMS = 10  # With fewer, an item may equal the sum of its neighbours by chance.
FEWEST_TO_TELL = 20  # rows, before a score's absence or a lack of correlation means anything


def find_other_columns(sheet: Sheet) -> dict[int, str]:
    """Each one's position, with the reason. Refuses those that could be either, all at once."""
    plan, sample = sheet.plan, sheet.sample()
    is_open = np.array([position not in plan.certain for position in plan.items], dtype=np.bool_)
    if not is_open.any():
        return {}
    reasons = dict.fromkeys(np.flatnonzero(is_open & text_columns(sheet)).tolist(), TEXT)
    number = sample.number.copy()
    number[:, list(reasons)] = np.nan
    scores = sheet.score_columns(sample)
    if (number > 1).any():
        totals = is_open & _totals(number, number > MAX_SCORE, scores)
        reasons |= dict.fromkeys(np.flatnonzero(totals).tolist(), TOTAL)
        scores &= ~totals
    if scores.sum() >= 2:
        number = number[~np.isnan(number[:, scores]).all(axis=1)]
        neighbours = _Neighbours.of(sheet, number, scores)
        for place in np.flatnonzero(is_open & neighbours.stand_out()).tolist():
            if place not in reasons and (reason := neighbours.judge(place)):
                reasons[place] = reason
    if doubtful := [sheet.names[place] for place, why in reasons.items() if why == DOUBTFUL]:
        raise ReadError(
            "unclear_columns",
            f"These columns are not like the items beside them: {name_some(doubtful, 30)}. Name "
            "each under `ignore`, or under `include` if it is an item. `covariates`, `group` and "
            "`rater` keep a column in that role.",
            doubtful,
        )
    return {plan.items[place]: why for place, why in reasons.items()}


def text_columns(sheet: Sheet) -> Mask:
    """By all the rows, since remarks are few. With more numbers, it is an item with faults."""
    (answers, _, column), meanings = sheet.cells, sheet.meanings
    is_number = ~np.isnan(meanings.number)
    is_text = ~(is_number | meanings.blank | meanings.missing | meanings.unclear)
    if not is_text.any():
        return np.zeros(len(sheet.names), dtype=np.bool_)
    kept = sheet.rows.kept[sheet.cells.row]
    n_texts, n_numbers = (
        np.bincount(column[kind[answers.codes] & kept], minlength=len(sheet.names))
        for kind in (is_text, is_number)
    )
    return n_texts > 9 * n_numbers


def _totals(number: Floats, is_large: Mask, scores: Mask) -> Mask:
    """The columns that equal the sum of a run of others, as those for a test's parts do.

    A column's print is a random linear hash, so the print of a sum is the sum of the prints.
    """
    values = np.nan_to_num(number).clip(0, 1e9)
    if scores.any():
        values[:, is_large.all(axis=0, where=~np.isnan(number)) & ~scores] = 0
    factors = np.random.default_rng(0).integers(2**63, size=len(values))
    prints, sums = factors @ np.rint(100 * values).astype(np.int64), values.sum(axis=0)
    found = np.zeros(len(sums), dtype=np.bool_)
    # The smallest first, so that a subtotal among the items is gone when the total is tried.
    for tried in np.argsort(sums)[-COLUMNS_TRIED:]:
        own = values[:, tried][values[:, tried] > 0]
        if len(own) >= FEWEST_SUMS and np.ptp(own):  # Full marks all round prove nothing.
            running = np.append(0, prints[~found & (sums < sums[tried])]).cumsum()
            found[tried] = np.isin(running + prints[tried], running).any()
        elif np.count_nonzero(own > 1) >= 2 and np.count_nonzero(sums) > 2:
            found[tried] = np.allclose(2 * values[:, tried], values.sum(axis=1))
    return found


@dataclass
class _Neighbours:
    """What the items of a table are like."""

    names: list[str]
    number: Floats  # of the sample
    scores: Mask  # the columns that most surely are items
    numbered: Mask  # all false, where the names follow no pattern
    is_kin: Mask  # named like an item but for its number
    lowest: float
    highest: float
    share_lowest: bool  # whether nearly all items have that score
    share_highest: bool

    @classmethod
    def of(cls, sheet: Sheet, number: Floats, scores: Mask) -> "_Neighbours":
        numbered = sheet.numbered & sheet.table.has_names
        families = [_ITS_NUMBER.sub("#", name.lower()) for name in sheet.names]
        sizes = Counter(np.array(families)[scores].tolist())
        is_kin = numbered & np.array([sizes[family] > 1 for family in families])
        lows, highs = (f.reduce(number[:, scores]) for f in (np.fmin, np.fmax))
        lowest, highest = (
            np.quantile(lows, 0.25, method="lower"),
            np.quantile(highs, 0.6, method="lower"),
        )
        shared = (
            np.mean(ends == end) >= 0.7 and len(ends) > 3
            for ends, end in ((lows, lowest), (highs, highest))
        )
        return cls(
            sheet.names, number, scores, numbered, is_kin, lowest, highest, *map(bool, shared)
        )

    def stand_out(self) -> Mask:
        """A quick sieve for the columns that are worth judging."""
        is_large = (self.number > MAX_SCORE).all(axis=0, where=~np.isnan(self.number))
        is_end = np.isin(np.arange(len(self.names)), (0, len(self.names) - 1))
        is_stranger = self.numbered.any() & ~self.numbered
        odd = (self.number > self.highest).any(axis=0) | ~self.scores
        found: Mask = np.where(self.is_kin, is_large & ~self.scores, is_stranger | odd | is_end)
        return found

    def judge(self, place: int) -> str | None:
        """Why the column is no item, `DOUBTFUL`, or None for an item."""
        name, given = self.names[place], ~np.isnan(self.number[:, place])
        own = self.number[given, place]
        # A long name is a question, whatever the others are called.
        is_stranger = (
            bool(self.numbered.any()) and not self.numbered[place] and len(name.split()) < 5
        )
        if not len(own):
            return EMPTY if is_stranger else None
        if (own > MAX_SCORE).all():
            return NOT_AN_ITEM
        others = self.scores & (np.arange(len(self.names)) != place)
        usual = others & ((self.number > self.highest).mean(axis=0) < 0.2)
        leads, trails = not usual[:place].any(), not usual[place:].any()
        total = np.nansum(self.number[:, others][given], axis=1)
        if is_stranger or leads or trails:
            usual_total = np.nansum(self.number[:, usual][given], axis=1)
            if any(_follows(own, some, is_stranger) for some in (total, usual_total)):
                return DERIVED
        # A few odd values never make a column unlike the rest: those are for the job to refuse.
        is_beyond = np.mean(~is_score(own, self.highest) | (own < self.lowest)) >= 0.2
        if is_beyond and is_doubtful_item(name):
            return NOT_AN_ITEM
        if np.mean(~is_score(own, max(2 * self.highest, SMALL_SCORE))) > 0.5:
            return NOT_AN_ITEM if leads or not is_score(own, MAX_SCORE).all() else DOUBTFUL
        lacks_lowest = self.share_lowest and own.min() > self.lowest
        is_item = not lacks_lowest and own.max() <= SMALL_SCORE and _correlates(own, total)
        if not is_stranger:
            at_an_end = leads or (
                trails and len(own) >= FEWEST_TO_TELL and not self.numbered[place]
            )
            if not (at_an_end and is_beyond and self.share_highest) or is_item:
                return None
            return NOT_AN_ITEM if leads and lacks_lowest else DOUBTFUL
        is_narrow = lacks_lowest or (self.share_highest and own.max() < self.highest - 1)
        is_unlike = is_beyond or (is_narrow and len(own) >= FEWEST_TO_TELL)
        if (leads and is_unlike and not is_item) or (len(own) >= FEWEST_SUMS and not np.ptp(own)):
            return NOT_AN_ITEM
        return None if is_item and not leads else DOUBTFUL


def _follows(own: Floats, total: Floats, is_stranger: bool) -> bool:
    """Whether a column only rises or only falls with the total, as a grade or a pass does."""
    sizes = np.unique(own, return_counts=True)[1]
    # In a small class, a real item may split the persons as a pass mark would.
    is_telling = len(sizes) > 2 or (len(sizes) == 2 and sizes.min() >= (3 if is_stranger else 15))
    if len(own) < FEWEST_SUMS or not is_telling:
        return False
    order = np.argsort(total)
    steps, ties = np.diff(own[order]), np.isclose(np.diff(total[order]), 0)
    return not steps[ties].any() and bool((steps >= 0).all() or (steps <= 0).all())


def _correlates(own: Floats, total: Floats) -> bool:
    """Beyond chance, as an item does with the others; but not as closely as a weighted total."""
    if len(own) < FEWEST_SUMS or not np.ptp(own) or not np.ptp(total):
        return False
    correlation = np.corrcoef(own, total)[0, 1]
    return bool(np.tanh(3 / np.sqrt(len(own) - 3)) < correlation < 0.9)
