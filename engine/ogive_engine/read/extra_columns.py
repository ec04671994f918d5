"""The columns of a wide table whose values show that they are not items."""

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.codebook import Coded, Codes
from ogive_engine.read.names import is_doubtful_item
from ogive_engine.read.plan import Plan
from ogive_engine.read.table import Table
from ogive_engine.read.values import Meanings

# Columns that stay at or below this hold item scores, not measurements.
SMALL_SCORE = 10
# Subtotals are sought in the first rows, among the columns with the largest sums.
ROWS_COMPARED, COLUMNS_TRIED = 1_000, 50
FEWEST_SUMS = 10  # With fewer, an item may equal the sum of its neighbours by chance.


def find_extra_columns(
    answers: Coded, meanings: Meanings, row: Codes, column: Codes, plan: Plan, table: Table
) -> dict[int, str]:
    """Each one's position, with the reason. `column` points into `plan.items`."""
    n_columns = len(plan.items)
    is_open = np.array([position not in plan.certain for position in plan.items], dtype=np.bool_)
    is_number = ~np.isnan(meanings.number)
    is_text = ~(is_number | meanings.blank | meanings.missing | meanings.unclear)
    reasons: dict[str, Mask] = {}
    text = np.zeros(n_columns, dtype=np.bool_)
    if is_text.any():
        n_texts, n_numbers = (
            np.bincount(column[kind[answers.codes]], minlength=n_columns)
            for kind in (is_text, is_number)
        )
        # Any more numbers, and it is an item with faulty cells, which the user must hear of.
        reasons["text"] = text = is_open & (n_texts > 9 * n_numbers)
    if not np.isin(meanings.number[is_number], (0, 1)).all():
        cells = is_number[answers.codes] & ~text[column]
        value, row, column = meanings.number[answers.codes[cells]], row[cells], column[cells]
        doubtful = np.array([is_doubtful_item(table.names[position]) for position in plan.items])
        reasons["not an item"] = unlike = is_open & _unlike_scores(value, column, doubtful)
        subtotal = _is_subtotal(value, row, column, unlike | text)
        reasons["a total of other columns"] = is_open & subtotal
        reasons["the others' total"] = is_open & _is_total(value, row, column, unlike | text)
    return {plan.items[n]: why for why, found in reasons.items() for n in np.flatnonzero(found)}


def _unlike_scores(value: Floats, column: Codes, doubtful: Mask) -> Mask:
    """Beside columns of small scores: those of large numbers, and doubtful ones out of range.

    A few odd values never make a column unlike the rest: those are faults, for the job to refuse.
    """

    def share(cells: Mask) -> Floats:
        return np.bincount(column[cells], minlength=len(doubtful)) / np.maximum(sizes, 1)

    sizes = np.bincount(column, minlength=len(doubtful))
    odd = (value != np.rint(value)) | (value > SMALL_SCORE)
    small = (share(odd) < 0.5) & (sizes > 0) & ~doubtful
    if small.sum() < max(2, np.count_nonzero(~doubtful & (sizes > 0)) / 2):
        return np.zeros(len(doubtful), dtype=np.bool_)
    highest = value[small[column] & ~odd].max()
    beyond = doubtful & (share(odd | (value > highest)) > 0.25)
    unlike: Mask = beyond | (share(value > MAX_SCORE) == 1)
    return unlike


def _is_subtotal(value: Floats, row: Codes, column: Codes, skipped: Mask) -> Mask:
    """The columns that equal the sum of a run of others, as those for a test's parts do.

    A column's print is a random linear hash, so the print of a sum is the sum of the prints.
    """
    cells = (row < ROWS_COMPARED) & ~skipped[column] & (value > 0) & (value < 1e9)
    value, row, column = value[cells], row[cells], column[cells]
    factors = np.random.default_rng(0).integers(2**63, size=ROWS_COMPARED)
    prints = np.zeros(len(skipped), dtype=np.int64)
    np.add.at(prints, column, np.rint(100 * value).astype(np.int64) * factors[row])
    sums = np.bincount(column, value, len(skipped))
    found = np.zeros(len(skipped), dtype=np.bool_)
    # The smallest first, so that a subtotal among the items is gone when the total is tried.
    for tried in np.argsort(sums)[-COLUMNS_TRIED:]:
        values = value[column == tried]
        if len(values) >= FEWEST_SUMS and np.ptp(values):  # Full marks all round prove nothing.
            running = np.append(0, prints[~found & (sums < sums[tried])]).cumsum()
            found[tried] = np.isin(running + prints[tried], running).any()
    return found


def _is_total(value: Floats, row: Codes, column: Codes, skipped: Mask) -> Mask:
    """The column, whatever its name, that equals the sum of the others in every row."""
    cells = ~skipped[column]
    value, row, column = value[cells], row[cells], column[cells]
    is_half = np.isclose(2 * value, np.bincount(row, value)[row])
    sizes, halves = (
        np.bincount(some, minlength=len(skipped)) for some in (column, column[is_half])
    )
    several = np.bincount(column[value > 1], minlength=len(skipped)) >= 2
    total: Mask = (halves == sizes) & several & (np.count_nonzero(sizes) > 2)
    return total
