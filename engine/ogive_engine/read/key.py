"""The right answers, as people write them down."""

import csv
import json
import re
from collections.abc import Sequence
from typing import Any

from ogive_engine.errors import InputError, quoted

EITHER = "|"  # between several right answers
ANY_ANSWER = "*"  # credit for all
_EXAMPLE = 'JSON such as {"q1": "B", "q2": ["A", "D"]}, or a line such as q1,B for each item'


def as_key(given: Any) -> Any:
    """From JSON, from CSV text, or from one letter for each answer of an answer string."""
    if isinstance(given, str):
        given = _parsed(given.lstrip("\ufeff").strip())
    if not isinstance(given, dict):
        return given
    return {
        item: EITHER.join(map(str, answer)) if isinstance(answer, list) else answer
        for item, answer in given.items()
    }


def key_from_rows(rows: Sequence[Sequence[str]]) -> dict[str, str]:
    """An item and its answers in each row, or a row of items above a row of answers."""
    if len(rows) == 2 and len(rows[0]) == len(rows[1]) > 2:
        rows = list(zip(*rows, strict=True))
    if _is_heading(rows):
        rows = rows[1:]
    key: dict[str, str] = {}
    for item, *answers in filter(any, rows):
        if not answers or item in key:
            raise InputError(
                "invalid_key",
                f"The key needs each item once, with its answer; see {quoted(item[:60])}. "
                f"Write {_EXAMPLE}.",
            )
        key[item] = EITHER.join(filter(None, answers))
    return {item: answer for item, answer in key.items() if answer}


def right_answers(key: str) -> list[str]:
    """The key as it stands and, if it lists alternatives, each of them."""
    parts = [part.strip() for part in key.split(EITHER)]
    return [key, *parts] if len(parts) > 1 and all(parts) else [key]


def _parsed(text: str) -> Any:
    if text.startswith(("{", "[")):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise InputError("invalid_key", f"The key is not valid {_EXAMPLE}.") from None
    if re.fullmatch(r"[A-J*]{4,}|[a-e*]{4,}|[\d*]{4,}", text):
        return {f"item{n}": answer for n, answer in enumerate(text, 1)}
    lines = text.splitlines()
    separator = next((mark for mark in "\t;" if mark in "".join(lines[:1])), ",")
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
    except csv.Error:
        raise InputError("invalid_key", f"The key cannot be read. Write {_EXAMPLE}.") from None
    return key_from_rows([row for row in rows if any(row)])


def _is_heading(rows: Sequence[Sequence[str]]) -> bool:
    """In any language, a heading has a word above short answers, and no number above items'."""
    if len(rows) < 2 or min(map(len, rows)) < 2:
        return False
    (item, answer, *_), body = rows[0], rows[1:]
    if re.fullmatch(r"(?i)((right|correct|answer) )?(key|answer)", answer):
        return True
    are_numbered = all(re.search(r"\d", row[0]) for row in body) and not re.search(r"\d", item)
    return are_numbered and len(answer) > max(2, *(len(row[1]) for row in body))
