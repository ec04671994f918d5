"""What a batch must meet to enter a bank's log. Whatever would stop a recalibration is refused."""

import numpy as np
import polars as pl
from pydantic_core import from_json, to_json

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.log import highest_score
from ogive_engine.errors import InputError
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.dataset import Dataset
from ogive_store.banks import items
from ogive_store.banks.catalog import Bank

# A client's clock may run fast, and its local time may be sent as if it were UTC.
_AHEAD = 86_400 * 10**6
# Until a bank has seen three different scores, their gaps say nothing. A higher one is then judged
# against a scale in steps of 1.
_HIGHEST_ALONE = 10


def check(dataset: Dataset, bank: Bank, now: int) -> None:
    if weighted := {"weight", "count"} & set(dataset.persons.columns):
        raise InputError(
            "weighted_data",
            f"A bank counts each person once. Upload the file without `{weighted.pop()}`.",
        )
    if "rater" in dataset.cells:
        raise InputError("rated_data", "A bank does not tell raters apart. Leave out `rater`.")
    items.check_ids(dataset.persons["id"])
    items.check_ids(dataset.items["id"])
    _check_scores(dataset, bank)
    if "time" in dataset.cells:
        is_future = (dataset.cells["time"].cast(pl.Int64) > now + _AHEAD).fill_null(False)
        if is_future.any():
            time = dataset.cells["time"].filter(is_future)[0]
            raise InputError(
                "future_time",
                f"The time {time:%Y-%m-%d %H:%M} at {_first(dataset, is_future.to_numpy())} is "
                "more than a day ahead. Correct it, or leave it out to date the answer on arrival.",
            )


def score_counts(bank: Bank, added: Ints) -> Ints:
    """How often each score has been appended, with these."""
    counts = np.bincount(added, minlength=MAX_SCORE + 1)
    if bank.score_counts:
        counts += from_json(bank.score_counts)
    return counts


def stored_counts(bank: Bank, added: Ints) -> str:
    return to_json(score_counts(bank, added).tolist()).decode()


def highest_allowed(bank: Bank) -> int:
    stated = highest_score(bank.options.model)
    return MAX_SCORE if stated is None else stated


def _check_scores(dataset: Dataset, bank: Bank) -> None:
    model, value = bank.options.model, dataset.cells["value"].to_numpy()
    highest = highest_allowed(bank)
    wrong = (value < 0) | (value > highest) | (value != np.round(value))
    fault = f"is not a whole score from 0 to {highest}, as this bank's {model.type!r} model needs."
    if not wrong.any() and highest_score(model) is None:
        from ogive_engine.data.coding import first_stray

        counts = score_counts(bank, value.astype(np.int8))
        if np.count_nonzero(counts) <= 2 and value.max() > _HIGHEST_ALONE:
            counts[:2] += 1
        wrong = value >= (first_stray(counts) or MAX_SCORE + 1)
        fault = "stands apart from the bank's other scores. If it is real, set `max_score`."
    if wrong.any():
        raise InputError(
            "invalid_score",
            f"The value {value[wrong.argmax()]:g} at {_first(dataset, wrong)} {fault} If it means "
            "'not observed', send null, or list it under `missing` when uploading.",
        )


def _first(dataset: Dataset, chosen: Mask) -> str:
    cell = dataset.cells.row(int(chosen.argmax()), named=True)
    return dataset.locate(cell["person"], cell["item"])
