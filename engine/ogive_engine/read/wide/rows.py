"""A person's row looks like the others. Rows of a key, maxima, averages, sums or notes do not."""

import re
from enum import IntEnum

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Mask
from ogive_engine.limits import MAX_CATEGORIES
from ogive_engine.read.answers import as_choices
from ogive_engine.read.codebook import Coded, Codes
from ogive_engine.read.key import ANY_ANSWER, right_answers
from ogive_engine.read.names import KEY_LABEL, POINTS_WORD
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import brief
from ogive_engine.read.values import is_blank, looks_like_score
from ogive_engine.read.wide.sheet import Sample, Sheet, is_score

LABEL_COLUMNS = 4  # A label such as "Total" stands in one of the first columns.
FEWEST_OTHERS = 4  # With fewer, a person may equal the others' sums or maxima by chance.


class Label(IntEnum):
    """What stands before a row's scores, as against the other rows."""

    PERSON = 0  # a number or an address like theirs
    PLAIN = 1  # nothing to go by
    ODD = 2  # of a shape that they do not have, or lacking a part, or set apart
    UNLIKE = 3  # without the number or address that they all have, or without anything


def skip_other_rows(sheet: Sheet) -> None:
    """Also fills in `Plan.key`, if a row holds the right answers."""
    rows, labels = sheet.rows, Labels(sheet)
    some = [*labels.positions[:1], *sheet.plan.items[:2]]
    if sheet.cells.answers.texts.is_in(sheet.names[:2]).any():
        rows.skip_headers({position: sheet.column(position) for position in some})
    _take_key(sheet, labels)
    rows.skip_labelled(labels.speaking_for)
    for row in rows.from_the_edges()[1]:
        if sheet.has_cells[row]:
            break
        if labels.of(row) == Label.UNLIKE or labels.is_apart(row) or labels.is_sentence(row):
            rows.skip(row, "no scores, and no id like the others")
    sample = sheet.sample()
    scores = sheet.score_columns(sample)
    if not scores.any():
        scores = ~sample.text_columns()
    else:
        _skip_unlike_scores(sheet, labels, sample, scores)
    # Rows that hold only a filled-down formula do not mark the table's end.
    n_filled = (~np.isnan(sample.number[:, scores])).sum(axis=1)
    sample = sample.only(n_filled > min(2, n_filled.max(initial=0) // 3))
    while _skip_statistic(sheet, labels, sample.only(rows.kept[sample.rows]), scores):
        pass


class Labels:
    """The columns that may say whose a row is."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, plan = sheet, sheet.plan
        first_item = min(plan.items, default=0)
        self.ids = plan.parts("person")
        self.positions = [*self.ids, *(c for c in plan.labels if c < first_item)]
        first = sheet.table.values(0)
        if first_item == 0 and plan.items and 2 * sum(map(looks_like_score, first)) < len(first):
            self.positions += [0] if len(set(first)) == len(first) else []

    def speaking_for(self, row: int) -> list[Coded]:
        """Other columns speak only for a row without an id, as Key may be a surname."""
        ids = [self._sheet.column(position) for position in self.ids]
        others = [self._sheet.column(position) for position in self.positions[:LABEL_COLUMNS]]
        return ids if any(not is_blank(column.text(row)) for column in ids) else others

    def text(self, row: int) -> str:
        texts = (self._sheet.column(position).text(row) for position in self.positions)
        return " ".join(text for text in texts if not is_blank(text))

    def of(self, row: int) -> Label:
        kept = np.flatnonzero(self._sheet.rows.kept & self._sheet.has_cells)
        # Not the outer rows, where one row about the items would vouch for the next.
        margin = min(4, len(kept) // 5)
        inner = kept[margin : len(kept) - margin]
        others = inner[inner != row][:: 1 + len(kept) // 200]
        fits, lacks, coded_fits, coded_misses = [], False, False, False
        for column in map(self._sheet.column, self.positions):
            texts = [
                text for text in column.texts.gather(column.codes[others]) if not is_blank(text)
            ]
            if 2 * len(texts) <= len(others):
                continue
            is_coded = sum(map(_is_coded, texts)) >= 0.8 * len(texts)
            if is_blank(own := column.text(row)):
                lacks = True
                continue
            is_familiar = _shape(own) in map(_shape, texts)
            fits.append(is_familiar and (_is_coded(own) or not is_coded))
            coded_fits |= is_coded and fits[-1]
            coded_misses |= is_coded and not _is_coded(own)
        if (lacks or coded_misses) and not any(fits):
            return Label.UNLIKE
        if coded_fits and not lacks:
            return Label.PERSON if all(fits) or not coded_misses else Label.ODD
        return Label.ODD if lacks or not all(fits) or self.is_apart(row) else Label.PLAIN

    def is_apart(self, row: int) -> bool:
        """Whether it lies beyond an empty or skipped row, in a table that has none within it."""
        kept = self._sheet.rows.kept
        runs = np.split(np.flatnonzero(kept), np.flatnonzero(np.diff(np.flatnonzero(kept)) > 1) + 1)
        body = max(runs, key=len)
        return bool(self.positions) and len(body) > 0.7 * kept.sum() and row not in body

    def is_sentence(self, row: int) -> bool:
        return self.of(row) == Label.ODD and len(self.text(row).split()) > 4

    def is_in_order(self, sample: Sample) -> bool:
        """A row that keeps the alphabet of a class list belongs to it."""
        columns = map(self._sheet.column, self.positions)
        texts = [column.texts.gather(column.codes[sample.rows]) for column in columns]
        surnames = [names.str.extract(r"(\S*)$") for names in texts]
        initials = (names.str.normalize("NFD").str.head(1) for names in texts + surnames)
        return any(letters.n_unique() > 1 and letters.is_sorted() for letters in initials)


def _is_coded(text: str) -> bool:
    return bool(re.search(r"[\d@]", text))


def _shape(text: str) -> str:
    """'Ann Lee' and 'Bo Roy' have one shape, and 'Max. points' another."""
    kinds = (
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text
    )
    return "@" if "@" in text else re.sub(r"(.)\1+", r"\1", "".join(kinds))


def _take_key(sheet: Sheet, labels: Labels) -> None:
    named = sheet.options.key_row
    if named is not None:
        _use_as_key(sheet, sheet.rows.named(named, "key_row"), sheet.sample(), is_named=True)
        return
    head, foot = sheet.rows.from_the_edges()
    edges = [row for row in dict.fromkeys(head[:3] + foot[:3]) if row not in sheet.rows.included]
    for row in filter(sheet.has_cells.__getitem__, edges):
        if any(KEY_LABEL.fullmatch(column.text(row)) for column in labels.speaking_for(row)):
            _use_as_key(sheet, row, sheet.sample())
            return
    if len(sheet.cells.answers.texts) <= 3 or not labels.positions:  # 0, 1 and the empty text
        return
    sample = sheet.sample()
    choices = sample.text_columns()
    are_letters = choices.sum() >= max(3, len(choices) / 2)
    if sheet.plan.key or len(sample.rows) <= FEWEST_OTHERS:
        return
    codes = sample.answers.codes[:, choices if are_letters else sheet.score_columns(sample)]
    for row in [row for row in (head[0], foot[0]) if row in edges and row in sample.rows]:
        own, others = codes[sample.rows == row][0], codes[sample.rows != row]
        # More persons choose the right answer than they would by chance.
        if not _is_favoured(own, others) or (label := labels.of(row)) <= Label.PLAIN:
            continue
        if are_letters and label == Label.UNLIKE:
            _use_as_key(sheet, row, sample)
            return
        if are_letters or label == Label.UNLIKE:
            raise _doubtful(sheet, labels, row, "holds the answers that most chose", is_key=True)


def _is_favoured(own: Codes, others: Codes) -> bool:
    n_choices = len(np.unique(others))
    return n_choices > 2 and len(set(own)) > 1 and (own == others).mean() > 1.2 / n_choices


def _use_as_key(sheet: Sheet, row: int, sample: Sample, is_named: bool = False) -> None:
    """An answer under `key` comes before the row's."""
    sheet.rows.skip(row, "the key")
    texts = as_choices(sheet.cells.answers.texts).str.to_lowercase()
    own = sheet.answers_in(np.array([row])).codes[0]
    sample = sample.only(sample.rows != row)
    # Beside letters, a number in the key's row is a maximum or a total.
    is_keyed = sample.text_columns() if sample.text_columns().sum() > 1 else sheet.numbered
    places = np.flatnonzero((is_keyed | ~is_keyed.any()) & ~sheet.meanings.blank[own]).tolist()

    def is_chosen(place: int) -> bool:
        key = texts[int(own[place])]
        given = pl.Series(texts.gather(sample.answers.codes[:, place]))
        return key == ANY_ANSWER or given.is_in(right_answers(key)).any()

    # Above a sheet that is scored already, the key is only a note.
    if is_named or 3 * sum(map(is_chosen, places[:100])) > 2 * len(places[:100]):
        found = {sheet.plan.items[n]: sheet.cells.answers.texts[int(own[n])] for n in places}
        sheet.plan.key = found | sheet.plan.key
        sheet.plan.certain |= set(found)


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
        if n_values >= needed.get(labels.of(row := int(sample.rows[n])), np.inf):
            sheet.rows.skip(row, "not scores like the others")


def _skip_statistic(sheet: Sheet, labels: Labels, sample: Sample, scores: Mask) -> bool:
    """Tries the first row and the last, and tells whether one went."""
    number = sample.number[:, scores]
    if len(number) <= FEWEST_OTHERS or number.shape[1] < 2:
        return False
    for end in -1, 0:
        row = int(sample.rows[end])
        given = ~np.isnan(number[end]) & ~np.isnan(number[1:-1]).all(axis=0)
        if row in sheet.rows.included or given.sum() < max(2, len(given) / 2):
            continue
        own, others = number[end, given], np.delete(number, end, axis=0)[:, given]
        # The row at the other end may be no person either.
        inner = number[1:-1, given]
        reason = _computed(own, others) or _computed(own, inner)
        if not reason and sheet.score_columns(sample).any():
            reason = _extreme(sheet, labels, sample, row, own, inner)
        if reason:
            sheet.rows.skip(row, reason)
            return True
    return False


def _computed(own: Floats, others: Floats) -> str | None:
    """Sums, counts or averages, of which some could be nobody's score."""
    sums, counts = np.nansum(others, axis=0), (~np.isnan(others)).sum(axis=0)
    if (own > np.nanmax(others, axis=0)).any() and len(others) >= FEWEST_OTHERS:
        if np.allclose(own, sums):
            return "sums"
        if np.array_equal(own, counts) and (own > np.nanmax(others)).all():
            return "counts"
    is_new = ~(own == others).any(axis=0) & (own != np.rint(own))
    are_scores = is_score(others[~np.isnan(others)], np.inf).all()
    if are_scores and is_new.any() and np.allclose(own, sums / counts, rtol=0, atol=0.051):
        return "averages"
    return None


def _extreme(
    sheet: Sheet, labels: Labels, sample: Sample, row: int, own: Floats, others: Floats
) -> str | None:
    """Maxima could be a person's scores, so the label has to tell."""
    highest = np.nanmax(others, axis=0)
    if (own >= highest).all():
        label = labels.of(row)
        if label == Label.UNLIKE or (label and POINTS_WORD.search(labels.text(row))):
            return "maxima"
        is_first, is_alone = bool(row == sample.rows[0]), not (others >= own).all(axis=1).any()
        if label == Label.ODD or (label == Label.PLAIN and labels.positions and len(own) > 3):
            totals = pl.Series(np.nansum(others, axis=1))
            is_ranked = totals.is_sorted(descending=is_first) or labels.is_in_order(sample)
            # Maxima mostly head a sheet. At its foot, one top scorer among several is a person.
            if label == Label.ODD or (not is_ranked and (is_first or is_alone)):
                raise _doubtful(sheet, labels, row, "has the top score on every item")
    elif (own == np.nanmin(others, axis=0)).all() and labels.of(row) == Label.UNLIKE:
        raise _doubtful(sheet, labels, row, "has the lowest score on every item")
    return None


def _doubtful(sheet: Sheet, labels: Labels, row: int, why: str, is_key: bool = False) -> ReadError:
    number = row + sheet.table.first_row
    key = f"If it is the key, set `key_row={number}`. " if is_key else ""
    return ReadError(
        "ambiguous_row",
        f"Row {number} is called {brief(labels.text(row))} and {why}, so it may be no person. "
        f"{key}To leave it out, set `ignore_rows={number}`; for a person, `include_rows={number}`.",
    )
