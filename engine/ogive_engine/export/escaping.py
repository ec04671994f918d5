"""Keeps text from running as a formula when a CSV file is opened in a spreadsheet."""

import polars as pl

# Text that already starts with apostrophes gains one too, so that the change can be undone.
_FORMULA = r"('*(?:\s*[=+\-@＝＋－＠]|[\t\r\n]))"


def escape(texts: pl.Series) -> pl.Series:
    return texts.str.replace(f"^{_FORMULA}", "'$1")


def unescape(texts: pl.Series) -> pl.Series:
    return texts.str.replace(f"^'{_FORMULA}", "$1")
