"""Keeps learners' states, so that a request costs the answers since the last one, not all.

Each process has its own, in memory. The log stays the truth: a state is used only after the
person's row has shown that it still holds, so no correction or erasure needs to find it.
"""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from ogive_engine.arrays import Ints
from ogive_engine.banks.live import LiveVersion
from ogive_engine.banks.log import Log
from ogive_engine.banks.selection import Chooser
from ogive_engine.compiled import without_collections
from ogive_engine.predict.state import LearnerState
from ogive_service.banks.source import Source, latest_per_bank
from ogive_store.banks import catalog, items, responses, versions
from ogive_store.banks.responses import ATTEMPT, Extent
from ogive_store.settings import MIB

_MOST_BYTES = 64 * MIB


class Followed(NamedTuple):
    state: LearnerState
    seen: Ints  # item numbers, sorted
    extent: Extent  # of the history that it stands for

    @property
    def n_bytes(self) -> int:
        return 1_000 + self.seen.nbytes + self.state.keys.nbytes + self.state.traces.nbytes


class _Recent:
    """The least recently used go first."""

    def __init__(self) -> None:
        self._kept: OrderedDict[object, Followed] = OrderedDict()
        self._n_bytes, self._lock = 0, threading.Lock()

    def get(self, key: object) -> Followed | None:
        with self._lock:
            if found := self._kept.get(key):
                self._kept.move_to_end(key)
            return found

    def put(self, key: object, learner: Followed | None) -> None:
        with self._lock:
            if earlier := self._kept.pop(key, None):
                self._n_bytes -= earlier.n_bytes
            if learner:
                self._kept[key], self._n_bytes = learner, self._n_bytes + learner.n_bytes
            while self._n_bytes > _MOST_BYTES:
                self._n_bytes -= self._kept.popitem(last=False)[1].n_bytes


_RECENT = _Recent()


class Follower:
    """For one request."""

    def __init__(self, source: Source) -> None:
        self.source, self.version = source, versions.published(source.bank)
        self.live = _live(source, self.version, source.bank.n_edits)
        self._key = source.id, self.version, source.bank.n_edits

    def chooser(self) -> Chooser:
        return _chooser(
            self.source, self.version, self.source.bank.n_edits, self.source.bank.n_items
        )

    def learners(self, persons: Sequence[str]) -> dict[str, Followed]:
        """After all their answers in the log. A person whom it lacks has just started."""
        with self.source.database.read() as connection:
            extents = responses.extents_of(connection, self.source.bank, persons)
            found: dict[str, Followed] = {}
            afresh = []
            for person in persons:
                known, extent = _RECENT.get((self._key, person)), extents.get(person)
                if extent is None:
                    _RECENT.put((self._key, person), None)
                    found[person] = self._newcomer()
                elif known and (known := self._caught_up(connection, person, known, extent)):
                    found[person] = known
                else:
                    afresh.append(person)
            for packed in responses.packed_in_parts(connection, self.source.bank, afresh):
                for person, learner in self._from_the_start(packed, extents).items():
                    found[person] = learner
                    _RECENT.put((self._key, person), learner)
        return found

    def states_before(self, times: Mapping[str, int]) -> dict[str, LearnerState]:
        """Of each person, without the answers that are dated at their time or later."""
        found: dict[str, LearnerState] = {}
        with self.source.database.read() as connection:
            for packed in responses.packed_in_parts(connection, self.source.bank, list(times)):
                for person, own in packed.items():
                    attempts = np.frombuffer(own, ATTEMPT)
                    is_later = responses.is_dated(attempts) & (attempts["time"] >= times[person])
                    packed[person] = attempts[~is_later].tobytes()
                found |= self._states(packed)
        return found

    def records(self, packed: dict[str, bytes]) -> pl.DataFrame:
        return self.live.records(self._log(packed))

    def _log(self, packed: dict[str, bytes]) -> Log:
        source = self.source
        if responses.unpack(list(packed.values()))[1]["item"].max(initial=0) >= source.bank.n_items:
            with source.database.read() as connection:  # items have arrived during this request
                bank = catalog.get(connection, source.bank.tenant, source.bank.name)
            source = Source(source.database, source.id, bank)
        return responses.as_log(packed, source.item_ids(), None, source.skills())

    def _newcomer(self) -> Followed:
        return Followed(self.live.predictor.start(), np.empty(0, np.int32), Extent(0, 0, -(2**63)))

    def _caught_up(
        self, connection: sa.Connection, person: str, known: Followed, extent: Extent
    ) -> Followed | None:
        """None unless the history has only gained answers, all later than those before."""
        if known.extent == extent:
            return known
        tail = responses.tail_of(connection, self.source.bank, person, known.extent, extent)
        new = np.frombuffer(tail, ATTEMPT)
        if not len(new) or new["time"].min() < known.extent.last_time:
            return None
        state = self.live.advance(known.state, self._log({person: tail}))
        seen = np.unique(new["item"])
        at = known.seen.searchsorted(seen)
        is_first = at == known.seen.searchsorted(seen, "right")
        learner = Followed(state, np.insert(known.seen, at[is_first], seen[is_first]), extent)
        _RECENT.put((self._key, person), learner)
        return learner

    def _from_the_start(
        self, packed: dict[str, bytes], extents: Mapping[str, Extent]
    ) -> dict[str, Followed]:
        # Whatever has arrived since the extents were read is left for the next request.
        packed = {p: own[: extents[p].n * ATTEMPT.itemsize] for p, own in packed.items()}
        states = self._states(packed)
        return {
            person: Followed(
                states[person], np.unique(np.frombuffer(own, ATTEMPT)["item"]), extents[person]
            )
            for person, own in packed.items()
        }

    def _states(self, packed: dict[str, bytes]) -> dict[str, LearnerState]:
        records, predictor = self.records(packed), self.live.predictor
        states = predictor.states(records) if len(records) else {}
        return dict.fromkeys(packed, predictor.start()) | states


# Both hold only items. The counts in their keys change whenever those do.
@latest_per_bank
@without_collections()
def _live(source: Source, version: int, n_edits: int) -> LiveVersion:
    with source.database.read() as connection:
        rules = items.rules(connection, source.bank)
    provisional = {i: rule.difficulty for i, rule in rules.items() if rule.difficulty is not None}
    return LiveVersion(source.parameters(version), provisional)


@latest_per_bank
@without_collections()
def _chooser(source: Source, version: int, n_edits: int, n_items: int) -> Chooser:
    live, ids = _live(source, version, n_edits), source.item_ids()
    with source.database.read() as connection:
        rules = items.rules(connection, source.bank)
    # An item that its owner has retired is never offered, though the version may still have it.
    is_active = np.array([name not in rules or rules[name].state != "retired" for name in ids])
    return Chooser(live.predictor, ids, live.estimates, source.skills(), is_active)
