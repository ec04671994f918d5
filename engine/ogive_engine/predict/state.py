"""All that a learner's answers so far mean for their next ones."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.learning.filter import HEAD_SIZE, TRACE_SIZE, N


def key_of(kind: str, name: str) -> int:
    """Names a trace by what it is of, so that a state also holds unknown items and skills."""
    digest = blake2b(f"{kind}:{name}".encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@dataclass(frozen=True, eq=False)
class LearnerState:
    """An immutable value, which holds only under the calibration that made it.

    It takes 72 bytes, and 56 for form and for each skill met. Where repeats were modelled, it takes
    56 more for each item met.
    """

    head: Floats
    keys: Ints  # ascending
    traces: Floats

    @property
    def n_answers(self) -> int:
        return int(self.head[N])

    def to_bytes(self) -> bytes:
        parts = self.head.astype("<f8"), self.keys.astype("<i8"), self.traces.astype("<f8")
        return b"".join(part.tobytes() for part in parts)

    @classmethod
    def from_bytes(cls, data: bytes) -> "LearnerState":
        numbers = np.frombuffer(data, "<f8")
        end = HEAD_SIZE + (len(numbers) - HEAD_SIZE) // (1 + TRACE_SIZE)
        traces = numbers[end:].reshape(end - HEAD_SIZE, TRACE_SIZE)
        return cls(numbers[:HEAD_SIZE], numbers[HEAD_SIZE:end].view("<i8"), traces)

    def traces_at(self, keys: Ints) -> Floats:
        """A new array, with zeros for what the learner has not met."""
        traces = np.zeros((len(keys), TRACE_SIZE))
        if len(self.keys):
            places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
            is_met = self.keys[places] == keys
            traces[is_met] = self.traces[places[is_met]]
        return traces

    def updated(self, head: Floats, keys: Ints, traces: Floats) -> "LearnerState":
        """With these traces, whose `keys` are distinct, in place of its own."""
        order = keys.argsort()
        keys, traces = keys[order], traces[order]
        places = self.keys.searchsorted(keys)
        is_new = self.keys.searchsorted(keys, "right") == places
        merged = np.insert(self.traces, places[is_new], 0.0, axis=0)
        merged[places + is_new.cumsum() - is_new] = traces
        return LearnerState(head, np.insert(self.keys, places[is_new], keys[is_new]), merged)
