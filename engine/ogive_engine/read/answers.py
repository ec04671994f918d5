"""From the texts in the score cells to values: as they stand, or marked against a key."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask
from ogive_engine.errors import name_some
from ogive_engine.read.assemble import narrow
from ogive_engine.read.codebook import Coded, code_all
from ogive_engine.read.key import ANY_ANSWER, right_answers
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import brief, tidy_all
from ogive_engine.read.values import UNSCORED, Meanings, interpret
from ogive_engine.schema.base import Notice


class Scored(NamedTuple):
    observed: Mask
    columns: dict[str, Any]  # of `Attempts.cells`; for the observed cells only
    passed_over: Counter[str]
    warnings: list[Notice]


def meanings_of(answers: Coded, options: ReadOptions) -> Meanings:
    meanings = interpret(answers.texts, options.missing, options.decimal)
    # Yes and no are scores in a table of them, but not in a column for consent beside the items.
    if meanings.yes_no.any():
        uses = np.bincount(answers.codes, minlength=len(answers.texts))
        if uses[meanings.yes_no].sum() < uses[~np.isnan(meanings.number)].sum() / 2:
            meanings.number[meanings.yes_no] = np.nan
    return meanings


def score_answers(
    answers: Coded,
    meanings: Meanings,
    item: Ints,
    items: pl.DataFrame,
    sitting: Ints,
    options: ReadOptions,
    place: Callable[[int], str],
) -> Scored:
    """`items` has an `id` and perhaps a `key` for each value of `item`; `place` words a cell.

    The cells of one `sitting` come in the order in which their questions were put.
    """
    codes, is_gap = answers.codes, meanings.blank | meanings.missing
    unreadable = answers.where(np.isnan(meanings.number) & ~is_gap)
    value = narrow(np.nan_to_num(meanings.number))[codes]
    blank, missing = answers.where(meanings.blank), answers.where(meanings.missing)
    warnings = []
    columns: dict[str, Any] = {}
    if "key" in items:
        keyed = items["key"].is_not_null().to_numpy()[item]
        choice, right = _marked(answers, item, items["key"])
        right &= ~missing
        blank &= ~right  # "NA" or "-" may be the very answer
        unreadable &= ~keyed
        value = np.where(keyed, right, value)
        spelling = choice.scatter(np.flatnonzero(right), items["key"].gather(item[right]))
        columns["choice"] = spelling.set(pl.Series(blank | ~keyed), None)
        warnings += _check_key(items, item[keyed & ~blank & ~missing], item[right])
    if unreadable.any():
        cell = int(unreadable.argmax())
        raise _not_a_score(answers.text(cell), meanings.unclear[codes[cell]], place(cell))
    columns = {"value": value} | columns
    observed = ~(missing | blank)
    if options.blanks in ("wrong", "not-reached"):
        columns |= {"blank": blank, "trailing": blank & _after_the_last(observed, sitting)}
        if options.blanks == "not-reached":
            columns["not_reached"] = columns["trailing"]
        observed = ~missing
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


def _marked(answers: Coded, item: Ints, keys: pl.Series) -> tuple[pl.Series, Mask]:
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
    findings = {
        "key_never_chosen": (never, "Nobody gave the answer that `key` calls right for {}."),
        "not_in_key": (
            items.filter(pl.col("key").is_null()),
            "`key` has no answer for {}, so the values there were taken as scores.",
        ),
    }
    return [
        Notice(code=code, message=message.format(name_some(ids)), items=ids[:100])
        for code, (found, message) in findings.items()
        if (ids := found["id"].to_list())
    ]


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
        "right ones as `key`. `ignore` leaves a column out.",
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
