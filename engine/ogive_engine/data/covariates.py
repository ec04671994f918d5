"""Covariates as people type them: in several spellings, and with codes or words in the gaps."""

import re

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats
from ogive_engine.errors import InputError, name_some, quoted

# What surveys write for "no answer": -9, 99, 998, 99.99, -77, 8888.
_CODE = re.compile(r"-?(9+[6-9]|6{2,}|7{2,}|8{2,})(\.9+)?|-[7-9]")
_NUMBER = r"^[-+−]?[\d.,]*\d([eE][-+]?\d+)?$"
_LEAST_NUMBERS = 3  # different ones; two may as well be labels
_MOST_LABELS = 10  # more numbers than this are no list of classes like 7a, 7b, 8 and 9


def in_one_spelling(texts: pl.Series) -> pl.Series:
    """Texts that differ only in case, or in the spaces around them, become the commonest."""
    texts = texts.str.strip_chars()
    counts = texts.drop_nulls().alias("text").value_counts()
    spellings = counts.sort("count", "text", descending=[True, False])["text"]
    usual = spellings.filter(spellings.str.to_lowercase().is_first_distinct())
    if len(usual) == len(spellings):
        return texts
    return texts.str.to_lowercase().replace(usual.str.to_lowercase(), usual)


def require_plain_gaps(column: pl.Series) -> None:
    """A code would flatten the slope, and a word would make each number a category."""
    values, name = column.drop_nulls(), column.name
    remedy = "means 'not observed', list it under `missing`, or leave those cells empty."
    if column.dtype == pl.String:
        if words := _words_among_numbers(values):
            raise InputError(
                "invalid_covariates",
                f"The covariate {quoted(name)} holds numbers, but also {name_some(words)}. If that "
                f"{remedy} If all its values are categories, put a letter before the numbers.",
            )
    elif (code := _far_code(np.unique(values.to_numpy()))) is not None:
        raise InputError(
            "invalid_covariates",
            f"The covariate {quoted(name)} has the value {code:.12g}, far from its others. If that "
            f"{remedy} If it is real, give the column in another unit.",
        )


def _words_among_numbers(texts: pl.Series) -> list[str]:
    is_number = texts.str.contains(_NUMBER)
    words, n_numbers = texts.filter(~is_number).unique().sort(), texts.filter(is_number).n_unique()
    if n_numbers > _MOST_LABELS:
        return words.to_list() if n_numbers > len(words) else []
    if n_numbers < _LEAST_NUMBERS or 2 * is_number.sum() < len(texts):
        return []
    return words.filter(~words.str.contains(r"\d")).to_list()


def _far_code(values: Floats) -> float | None:
    """Of the distinct values, a usual code that is as far from the others as those are wide."""
    if len(values) < 3:
        return None
    # 9 is a code only beside answers numbered from 0 or 1.
    is_numbered = np.isin(values[:2], (0, 1, 2)).all() and np.isin(values, range(10)).all()
    ends = np.unique(np.append(values[:4], values[-4:])).tolist()
    codes = [end for end in ends if _CODE.fullmatch(f"{end:.12g}") or (end == 9 and is_numbered)]
    if len(others := np.setdiff1d(values, codes)) < 2:
        return None
    low, high = others[0], others[-1]
    return next((code for code in codes if max(low - code, code - high) >= high - low), None)
