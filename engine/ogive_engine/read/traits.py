"""What the data say of each person beside the answers: group, weight, cluster, covariates."""

from collections.abc import Callable

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask
from ogive_engine.limits import MAX_ID_LENGTH
from ogive_engine.read.codebook import Coded, code_all
from ogive_engine.read.dataset import COVARIATE
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import brief
from ogive_engine.read.values import interpret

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
) -> pl.Series:
    """The column `name` of `Dataset.persons`, from a text and a person for each row."""
    kind = "covariate" if name.startswith(COVARIATE) else name
    used = np.bincount(column.codes[kept], minlength=len(column.texts)) > 0
    values, valid = _values(kind, column.texts, used, decimal)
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


def as_labels(texts: pl.Series) -> pl.Series:
    """A data frame with a gap writes the label 7 as 7.0."""
    return texts.str.replace(r"^(\d+)\.0$", "$1")


def _values(kind: str, texts: pl.Series, used: Mask, decimal: str | None) -> tuple[pl.Series, Mask]:
    """What each text stands for, and whether it may stand there."""
    lengths = texts.str.len_chars().to_numpy()
    if kind in ("group", "cluster"):
        return as_labels(texts), (lengths > 0) & (lengths <= MAX_ID_LENGTH)
    meanings = interpret(texts, decimal=decimal)
    number = meanings.number
    if kind != "covariate":
        return pl.Series(number), (number >= 0) & ((number % 1 == 0) | (kind == "weight"))
    is_number = ~np.isnan(number) & texts.str.contains(r"\d").to_numpy()  # `yes` is text here
    if (is_number | meanings.blank | ~used).all():
        return pl.Series(number).fill_nan(None), lengths <= MAX_ID_LENGTH
    return as_labels(texts).set(pl.Series(meanings.blank), None), lengths <= MAX_ID_LENGTH


def _first_rows(person: Ints, chosen: Mask, n_persons: int) -> Ints:
    """One past the last row for a person who has none."""
    rows = np.flatnonzero(chosen)
    first = np.full(n_persons, len(chosen))
    np.minimum.at(first, person[rows], rows)
    return first
