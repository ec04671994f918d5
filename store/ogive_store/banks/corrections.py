"""Changes the scores that one item has been given, as after a wrong key."""

from typing import Annotated

import numpy as np
import sqlalchemy as sa
from pydantic import Field
from pydantic_core import from_json, to_json

from ogive_engine.banks.log import ticks
from ogive_engine.errors import InputError
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.inline import Time
from ogive_engine.schema.base import Options, Record
from ogive_engine.schema.models import Score
from ogive_store.banks import admission, catalog, items, responses
from ogive_store.banks.catalog import Bank
from ogive_store.banks.tables import bank_items
from ogive_store.idempotency import Idempotency

_REMOVED = -1
_REMEMBERED = 20  # idempotency keys of one item


class Correction(Options):
    scores: dict[Annotated[str, Field(pattern="^([1-9]?[0-9]|100)$")], Score | None] = Field(
        min_length=1,
        description="From each wrong score to the right one. Null removes those responses.",
        examples=[{"0": 1, "1": 0}],
    )
    since: Time | None = Field(None, description="Left out: from the first response.")
    until: Time | None = Field(None, description="Responses from this time on stay as they are.")


class Corrected(Record):
    n_changed: int
    n_removed: int


def correct(
    connection: sa.Connection, bank: Bank, item: str, order: Correction, once: Idempotency | None
) -> Corrected:
    """Hold the bank. It is all one transaction, since half a reversal could not be completed."""
    row = items.row_of(connection, bank, item)
    earlier = from_json(row.correction or "{}")
    if once and once.key in earlier:
        fingerprint, answer = earlier[once.key]
        if fingerprint != once.fingerprint:
            raise InputError(
                "idempotency_key_reused",
                "This Idempotency-Key made another correction. Use a new key for each new request.",
            )
        return Corrected(**answer)
    done = _rescore(connection, bank, row.number, order)
    if done.n_changed or done.n_removed:
        items.note_corrections(connection, bank, [row.number])
    if once:
        kept = [*earlier.items(), (once.key, [once.fingerprint, done])][-_REMEMBERED:]
        this = bank_items.update().where(bank.owns(bank_items), bank_items.c.id == item)
        connection.execute(this.values(correction=to_json(dict(kept)).decode()))
    return done


def _rescore(connection: sa.Connection, bank: Bank, number: int, order: Correction) -> Corrected:
    right = np.arange(MAX_SCORE + 1, dtype=np.int8)
    for old, new in order.scores.items():
        if new is not None and new > (highest := admission.highest_allowed(bank)):
            raise InputError("invalid_score", f"This bank's scores run from 0 to {highest}.")
        right[int(old)] = _REMOVED if new is None else new
    n_changed = n_removed = n_emptied = 0
    for page in responses.pages_since(connection, bank, ticks(order.since)):
        changed = {}
        for person, packed in page.items():
            attempts = np.frombuffer(packed, responses.ATTEMPT)
            if not len(at := np.flatnonzero(attempts["item"] == number)):
                continue
            time, score = attempts["time"][at], attempts["score"][at]
            is_wrong = (right[score] != score) & (time >= ticks(order.since))
            if len(at := at[is_wrong & (order.until is None or time < ticks(order.until))]):
                attempts = attempts.copy()
                attempts["score"][at] = right[attempts["score"][at]]
                left = attempts[attempts["score"] != _REMOVED]
                changed[person], n_gone = left.tobytes(), len(attempts) - len(left)
                n_changed, n_removed = n_changed + len(at) - n_gone, n_removed + n_gone
                n_emptied += not len(left)
        responses.store(connection, bank, changed, is_rewritten=True)
    if n_changed or n_removed:
        catalog.change(
            connection,
            bank,
            n_batches=bank.n_batches + 1,
            n_persons=bank.n_persons - n_emptied,
            n_responses=bank.n_responses - n_removed,
        )
    return Corrected(n_changed=n_changed, n_removed=n_removed)
