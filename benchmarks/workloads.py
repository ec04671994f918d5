"""Simulated responses with known truth, for the benchmarks and the tests.

Written from the models' definitions in plain numpy, and using nothing of the engine's mathematics.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from ogive_engine import Responses

SHAPES = {
    "quiz": (1_000, 20, "complete"),
    "exam": (20_000, 60, "complete"),
    "national": (200_000, 100, "complete"),
    "booklets": (30_000, 260, "booklets"),
    "practice": (20_000, 1_000, "log"),
    "gaps": (20_000, 60, "gaps"),
    "wide": (400, 14_000, "complete"),
    "platform": (1_000_000, 20_000, "log"),
}
ORDERED = ("pcm", "rsm", "gpcm", "grm")


@dataclass(frozen=True)
class Truth:
    """Item parameters as `docs/models.md` defines them."""

    model: str
    discrimination: np.ndarray
    thresholds: np.ndarray  # (items, steps); +inf for a step that an item lacks
    guessing: np.ndarray
    upper: np.ndarray
    link: str = "logit"

    @classmethod
    def random(cls, model, n_items, rng, categories=4, link="logit"):
        slopes = rng.lognormal(0.1, 0.3, n_items)
        if model in ("rasch", "pcm", "rsm", "1pl"):
            slopes[:] = 1.3 if model == "1pl" else 1.0
        thresholds = rng.normal(size=(n_items, 1))
        if model in ORDERED:
            noise = rng.normal(0, 0.25, (1 if model == "rsm" else n_items, categories - 1))
            thresholds = thresholds + np.sort(np.linspace(-1, 1, categories - 1) + noise)
        guessing = rng.uniform(0.1, 0.3, n_items) * (model in ("3pl", "4pl"))
        upper = 1 - rng.uniform(0.02, 0.1, n_items) * (model == "4pl")
        return cls(model, slopes, thresholds, guessing, upper, link)

    @property
    def difficulty(self):
        return self.thresholds.mean(axis=1, where=np.isfinite(self.thresholds))

    def probabilities(self, item, ability):
        """Of each category, for pairs of an item and an ability: (pairs, categories)."""
        logits = self.discrimination[item, None] * (ability[:, None] - self.thresholds[item])
        if self.model in ("pcm", "rsm", "gpcm"):
            exponents = np.column_stack([np.zeros(len(item)), logits.cumsum(axis=1)])
            odds = np.exp(exponents - exponents.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)
        low, high = self.guessing[item, None], self.upper[item, None]
        at_least = low + (high - low) * (expit if self.link == "logit" else ndtr)(logits)
        return -np.diff(at_least, prepend=1.0, append=0.0)

    def answer(self, item, ability, rng):
        scores = np.empty(len(item), np.int8)
        for first in range(0, len(item), 1_000_000):
            part = slice(first, first + 1_000_000)
            below = self.probabilities(item[part], ability[part]).cumsum(axis=1)[:, :-1]
            scores[part] = (rng.random((len(below), 1)) > below).sum(axis=1)
        return scores

    def matrix(self, ability, rng):
        """Everybody's answers to every item."""
        n_items = len(self.discrimination)
        item = np.tile(np.arange(n_items), len(ability))
        return self.answer(item, ability.repeat(n_items), rng).reshape(-1, n_items)


@dataclass(frozen=True)
class Sample:
    truth: Truth
    ability: np.ndarray
    person: np.ndarray
    item: np.ndarray
    score: np.ndarray

    @property
    def shape(self):
        return len(self.ability), len(self.truth.discrimination)

    def matrix(self):
        """With −1 where nothing was observed."""
        table = np.full(self.shape, -1, np.int8)
        table[self.person, self.item] = self.score
        return table

    def responses(self):
        """As a user would build them. Items of a log are named by their index."""
        if len(self.score) == self.shape[0] * self.shape[1]:
            return Responses.from_matrix(self.score.reshape(self.shape))
        return Responses.from_records(self.person, self.item, self.score)


def simulate(shape, model, seed=1, **item_options):
    """`shape` is a name in SHAPES, or (persons, items, design)."""
    n_persons, n_items, design = SHAPES.get(shape, shape)
    rng = np.random.default_rng(seed)
    truth, ability = Truth.random(model, n_items, rng, **item_options), rng.normal(size=n_persons)
    layout = {
        "complete": _everything,
        "gaps": _a_tenth_missing,
        "booklets": _rotated_booklets,
        "log": _practice_log,
    }[design]
    person, item = (index.astype(np.int32) for index in layout(n_persons, n_items, rng))
    return Sample(truth, ability, person, item, truth.answer(item, ability[person], rng))


def _everything(n_persons, n_items, rng):
    return np.indices((n_persons, n_items), np.int32).reshape(2, -1)


def _a_tenth_missing(n_persons, n_items, rng):
    return (rng.random((n_persons, n_items)) > 0.1).nonzero()


def _rotated_booklets(n_persons, n_items, rng):
    """13 booklets of 3 blocks out of 13, in which every two blocks meet once."""
    block = np.arange(n_items) * 13 // n_items
    holds = np.isin((block - np.arange(13)[:, None]) % 13, [0, 1, 4])
    return holds[rng.integers(13, size=n_persons)].nonzero()


def _practice_log(n_persons, n_items, rng):
    """Histories of about 54 answers, long-tailed, on items of very unequal popularity."""
    lengths = rng.lognormal(3.5, 1.0, n_persons).clip(3, n_items // 2).astype(np.int64)
    popularity = rng.lognormal(0, 0.7, n_items).cumsum()
    cell = np.searchsorted(popularity, rng.uniform(0, popularity[-1], lengths.sum()))
    cell += np.arange(n_persons).repeat(lengths) * n_items
    cell.sort()
    return np.divmod(cell[np.append(True, cell[1:] != cell[:-1])], n_items)
