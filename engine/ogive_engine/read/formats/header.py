"""Finds the row of column names beneath titles and export details, or finds that there is none."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from ogive_engine.limits import MAX_CATEGORIES
from ogive_engine.read.formats.size import check_width
from ogive_engine.read.formats.strings import are_answer_strings
from ogive_engine.read.names import is_never_an_item, names_a_role
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import tidy_row
from ogive_engine.read.values import is_blank, looks_like_score
from ogive_engine.schema.base import Notice

Row = list[str]
ROWS_COMPARED = 50
COLUMNS_COMPARED = 100
MOST_ROWS_ABOVE = 3  # such as a key and the maximum marks
_NO_HEADER = Notice(
    code="no_header",
    message="No row of column names was found. If there is one, give its row number as `header`.",
)


class Heading(NamedTuple):
    names: list[str]
    sample: list[Row]
    first_row: int
    header_row: int | None
    warnings: list[Notice]
    skipped: dict[int, str]
    above: dict[int, Row]


def find_heading(first_rows: Sequence[Sequence[str]], header_row: int | None) -> Heading:
    check_width(max(map(len, first_rows), default=0))
    rows = list(map(tidy_row, first_rows))
    if not any(map(any, rows)):
        raise ReadError("empty_file", "The file is empty. Export the table again.")
    warnings = []
    if header_row is None:
        header_row, start = _find_header(rows)
        warnings = [] if header_row else [_NO_HEADER]
    elif (start := header_row) > len(rows):
        raise ReadError("no_header", f"`header` is {header_row}, but no such row was found.")
    body = rows[start:]
    if header_row:
        names = _with_row_names(rows[header_row - 1], body)
    else:
        names = _invented_names([row for row in body if any(row)])

    def fitted(row: Row) -> Row:
        return (row + [""] * (len(names) - len(row)))[: len(names)]

    above = {
        n: fitted(row) for n, row in enumerate(rows[: start - bool(header_row)], 1) if any(row)
    }
    skipped = dict.fromkeys(above, "above the table")
    sample = list(map(fitted, body))
    return Heading(names, sample, start + 1, header_row or None, warnings, skipped, above)


def _find_header(rows: list[Row]) -> tuple[int, int]:
    """The header's row number, or 0, and how many rows precede the data."""
    filled = [len(row) - row.count("") for row in rows]
    fullest = max(filled)
    used = [n for n, count in enumerate(filled) if count]

    def is_title(n: int) -> bool:
        is_detail = filled[n] <= 2 and bool(rows[n][0])  # "Exported on: …"
        return filled[n] < fullest and (is_detail or 2 * filled[n] <= fullest)

    top = next(n for n in used if not is_title(n))
    top = _beneath_answers(rows, [n for n in used if n >= top]) or top
    if _is_data(rows, top):
        # What passed for titles may be rows with gaps, or a header with unnamed columns.
        above = [n for n in used if n < top]
        while above and _is_data(rows, above[-1]):
            top = above.pop()
        is_header = above and above[-1] == top - 1 and filled[top - 1] >= 2
        return (top if is_header else 0), top
    for below in (n for n in used if n > top):
        # Group names or export details may be as wide as the header beneath them.
        says_more = any(map(names_a_role, rows[below])) or len({*rows[below]}) > len({*rows[top]})
        says_more &= 2 * len({*rows[below]}) > filled[below]  # and not "Points,1,1,1"
        if any(map(names_a_role, rows[top])) or not says_more or _is_data(rows, below):
            break
        top = below
    return top + 1, top + 1


def _beneath_answers(rows: list[Row], used: list[int]) -> int | None:
    """The row of names, where a key or the maximum marks stand above it."""
    for upper, lower in pairwise(used[: MOST_ROWS_ABOVE + 1]):
        if not _holds_answers(rows[upper], rows[lower + 1 : lower + 1 + ROWS_COMPARED]):
            return None
        names = list(filter(None, rows[lower][:COLUMNS_COMPARED]))
        are_words = any(map(names_a_role, names)) or not any(map(looks_like_score, names))
        n_answers = sum(map(bool, rows[upper][1:COLUMNS_COMPARED]))  # beside their label
        is_whole = len(set(names)) == len(names) >= max(n_answers, 3)
        if are_words and is_whole and not _is_data(rows, lower):
            return lower
    return None


def _holds_answers(row: Row, body: list[Row]) -> bool:
    """Or marks. Unlike items' numbers, some of those are equal."""
    columns = zip_longest(*(other for other in body if other != row))
    cells = [pair for pair in zip(row[:COLUMNS_COMPARED], columns, strict=False) if pair[0]]
    numbers = [cell for cell, _ in cells if looks_like_score(cell)]
    if 2 * len(numbers) > len(cells):
        return len(set(numbers)) < len(numbers)
    return 2 * sum(cell in column for cell, column in cells) > len(cells)


def _is_data(rows: list[Row], index: int) -> bool:
    """Whether a row is like those beneath it."""
    row = rows[index][:COLUMNS_COMPARED]
    body = [row[:COLUMNS_COMPARED] for row in rows[index + 1 : index + 1 + ROWS_COMPARED]]
    if any(names_a_role(cell) and not looks_like_score(cell) for cell in row):
        body = [other for other in body if other != row]  # the header again
    blanks = set(filter(is_blank, {""}.union(*body)))
    columns = [
        [cell for cell in column if cell not in blanks]
        for column in zip_longest(*body, fillvalue="")
    ]
    if not any(columns):  # "correct" is a name in a lone row, and no score
        return any(looks_like_score(cell) and not cell.isalpha() for cell in row) and not any(
            map(names_a_role, row)
        )
    if are_answer_strings(columns[-1]):
        return len(row[-1]) == len(columns[-1][0]) and are_answer_strings([row[-1], *columns[-1]])
    for cell, column in zip(row, columns, strict=False):
        if is_blank(cell) or looks_like_score(cell) or cell in column:
            continue
        is_name = names_a_role(cell) or is_never_an_item(cell)
        if is_name or sum(map(looks_like_score, column)) > 0.8 * len(column):
            return False
    counts = Counter(cell for column in columns for cell in column)
    cells = [cell for cell in row if not is_blank(cell)]
    numbers = [cell for cell in cells if looks_like_score(cell)]
    if not numbers:
        return 2 * sum(counts[cell] > 1 for cell in cells) >= len(cells)
    if len(set(numbers)) < max(len(numbers), 2):
        return True
    has_index = not row[0] and columns[:1] == [_run(0, len(body))] and len(body) > 2
    return not (has_index or _are_item_numbers(numbers, counts, index + 1))


def _are_item_numbers(numbers: Row, beneath: Counter[str], row: int) -> bool:
    """Tells the header `1,2,3,4` or `101,205,317` from a row of scores or of measurements."""
    if len(numbers) >= 3 and numbers in (_run(0, len(numbers)), _run(1, len(numbers))):
        if beneath[numbers[-1]] < 2 or len(numbers) > MAX_CATEGORIES:
            return True
        raise ReadError(
            "unclear_header",
            f"Row {row} counts up to {numbers[-1]}, so it may hold the items' numbers or scores. "
            f"Set `header` to {row} if it names the columns, or to 0 if nothing does.",
        )
    scores = {cell for cell, n in beneath.items() if n > 1 and looks_like_score(cell)}
    few_scores = 0 < len(scores) <= min(MAX_CATEGORIES, sum(beneath[s] for s in scores) / 4)
    if not few_scores or 2 * sum(beneath[score] for score in scores) < beneath.total():
        return False
    return 2 * sum(cell not in beneath and len(cell) > 1 for cell in numbers) > len(numbers)


def _run(first: int, length: int) -> Row:
    return [str(n) for n in range(first, first + length)]


def _invented_names(body: list[Row]) -> Row:
    width = max(map(len, body))
    # Two ids and a score can only be a long table.
    kinds = {tuple(map(looks_like_score, row)) for row in body if not is_blank(row[-1])}
    if (
        width == 3
        and kinds == {(False, False, True)}
        and not are_answer_strings([row[-1] for row in body])
    ):
        return ["person", "item", "score"]
    return _run(1, width)


def _with_row_names(header: Row, body: list[Row]) -> Row:
    """R's `write.table` puts a name before each row, and nothing above those names."""
    rows = [row for row in body if any(row)]
    longer = all(len(row) == len(header) + 1 for row in rows) and any(row[-1] for row in rows)
    named = longer and len({row[0] for row in rows}) == len(rows) > 2
    # Beneath `id`, anything but R's row numbers is the id, and the surplus cell is a fault.
    if named and (rows[0][0] == "1" or not any(map(names_a_role, header[:1]))):
        return ["", *header]
    return header
