"""From the texts in the score cells to values: as they stand, or marked against a key."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask
from ogive_engine.errors import name_some
from ogive_engine.read.assemble import narrow
from ogive_engine.read.blanks import were_compulsory, were_put
from ogive_engine.read.codebook import Coded, Codes, code_all
from ogive_engine.read.key import ANY_ANSWER, right_answers
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import brief, tidy_all
from ogive_engine.read.values import UNSCORED, Meanings, interpret
from ogive_engine.schema.base import Notice


class Marking(NamedTuple):
    """Cells to be scored. Those of one sitting come in the order in which they were put."""

    answers: Coded
    item: Ints
    sitting: Ints
    place: Callable[[int], str]  # words a cell
    shows_blanks: bool = False  # whether each blank is a question that was put
    meanings: Meanings | None = None  # of the answers' texts, if they are known already


class Scored(NamedTuple):
    observed: Mask
    columns: dict[str, Any]  # of `GivenAnswers.cells`; for the observed cells only
    passed_over: Counter[str]
    warnings: list[Notice]


class Answers(NamedTuple):
    """What every layout comes to: who gave which answer to what, in which row."""

    kept: Mask  # the rows that hold answers
    persons: Coded  # by row, where a row is one person's
    items: pl.DataFrame
    row: Codes | None  # by response, as are the rest; None where each row is one
    person: Codes
    item: Codes
    scored: Scored


def items_with_keys(ids: pl.Series, keys: list[str | None]) -> pl.DataFrame:
    items = ids.to_frame("id")
    if not keys:
        return items
    choices = as_choices(pl.Series(keys, dtype=pl.String))
    return items.with_columns(key=choices.set(choices == "", None))


def meanings_of(answers: Coded, options: ReadOptions) -> Meanings:
    meanings = interpret(answers.texts, options.missing, options.decimal, options.ratings)
    # Yes and no are scores in a table of them, but not in a column for consent beside the items.
    if meanings.yes_no.any():
        uses = np.bincount(answers.codes, minlength=len(answers.texts))
        if uses[meanings.yes_no].sum() < uses[~np.isnan(meanings.number)].sum() / 2:
            meanings.number[meanings.yes_no] = np.nan
    return meanings


def score_answers(marking: Marking, items: pl.DataFrame, options: ReadOptions) -> Scored:
    """`items` has an `id` and perhaps a `key` for each value of `marking.item`."""
    answers, item, sitting, place, shows_blanks, meanings = marking
    meanings = meanings or meanings_of(answers, options)
    unreadable = answers.where(np.isnan(meanings.number) & ~meanings.blank & ~meanings.missing)
    value = narrow(np.nan_to_num(meanings.number))[answers.codes]
    blank, missing = answers.where(meanings.blank), answers.where(meanings.missing)
    is_put = options.blanks != "missing" and (shows_blanks or options.blanks is not None)
    wrong = blank if is_put else None
    warnings = []
    columns: dict[str, Any] = {"value": value}
    if "key" in items:
        keyed = items["key"].is_not_null().to_numpy()[item]
        choice, right = marked(answers, item, items["key"])
        right &= ~missing
        if not is_put and options.blanks is None:
            put = keyed & were_put(sitting, item, keyed & ~blank, len(items))
            if put.any() and not keyed.all():
                # Ratings beside the questions have no 0, and a blank one is no failure.
                has_zero = np.bincount(item, (value == 0) & ~blank & ~missing) > 0
                put |= were_compulsory(sitting, ~keyed & has_zero[item], ~blank)
            wrong = blank & put
        is_gift = (items["key"] == ANY_ANSWER).fill_null(False).to_numpy()[item]
        # "NA" or "-" may be the very answer, and credit for all is for all who were asked.
        right &= ~(is_gift & blank) | (False if wrong is None else wrong)
        blank = blank & ~right
        unreadable &= ~keyed
        choice = choice.scatter(np.flatnonzero(right), items["key"].gather(item[right]))
        columns["value"] = np.where(keyed, right, value)
        columns["choice"] = choice.set(pl.Series(blank | ~keyed | is_gift), None)
        warnings += _check_key(items, item[keyed & ~blank & ~missing], item[right])
    if unreadable.any():
        cell = int(unreadable.argmax())
        raise _not_a_score(answers.text(cell), meanings.unclear[answers.codes[cell]], place(cell))
    observed = ~(missing | blank)
    if wrong is not None:
        wrong = wrong & blank
        columns |= {"blank": wrong, "trailing": wrong & _after_the_last(observed, sitting)}
        if options.blanks == "not-reached":
            columns["not_reached"] = columns["trailing"]
        observed |= wrong
    passed_over, notices = _count_gaps(answers, meanings, ~observed)
    if not observed.all():
        columns = {name: take(column, observed) for name, column in columns.items()}
    if columns["value"].dtype != np.int8:  # perhaps only for numbers in columns that were left out
        columns["value"] = narrow(columns["value"])
    return Scored(observed, columns, passed_over, warnings + notices)


def take(column: Any, kept: Mask) -> Any:
    return column.filter(kept) if isinstance(column, pl.Series) else column[kept]


def as_choices(texts: pl.Series) -> pl.Series:
    """A spreadsheet or a data frame turns the choice 3 into 3.0, and people type b for B."""
    texts = tidy_all(texts)
    texts = texts.str.normalize("NFKC").zip_with(texts.str.contains("^[！-～]+$"), texts)
    floats = texts.cast(pl.Float64, strict=False).cast(pl.String)
    texts = floats.zip_with(texts.str.contains(r"^\d(\.[0-9]+)?[eE]\+00?$"), texts)
    texts = texts.str.replace(r"^(-?\d+)(?:\.0+|,00?)$", "$1")
    return texts.str.to_uppercase().zip_with(texts.str.len_chars() == 1, texts)


def marked(answers: Coded, item: Ints, keys: pl.Series) -> tuple[pl.Series, Mask]:
    """Each answer in one spelling, whatever its letter case, and whether it is right."""
    pairs = [(n, answer) for n, key in enumerate(keys) if key for answer in right_answers(key)]
    keyed = np.array([n for n, _ in pairs], dtype=np.int64)
    accepted = pl.Series([answer for _, answer in pairs], dtype=pl.String)
    choices = as_choices(pl.concat([answers.texts, accepted]))
    alike = code_all(choices.str.to_lowercase()).codes
    given = alike[answers.codes]
    right = np.isin(
        item.astype(np.int64) * len(alike) + given,
        keyed * len(alike) + alike[len(answers.texts) :],
    )
    right |= (keys == ANY_ANSWER).fill_null(False).to_numpy()[item]
    return choices.gather(np.unique(alike, return_index=True)[1]).gather(given), right


def _check_key(items: pl.DataFrame, answered: Ints, right: Ints) -> list[Notice]:
    n_answers, n_right = (np.bincount(some, minlength=len(items)) for some in (answered, right))
    never = items.filter((n_answers > 0) & (n_right == 0))
    if len(never) and not len(right):
        name, key = never.row(0)
        raise ReadError(
            "key_matches_nothing",
            f"No answer in the file equals its `key`: for {brief(name)} that is {brief(key)}. "
            "Spell the key as the file spells the choices, or leave it out if the file is scored.",
        )
    notices = [never_chosen(never["id"].to_list())] if len(never) else []
    if ids := items.filter(pl.col("key").is_null())["id"].to_list():
        message = (
            f"`key` has no answer for {name_some(ids)}, so the values there were taken as scores."
        )
        notices.append(Notice(code="not_in_key", message=message, items=ids[:100]))
    return notices


def never_chosen(items: list[str]) -> Notice:
    message = f"Nobody gave the answer that `key` calls right for {name_some(items)}."
    return Notice(code="key_never_chosen", message=message, items=items[:100])


def _not_a_score(text: str, is_unclear: bool, place: str) -> ReadError:
    if is_unclear:
        return ReadError(
            "unclear_number",
            f"The value {brief(text)} at {place} may have a decimal mark or a thousands mark. "
            "Set `decimal` to the file's decimal mark: ',' or '.'.",
        )
    return ReadError(
        "not_a_number",
        f"The value {brief(text)} at {place} is not a score. Correct it, or list it under "
        "`missing` if it means 'not observed'. If the cells hold the chosen answers, give the "
        "right ones as `key`; if they hold ratings, list all the words under `ratings`. `ignore` "
        "leaves a column out.",
    )


def _after_the_last(answered: Mask, sitting: Ints) -> Mask:
    last = np.full(int(sitting.max(initial=0)) + 1, -1)
    np.maximum.at(last, sitting[answered], np.flatnonzero(answered))
    return np.arange(len(sitting)) > last[sitting]


def _count_gaps(
    answers: Coded, meanings: Meanings, gaps: Mask
) -> tuple[Counter[str], list[Notice]]:
    """The cells that are not observed, by kind; and what those say that are not simply empty."""
    kinds: Counter[str] = Counter()
    said = []
    codes, uses = np.unique(answers.codes[gaps], return_counts=True)
    for code, n in zip(codes.tolist(), uses.tolist(), strict=True):
        text = answers.texts[code]
        kinds[UNSCORED.get(text, "missing_code") if meanings.missing[code] else "blank"] += n
        said += [f"{brief(text)} ({n:,})"] if text else []
    message = f"Read as not observed: {', '.join(said[:8])}."
    return kinds, [Notice(code="not_observed", message=message)] if said else []
