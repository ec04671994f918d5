"""A wide table with its items in rows: how it shows, and which of its columns are no persons."""

import re
from itertools import product
from statistics import mean

import numpy as np

from ogive_engine.errors import name_some
from ogive_engine.read.codebook import Coded
from ogive_engine.read.names import ITEM_LABEL, may_mean_maxima, names_an_id, plain
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import SAMPLE_ROWS, brief
from ogive_engine.read.wide.rows import FEWEST_OTHERS, computed
from ogive_engine.read.wide.sheet import Sheet

FEWEST_NAMES = 5
# By the lengths of their longest words. The word for a topic is mostly longer than a first name.
AS_LONG, LONGER = 0.9, 1.3
_WORD = re.compile(r"[^\W\d_]+")


def check_persons_in_rows(sheet: Sheet, person: Coded, places: list[int]) -> None:
    if sheet.options.layout or sheet.options.person:
        return
    corner = [sheet.table.names[position] for position in sheet.plan.parts("person")]
    labels, n_rows = person.texts.head(SAMPLE_ROWS).to_list(), len(person.texts)
    heads = [sheet.names[place] for place in places]
    if (
        any(map(ITEM_LABEL.fullmatch, corner))
        or (n_rows > 2 and all(map(ITEM_LABEL.fullmatch, labels)))
        # Each sign allows for more rows: a test is seldom longer than its class is large.
        or (corner and n_rows <= len(heads) * _signs(corner, labels, heads[:SAMPLE_ROWS]))
    ):
        raise ReadError(
            "unknown_layout",
            f"The rows {name_some(labels[:3])} seem to be items. If the columns are the persons, "
            "set `layout=items-in-rows`; if not, `layout=wide`.",
        )


def _signs(corner: list[str], labels: list[str], heads: list[str]) -> int:
    """How many there are, in any language, that `heads` name persons and `labels` items."""
    names = list(filter(_may_be_a_name, heads))
    if len(names) < max(0.8 * len(heads), FEWEST_NAMES) or any("@" in text for text in labels):
        return 0
    is_numbered = all(re.search(r"\d", label) for label in labels)
    ratio = 0 if is_numbered else _word_length(labels) / _word_length(names)
    in_rows, above = (all(map(_is_full_name, texts)) for texts in (labels, names))
    # "Name" may head the row of names as well as their column, so only the words can tell.
    if "name" in plain(corner[0]) or any(map(names_an_id, corner)):
        return 2 * (ratio >= LONGER or (above and not in_rows and not is_numbered))
    return is_numbered + above + (ratio >= AS_LONG and not in_rows) + (ratio >= LONGER)


def _may_be_a_name(text: str) -> bool:
    words = text.split()
    is_capitalised = all(word[0].isupper() for word in words)
    is_spelt = re.fullmatch(r"(?:[^\W\d_]|['’., -]){3,}", text)
    return bool(is_spelt) and is_capitalised and len(words) <= 4


def _is_full_name(text: str) -> bool:
    return " " in text and _may_be_a_name(text)


def _word_length(texts: list[str]) -> float:
    return mean(max(map(len, _WORD.findall(text)), default=0) for text in texts) or 1


def skip_figures(sheet: Sheet) -> None:
    """With the items in rows, their maxima or averages are outer columns, and totals a last row."""
    sample, plan = sheet.sample(), sheet.plan
    places = [n for n, column in enumerate(plan.items) if column not in plan.left_out]
    number = sample.number[:, places]
    if min(number.shape) <= FEWEST_OTHERS:
        return
    for end in -1, 0:
        while len(places) > FEWEST_OTHERS and plan.items[places[end]] not in plan.certain:
            given = ~np.isnan(number[:, end]) & ~np.isnan(number[:, 1:-1]).all(axis=1)
            own, rest = number[given, end], np.delete(number, end, axis=1)
            inner = number[given, 1:-1].T
            if 2 * given.sum() <= len(given):
                break
            # The next columns, and those at the other end, may be no persons either.
            runs = (rest[given, a : rest.shape[1] - b].T for a, b in product(range(3), repeat=2))
            full = (run for run in runs if not np.isnan(run).all(axis=0).any())
            if not (reason := next(filter(None, (computed(own, run) for run in full)), None)):
                is_alone = not (inner >= own).all(axis=1).any()
                name, is_top = sheet.names[places[end]], (own >= np.nanmax(inner, axis=0)).all()
                if is_top and (end == 0 or is_alone or may_mean_maxima(name)):
                    raise _doubtful_column(name)
                break
            plan.left_out[plan.items[places.pop(end)]], number = reason, rest
    if computed(np.nan_to_num(number[-1]), np.nan_to_num(number[:-1])) == "sums":
        sheet.rows.skip(int(sample.rows[-1]), "sums")


def _doubtful_column(name: str) -> ReadError:
    return ReadError(
        "unclear_columns",
        f"The column {brief(name)} has the top score on every item, so it may be no person. Name "
        "it under `ignore`, or under `include` if it is a person.",
        [name],
    )
