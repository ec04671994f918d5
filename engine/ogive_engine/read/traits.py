"""What the data say of each person beside the answers: group, weight, cluster, covariates."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask
from ogive_engine.errors import quoted
from ogive_engine.limits import MAX_ID_LENGTH
from ogive_engine.read.codebook import Coded, code_all
from ogive_engine.read.dataset import COVARIATE
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import brief
from ogive_engine.read.values import interpret
from ogive_engine.schema.base import Notice

_NEEDS = {
    "group": "a label",
    "cluster": "a label",
    "weight": "a number of at least 0",
    "count": "a whole number of at least 0",
    "covariate": f"at most {MAX_ID_LENGTH:,} characters",
}
TRAITS = tuple(trait for trait in _NEEDS if trait != "covariate")


def trait_of_persons(
    name: str,
    column: Coded,
    person: Coded,
    kept: Mask,
    place: Callable[[int], str],
    decimal: str | None = None,
    codes: Sequence[str] = (),
) -> pl.Series:
    """The column `name` of `Dataset.persons`, from a text and a person for each row."""
    kind = "covariate" if name.startswith(COVARIATE) else name
    used = np.bincount(column.codes[kept], minlength=len(column.texts)) > 0
    values, valid = _values(kind, column.texts, used, decimal, codes)
    if (faulty := kept & column.where(~valid)).any():
        row = int(faulty.argmax())
        raise ReadError(
            f"invalid_{kind}",
            f"The {kind} at {place(row)} is {brief(column.text(row))}. Each row needs "
            f"{_NEEDS[kind]} there.",
        )
    # One of a person's rows is enough to give a covariate.
    telling = kept & column.where(values.is_not_null())
    first = _first_rows(person.codes, telling, len(person.texts))
    alike = code_all(values.cast(pl.String)).codes[column.codes]
    if (differs := telling & (alike != alike.take(first, mode="clip")[person.codes])).any():
        row = int(differs.argmax())
        raise ReadError(
            f"invalid_{kind}",
            f"The {kind} at {place(row)} is not that at {place(first[person.codes[row]])}, which "
            f"is the same person's. Give each person one {kind}, or each of the two persons "
            "their own id.",
        )
    own = values.gather(column.codes.take(first, mode="clip"))
    return own.set(pl.Series(first == len(kept)), None).alias(name)


def with_coded_gaps(
    persons: pl.DataFrame, codes: Sequence[str], decimal: str | None = None
) -> tuple[pl.DataFrame, list[Notice]]:
    """The codes serve the scores too, so one among a covariate's own numbers is real: the 9 that
    marks a skipped item must not erase the nine-year-olds."""
    if not codes:
        return persons, []
    numbers = interpret(pl.Series(codes, dtype=pl.String), decimal=decimal).number
    numbers, notices = numbers[~np.isnan(numbers)], []
    for column in persons.select(pl.col(pl.Float64)):
        values = column.to_numpy()
        if not (column.name.startswith(COVARIATE) and (is_code := np.isin(values, numbers)).any()):
            continue
        others = values[~is_code & ~np.isnan(values)]
        is_real = (values > others.min(initial=np.inf)) & (values < others.max(initial=-np.inf))
        persons = persons.with_columns(column.set(pl.Series(is_code & ~is_real), None))
        fates = {
            "covariate_gaps": (~is_real, "counts as not observed, as `missing` says"),
            "covariate_code_kept": (
                is_real,
                "counts as real despite `missing`, since it lies among the other values. Empty "
                "those cells if it is not",
            ),
        }
        for code, (applies, fate) in fates.items():
            if len(found := values[is_code & applies]):
                listed = " or ".join(f"{value:.12g}" for value in np.unique(found))
                name = column.name.removeprefix(COVARIATE)
                message = (
                    f"The covariate {quoted(name)} is {listed} for {len(found):,} of the persons."
                )
                notices.append(Notice(code=code, message=f"{message} That {fate}."))
    return persons, notices


def as_labels(texts: pl.Series) -> pl.Series:
    """A data frame with a gap writes the label 7 as 7.0."""
    return texts.str.replace(r"^(\d+)\.0$", "$1")


def _values(
    kind: str, texts: pl.Series, used: Mask, decimal: str | None, codes: Sequence[str]
) -> tuple[pl.Series, Mask]:
    """What each text stands for, and whether it may stand there."""
    lengths = texts.str.len_chars().to_numpy()
    if kind in ("group", "cluster"):
        return as_labels(texts), (lengths > 0) & (lengths <= MAX_ID_LENGTH)
    meanings = interpret(texts, decimal=decimal)
    number = meanings.number
    if kind != "covariate":
        return pl.Series(number), (number >= 0) & ((number % 1 == 0) | (kind == "weight"))
    is_number = ~np.isnan(number) & texts.str.contains(r"\d").to_numpy()  # `yes` is text here
    is_gap = meanings.blank | interpret(texts, codes, decimal).missing
    if (is_number | is_gap | ~used).all():  # `with_coded_gaps` judges the codes that are numbers
        values = pl.Series(np.where(is_number, number, np.nan)).fill_nan(None)
    else:
        values = as_labels(texts).set(pl.Series(is_gap), None)
    return values, lengths <= MAX_ID_LENGTH


def _first_rows(person: Ints, chosen: Mask, n_persons: int) -> Ints:
    """One past the last row for a person who has none."""
    rows = np.flatnonzero(chosen)
    first = np.full(n_persons, len(chosen))
    np.minimum.at(first, person[rows], rows)
    return first
