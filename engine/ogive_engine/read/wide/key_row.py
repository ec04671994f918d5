"""The row of a sheet that holds the right answers."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive_engine.read.answers import as_choices
from ogive_engine.read.key import ANY_ANSWER, right_answers
from ogive_engine.read.names import KEY_LABEL
from ogive_engine.read.reasons import THE_KEY
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.values import interpret
from ogive_engine.read.wide.labels import LABEL_COLUMNS, Label, Labels, doubtful_row
from ogive_engine.read.wide.sheet import Sample, Sheet


def take_key(sheet: Sheet, labels: Labels) -> None:
    """Where one class follows another, each may have the key again."""
    kept = sheet.rows.kept.copy()
    _find_key(sheet, labels)
    for row in filter(labels.text, np.flatnonzero(kept & ~sheet.rows.kept).tolist()):
        columns = map(sheet.column, labels.positions)
        is_alike = np.logical_and.reduce([column.codes == column.codes[row] for column in columns])
        for again in np.flatnonzero(is_alike & sheet.rows.kept).tolist():
            own, other = sheet.answers_in(np.array([row, again])).codes
            if sheet.plan.key and (own != other).any() and again not in sheet.rows.included:
                first, second = row + sheet.table.first_row, again + sheet.table.first_row
                raise ReadError(
                    "ambiguous_row",
                    f"Rows {first} and {second} hold different keys. Give each version of the test "
                    f"a file of its own. If one key holds for all, set `ignore_rows={second}`; if "
                    f"that row is a person, `include_rows={second}`.",
                )
            sheet.rows.skip(again, THE_KEY)


def _find_key(sheet: Sheet, labels: Labels) -> None:
    named = sheet.options.key_row
    if _take_key_above(sheet):
        return
    if named is not None:
        _take_row(sheet, sheet.rows.named(named, "key_row"), sheet.sample(), is_named=True)
        return
    head, foot = sheet.rows.from_the_edges()
    edges = [row for row in dict.fromkeys(head[:3] + foot[:3]) if row not in sheet.rows.included]
    for row in filter(sheet.has_cells.__getitem__, edges):
        if any(KEY_LABEL.fullmatch(column.text(row)) for column in labels.speaking_for(row)):
            _take_row(sheet, row, sheet.sample())
            return
    if len(sheet.cells.answers.texts) <= 3 or not labels.positions:  # 0, 1 and the empty text
        return
    sample = sheet.sample()
    are_letters = _are_letters(sample)
    if sheet.plan.key or len(sample.rows) < 5:
        return
    columns = sample.text_columns() if are_letters else sheet.score_columns(sample)
    codes, number = sample.answers.codes[:, columns], sample.number[:, columns]
    for row in [row for row in (head[0], foot[0]) if row in edges and row in sample.rows]:
        own, others = codes[sample.rows == row][0], codes[sample.rows != row]
        if not are_letters and (number[sample.rows == row] >= np.fmax.reduce(number)).all():
            continue  # maxima
        # More persons choose the right answer than they would by chance.
        if not _is_favoured(own, others) or (label := labels.of(row)) <= Label.PLAIN:
            continue
        n_favoured = [(row_codes == others).sum() for row_codes in others]
        if are_letters and (label == Label.UNLIKE or (own == others).sum() > max(n_favoured)):
            _take_row(sheet, row, sample)
            return
        if are_letters or label == Label.UNLIKE:
            raise doubtful_row(sheet, labels, row, "holds the answers that most chose", is_key=True)


def _take_key_above(sheet: Sheet) -> bool:
    """Above the header, a row is the key if it is called so, or holds the favoured choices."""
    table, named = sheet.table, sheet.options.key_row
    for number, cells in table.above.items():
        answers = [cells[position] for position in sheet.plan.items]
        if named not in (None, number) or number in sheet.options.ignore_rows:
            continue
        if not named and 2 * answers.count("") > len(answers):  # a title
            continue
        sample = sheet.sample()
        is_key = bool(named) or any(map(KEY_LABEL.fullmatch, cells[:LABEL_COLUMNS]))
        if not is_key and not sheet.plan.key and _are_letters(sample):
            texts, columns = sheet.cells.answers.texts.to_numpy(), sample.text_columns()
            chosen = texts[sample.answers.codes[:, columns]]
            is_key = _is_favoured(np.array(answers, dtype=object)[columns], chosen)
        if is_key and _use_as_key(sheet, answers, sample, bool(named)):
            table.skipped[number] = THE_KEY
            return True
    return False


def _are_letters(sample: Sample) -> bool:
    choices = sample.text_columns()
    return bool(choices.sum() >= max(3, len(choices) / 2))


def _is_favoured(own: NDArray[Any], others: NDArray[Any]) -> bool:
    n_choices = len(np.unique(others))
    return n_choices > 2 and len(set(own)) > 1 and (own == others).mean() > 1.2 / n_choices


def _take_row(sheet: Sheet, row: int, sample: Sample, is_named: bool = False) -> None:
    sheet.rows.skip(row, THE_KEY)
    codes, texts = sheet.answers_in(np.array([row]))
    _use_as_key(sheet, texts.gather(codes[0]).to_list(), sample.only(sample.rows != row), is_named)


def _use_as_key(sheet: Sheet, answers: list[str], sample: Sample, is_named: bool) -> bool:
    """Tells whether they mark the sheet. An answer under `key` comes before these."""
    own = pl.Series(answers, dtype=pl.String)
    keys, texts = (as_choices(some).str.to_lowercase() for some in (own, sheet.cells.answers.texts))
    # Beside letters, a number in the key's row is a maximum or a total.
    is_keyed = sheet.numbered | ~sheet.numbered.any()
    if sample.text_columns().sum() > 1:
        is_keyed &= sample.text_columns()
    is_blank = interpret(own, sheet.options.missing, ratings=sheet.options.ratings).blank
    places = np.flatnonzero(is_keyed & ~is_blank).tolist()

    def is_chosen(place: int) -> bool:
        given = texts.gather(sample.answers.codes[:, place])
        return keys[place] == ANY_ANSWER or given.is_in(right_answers(keys[place])).any()

    # Above a sheet that is scored already, the key is only a note.
    if not is_named and 3 * sum(map(is_chosen, places[:100])) <= 2 * len(places[:100]):
        return False
    found = {sheet.plan.items[place]: answers[place] for place in places}
    sheet.plan.key = found | sheet.plan.key
    sheet.plan.certain |= set(found)
    return True
