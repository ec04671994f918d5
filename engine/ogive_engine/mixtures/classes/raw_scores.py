"""The distribution of raw scores within a class of a Rasch mixture (Rost and von Davier).

    P(r) ∝ exp(δ₁ · (2r/k − 1) + δ₂ · 4r(k − r)/k²)      for r = 1 … k − 1

A form with many takers is a *stratum* with its own δ, or else booklets of unequal difficulty would
pass for classes. All other forms, such as those that gaps make, share the first stratum.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ogive_engine.arrays import Floats, Ints
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.data.responses import Responses

_LEAST_STRATUM = 100  # persons
_LONGEST_STEP = 5.0


def form_strata(responses: Responses) -> Ints:
    """Each form's stratum."""
    takers = np.bincount(responses.person_form, responses.heads, responses.n_forms)
    lengths = np.diff(responses.form_start)
    is_own = (takers >= max(_LEAST_STRATUM, 0.02 * takers.sum())) & (lengths > 3)
    if takers[~is_own & (lengths > 1)].sum() < _LEAST_STRATUM:
        is_own[np.lexsort((lengths, takers * is_own))[-1]] = False  # The few join the largest.
    return np.where(is_own, np.cumsum(is_own), 0)


def extreme_scores(responses: Responses, raw: Ints, strata: Ints) -> tuple[float, int]:
    """The log likelihood of who scores 0, full marks or neither, and its number of parameters."""
    kind = (raw > 0).astype(np.int64) + (raw == responses.lengths)
    key = 3 * strata[responses.person_form] + kind
    mass = np.bincount(key, responses.mass, 3 * (strata.max() + 1)).reshape(-1, 3)
    shares = mass / (mass.sum(axis=1, keepdims=True) + 1e-300)
    return float(xlogy(mass, shares).sum()), int(np.count_nonzero(mass[:, ::2]))


class ScoreFit(NamedTuple):
    """For each class and score group."""

    log_p: Floats  # (classes, groups)
    gradient: Floats  # (classes, groups, 2): of log_p, by its own stratum's δ
    information: Floats  # (classes, groups, 2, 2)


class RawScores:
    def __init__(self, groups: ScoreGroups, strata: Ints) -> None:
        self.n_strata, self.stratum = int(strata.max()) + 1, strata[groups.form]
        # A *range* is the scores 1 … k − 1 for one stratum and one length of form.
        pairs = np.stack([self.stratum, groups.lengths])
        (stratum, length), self._range = np.unique(pairs, axis=1, return_inverse=True)
        self._first = np.cumsum(length - 1) - (length - 1)
        self._owner = np.arange(len(length)).repeat(length - 1)
        share = (np.arange(len(self._owner)) - self._first[self._owner] + 1) / length[self._owner]
        self._features = np.column_stack([2 * share - 1, 4 * share * (1 - share)])
        self._entry, self._strata = (
            self._first[self._range] + groups.score - 1,
            stratum[self._owner],
        )
        self._in_stratum = (self.stratum == np.arange(self.n_strata)[:, None]).astype(float)

    def at(self, deltas: Floats) -> ScoreFit:
        """`deltas` is (classes, 2 · strata)."""
        own = deltas.reshape(len(deltas), -1, 2)[:, self._strata]
        logits = (own * self._features).sum(axis=2)
        log_p = logits - np.logaddexp.reduceat(logits, self._first, axis=1)[:, self._owner]
        p = np.exp(log_p)[..., None]
        means = np.add.reduceat(p * self._features, self._first, axis=1)
        away = self._features - means[:, self._owner]
        variances = np.add.reduceat((p * away)[..., None] * away[:, :, None], self._first, axis=1)
        return ScoreFit(log_p[:, self._entry], away[:, self._entry], variances[:, self._range])

    def information(self, variances: Floats, mass: Floats) -> Floats:
        """From (classes, groups, 2, 2) and (classes, groups), to (classes, strata, 2, 2)."""
        weights = mass[:, None] * self._in_stratum
        summed: Floats = weights @ variances.reshape(*mass.shape, 4)
        return summed.reshape(len(mass), -1, 2, 2)

    def newton_step(self, fit: ScoreFit, mass: Floats) -> Floats:
        gradient = (mass[:, None] * self._in_stratum) @ fit.gradient
        information = self.information(fit.information, mass) + 1e-9 * np.eye(2)
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        step /= np.maximum(np.abs(step).max(axis=2, keepdims=True) / _LONGEST_STEP, 1)
        return step.reshape(len(mass), -1)
