"""A person's row looks like the others. Rows of a key, maxima, averages, sums or notes do not."""

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Mask
from ogive_engine.limits import MAX_CATEGORIES
from ogive_engine.read.names import POINTS_WORD, may_mean_maxima, plain
from ogive_engine.read.reasons import THE_KEY
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.skipping import EDGE
from ogive_engine.read.table import Table
from ogive_engine.read.wide.key_row import take_key
from ogive_engine.read.wide.labels import Label, Labels, doubtful_row
from ogive_engine.read.wide.sheet import Sample, Sheet, is_score
from ogive_engine.schema.base import Notice

COLUMNS_COMPARED = 200
MOST_REMARKS = 100  # More rows without scores are absences, and too many to judge one by one.
FEWEST_OTHERS = 4  # With fewer, a person may equal the others' sums or maxima by chance.
_IS_TOP = "has the top score on every item"


def skip_other_rows(sheet: Sheet) -> None:
    """Also fills in `Plan.key`, if a row holds the right answers."""
    rows, labels = sheet.rows, Labels(sheet)
    some = [*labels.positions[:1], *sheet.plan.items[:2]]
    if sheet.cells.answers.texts.is_in(sheet.names[:2]).any():
        _check_same_order(sheet)
        rows.skip_headers({position: sheet.column(position) for position in some})
    take_key(sheet, labels)
    rows.skip_labelled(labels.speaking_for, rows.seams())
    sample = sheet.sample()
    scores = sheet.score_columns(sample)
    if not (has_scores := bool(scores.any())):
        scores = ~sample.text_columns()
    scores &= scores.cumsum() <= COLUMNS_COMPARED
    if has_scores:
        _skip_unlike_scores(sheet, labels, sample, scores)
    _skip_remarks(sheet, labels)
    # Rows that hold only a filled-down formula do not mark the table's end.
    n_filled = (~np.isnan(sample.number[:, scores])).sum(axis=1)
    sample = sample.only(n_filled > min(2, n_filled.max(initial=0) // 3))
    while _skip_statistic(sheet, labels, sample.only(rows.kept[sample.rows]), scores, has_scores):
        rows.skip_labelled(labels.speaking_for, rows.seams())


def _check_same_order(sheet: Sheet) -> None:
    """Beneath a second header, scores would go to the items of the first."""
    answers, row, column = sheet.cells
    names = pl.Series(sheet.names, dtype=pl.String)
    is_name = answers.texts.is_in(names.implode()).to_numpy() & np.isnan(sheet.meanings.number)
    named = np.flatnonzero(is_name[answers.codes] & sheet.rows.kept[row])
    cells = pl.DataFrame({"row": row[named], "text": answers.texts.gather(answers.codes[named])})
    cells = cells.with_columns(is_moved=cells["text"] != names.gather(column[named]))
    rows = cells.group_by("row").agg(pl.col("text").n_unique(), pl.col("is_moved").any())
    headers = rows.filter(pl.col("text") > max(len(names) / 2, 1))
    # Where most rows hold the columns' names, those are answers, as in a ranking.
    if headers["is_moved"].any() and 4 * len(headers) < sheet.has_cells.sum():
        number = headers.filter("is_moved")["row"].sort()[0] + sheet.table.first_row
        raise ReadError(
            "unclear_header",
            f"Row {number} names the columns again, but in another order. Give all parts of the "
            "table one order of columns.",
        )


def _skip_remarks(sheet: Sheet, labels: Labels) -> None:
    """Notes beneath the table, and headings anywhere, such as those of several classes."""
    rows, reason = sheet.rows, "no scores, and no id like the others"
    for row in rows.from_the_edges()[1]:
        if sheet.has_cells[row]:
            break
        if labels.is_apart(row) or labels.is_remark(row):
            rows.skip(row, reason)
    # Where no column says who a row is, an empty one is somebody's place.
    bare = np.flatnonzero(rows.kept & ~sheet.has_cells).tolist()
    if labels.positions and len(bare) <= MOST_REMARKS:
        for row in filter(labels.text, bare):
            is_first = not (row and rows.kept[row - 1])
            if labels.is_remark(row) or (is_first and labels.of(row) == Label.ODD):
                rows.skip(row, reason)


def _skip_unlike_scores(sheet: Sheet, labels: Labels, sample: Sample, scores: Mask) -> None:
    """Rows, anywhere, that are mostly text, fractions or large numbers where others have scores."""
    number, is_text = sample.number[:, scores], sample.is_text[:, scores]
    filled = is_text | ~np.isnan(number)

    known = np.nan_to_num(number)
    # Half points are scores only where they are common.
    step = 0.5 if np.mean((known % 1 == 0.5).any(axis=1)) > 0.2 else 1

    def beyond(highest: Floats) -> tuple[Mask, Mask]:
        odd = is_text | (known % step > 0) | (known > 2 * highest + 2)
        return odd, 2 * odd.sum(axis=1) > filled.sum(axis=1)

    suspects = beyond(np.median(known, axis=0))[1]
    if not suspects.any() or 2 * suspects.sum() > len(suspects):
        return
    odd, found = beyond(known[~suspects].max(axis=0))
    for n in np.flatnonzero(found).tolist():
        # One odd value throughout is likelier a person's code for absence, and is refused as such.
        n_values = len(set(sample.answers.codes[n, scores][odd[n]]))
        needed = {Label.UNLIKE: 1, Label.ODD: 2, Label.PLAIN: 3}
        is_points = is_score(known[n], MAX_CATEGORIES).all() and not is_text[n].any()
        if is_points and (known[n] % 1).any():  # perhaps the one person who got half points
            needed = {Label.UNLIKE: 1}
        row = int(sample.rows[n])
        is_note = is_text[n].sum() == filled[n].sum() < len(filled[n]) / 2 and labels.is_apart(row)
        if is_note or n_values >= needed.get(labels.of(row), np.inf):
            sheet.rows.skip(row, "not scores like the others")


def _skip_statistic(
    sheet: Sheet, labels: Labels, sample: Sample, scores: Mask, has_scores: bool
) -> bool:
    """Tries the outer rows of each part, and tells whether one went.

    Measurements have no maxima.
    """
    number = sample.number[:, scores]
    if len(number) <= FEWEST_OTHERS or number.shape[1] < 2:
        return False
    seams = np.flatnonzero(np.isin(sample.rows, sheet.rows.seams())).tolist()
    for end in -1, 0, *(n for n in seams if labels.of(int(sample.rows[n])) >= Label.ODD):
        row = int(sample.rows[end])
        given = ~np.isnan(number[end]) & ~np.isnan(number[1:-1]).all(axis=0)
        if row in sheet.rows.included or given.sum() < max(2, len(given) / 2):
            continue
        own, others = number[end, given], np.delete(number, end, axis=0)[:, given]
        # The row at the other end may be no person either.
        inner = number[1:-1, given]
        reason = computed(own, others) or computed(own, inner)
        if not reason and has_scores and given.mean() >= 0.8:
            reason = _extreme(sheet, labels, sample, row, own, inner)
        if reason:
            sheet.rows.skip(row, reason)
            return True
    return False


def computed(own: Floats, others: Floats) -> str | None:
    """Sums, counts or averages, of which some could be nobody's score."""
    sums, counts = np.nansum(others, axis=0), (~np.isnan(others)).sum(axis=0)
    if (own > np.nanmax(others, axis=0)).any() and len(others) >= FEWEST_OTHERS:
        if np.allclose(own, sums):
            return "sums"
        # The others may still hold a few more rows about the items.
        if (
            np.allclose(own, counts, rtol=0, atol=len(others) / 10)
            and (own > np.nanmax(others)).all()
        ):
            return "counts"
    if np.allclose(own, sums / counts, rtol=0, atol=0.051):
        is_new = ~(own == others).any(axis=0) & (own != np.rint(own))
        if is_new.any() and is_score(others[~np.isnan(others)], np.inf).all():
            return "averages"
    return None


def _extreme(
    sheet: Sheet, labels: Labels, sample: Sample, row: int, own: Floats, others: Floats
) -> str | None:
    """Maxima could be a person's scores, so the label has to tell."""
    lowest, highest = np.nanmin(others, axis=0), np.nanmax(others, axis=0)
    is_top = (own >= highest).all() and (own > lowest).any()
    half = (~np.isnan(others)).sum(axis=0) / 2
    is_median = all((beyond.sum(axis=0) <= half).all() for beyond in (others < own, others > own))
    is_low = is_median or (own == lowest).all()
    if not (is_top or is_low):
        return None
    label, text = labels.of(row), labels.text(row)
    is_in_block = _is_in_block(sheet.table, row)
    if is_top and (label == Label.UNLIKE or (label and POINTS_WORD.search(text))):
        return "maxima"
    if label == Label.ODD and is_in_block and plain(text) in ("min", "max"):
        return "maxima" if is_top else "minima"
    if is_low and not is_top:
        if label == Label.UNLIKE or (label == Label.ODD and is_in_block):
            raise doubtful_row(
                sheet, labels, row, "has the lowest or the middle score on every item"
            )
        return None
    if label == Label.ODD:
        raise doubtful_row(sheet, labels, row, _IS_TOP)
    # Among choices only the key could pass for a top scorer, and it may be found already.
    if not (sheet.plan.key and THE_KEY in sheet.table.skipped.values()):
        _question_top_scorer(sheet, labels, sample, row, own, others)
    return None


def _question_top_scorer(
    sheet: Sheet, labels: Labels, sample: Sample, row: int, own: Floats, others: Floats
) -> None:
    """An outer row that looks like a person's. Nothing proves that, so it is refused or named."""
    n_equals = int((others >= own).all(axis=1).sum())
    has_name = bool(labels.positions) and labels.of(row) == Label.PLAIN
    if has_name and len(own) > 3:
        # Maxima mostly head a sheet. At its foot, one top scorer among several is mostly a person.
        is_usual = row != sample.rows[0] and n_equals > 0 and not _is_in_block(sheet.table, row)
        keeps_order = _keeps_order(labels, sample, row, others)
        if keeps_order is None:
            keeps_order = is_usual and not may_mean_maxima(labels.text(row))
        if not keeps_order:
            raise doubtful_row(sheet, labels, row, _IS_TOP)
    # Any word may pass for a name. An id, or none, raises no doubt where top scores are common.
    if has_name or n_equals <= FEWEST_OTHERS:
        _warn_of_maxima(sheet.table, row)


def _is_in_block(table: Table, row: int) -> bool:
    """Whether the row above or beneath was skipped, as rows of figures stand together."""
    numbers = (row + table.first_row + step for step in (-1, 1))
    return any(n in table.skipped and n >= table.first_row for n in numbers)


def _keeps_order(labels: Labels, sample: Sample, row: int, others: Floats) -> bool | None:
    """Of a list by name or by total, for a top scorer at its end. None if it has no order."""
    is_first, totals = bool(row == sample.rows[0]), pl.Series(np.nansum(others, axis=1))
    # Each class may have an alphabet of its own, so the nearest rows will do too.
    lists = sample.rows, sample.rows[: EDGE + 1] if is_first else sample.rows[-EDGE - 1 :]
    if totals.is_sorted(descending=is_first) or any(map(labels.are_in_order, lists)):
        return True
    has_alphabet = any(labels.are_in_order(rows[rows != row]) for rows in lists)
    return False if has_alphabet or totals.is_sorted(descending=not is_first) else None


def _warn_of_maxima(table: Table, row: int) -> None:
    number = row + table.first_row
    message = (
        f"Row {number} {_IS_TOP}, and was read as a person. If it holds the maximum marks, set "
        f"`ignore_rows={number}`."
    )
    if (notice := Notice(code="perhaps_maxima", message=message)) not in table.warnings:
        table.warnings.append(notice)
