"""What the text in a cell means: a number, a gap, or neither."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Mask

BLANKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", ".", "-", "'-", "–", "—"]
# Stand in for a platform's cells that are never scored, not even when blanks count as wrong.
UNFINISHED, UNGRADED, NOT_SHOWN = "attempt not finished", "not graded", "not shown"
UNSCORED = {UNFINISHED: "unfinished", UNGRADED: "ungraded", NOT_SHOWN: "not_shown"}
# With the words that spreadsheets in other languages write for TRUE and FALSE.
_RIGHT = "true correct right richtig wahr vrai verdadero vero verdadeiro waar"
_WRONG = "false incorrect wrong falsch faux falso onwaar"
YES_NO = {"yes": "1", "no": "0", "y": "1", "n": "0"}
WORDS = dict.fromkeys(_RIGHT.split(), "1") | dict.fromkeys(_WRONG.split(), "0") | YES_NO

_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_OUT_OF = r"^(\d+[.,]\d\d) / \d+$"  # 1.00 / 2, from Google Forms
# 1,234 may be a little over one or over a thousand.
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}([. ]\d{3})+),\d+(e[-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?$"


class Meanings(NamedTuple):
    """Of each distinct text."""

    number: Floats  # NaN for anything else
    blank: Mask  # empty, or one of the usual signs for that
    missing: Mask  # one of the user's codes
    unclear: Mask  # a number, once the decimal mark is known
    yes_no: Mask


def looks_like_score(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or (len(cell) > 1 and cell.lower() in WORDS)


def is_blank(cell: str) -> bool:
    return cell.lower() in BLANKS


def interpret(
    texts: pl.Series,
    codes: Sequence[str] = (),
    decimal: str | None = None,
    ratings: Sequence[str] = (),
) -> Meanings:
    """Reads tidied texts. `codes` mean "not observed"; the code 9 also covers 9.0.

    The words under `ratings` are 0, 1, 2, … in their order.
    """
    n = len(texts)
    lower = pl.concat([texts, pl.Series(codes, dtype=pl.String).str.strip_chars()])
    lower = lower.str.normalize("NFKC").str.to_lowercase()
    rated = {normalize("NFKC", word).strip().lower(): str(n) for n, word in enumerate(ratings)}
    # An apostrophe keeps a spreadsheet from taking -0.33 for a formula.
    digits = lower.replace(rated or WORDS).str.replace("^(?:−|'-)", "-").str.replace(_OUT_OF, "$1")
    number, unclear = _numbers(digits, decimal)
    lower, number, code_texts, code_numbers = lower[:n], number[:n], lower[n:], number[n:]
    missing = lower.is_in(code_texts.implode()).to_numpy() | np.isin(number, code_numbers)
    return Meanings(
        number=np.where(missing, np.nan, number),
        blank=lower.is_in(BLANKS).to_numpy() & ~missing & np.isnan(number),
        missing=missing,
        unclear=unclear[:n] & ~missing,
        yes_no=lower.is_in([] if rated else list(YES_NO)).to_numpy() & ~missing,
    )


def _numbers(texts: pl.Series, decimal: str | None) -> tuple[Floats, Mask]:
    unclear = np.zeros(len(texts), dtype=np.bool_)
    if decimal == "," or texts.str.contains_any([",", " "]).any():
        texts, unclear = _with_decimal_points(texts, decimal)
    number = texts.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(number) & ~unclear, number, np.nan), unclear


def _with_decimal_points(texts: pl.Series, decimal: str | None) -> tuple[pl.Series, Mask]:
    """Rewrites 1.234,5 and 1,234.5 as 1234.5. The table's other numbers settle 1,234."""
    either_way = texts.str.contains(_EITHER_WAY)
    comma = texts.str.contains(_DECIMAL_COMMA) & ~either_way
    unclear = either_way & False
    if decimal is None:
        point = (texts.str.contains(r"^[-+]?[\d,]*\.\d+$") & ~either_way).any()
        decimal = "," if comma.any() and not point else "."
        if comma.any() == point:
            unclear = either_way & (texts.str.contains(",") | point)
    if decimal == ",":
        comma |= either_way
    from_comma = texts.str.replace_all("[. ]", "").str.replace(",", ".")
    from_point = texts.str.replace_all("[, ]", "").zip_with(texts.str.contains(_GROUPED), texts)
    return from_comma.zip_with(comma, from_point), unclear.to_numpy()
