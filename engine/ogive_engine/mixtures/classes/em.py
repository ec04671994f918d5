"""EM for latent classes: memberships become weights in each class's own estimator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data.responses import Responses
from ogive_engine.items.parameters import Items
from ogive_engine.mixtures.climb import LEAST_WEIGHT
from ogive_engine.mixtures.search import systematic_sample

# Starts scatter each class's parameters about the one-class fit by this much.
_SCATTER = 0.5
# Where classes differ much, one class's slopes describe that difference and not ability, and EM
# from there ends with classes of ability. So most starts first sort the persons under equal slopes.
_SHARE_LEVELLED, _LEVELLED_STEPS = 0.75, 6
_LEAST_MEMBERS = 10
_LEAST_RESPONSES_PER_PARAMETER = 2


class Evaluation(NamedTuple):
    """The classes at given parameters."""

    log_densities: Floats  # (classes, persons)
    log_prior: float
    # From each person's mass in each class, to the parameters after the M-step.
    improve: Callable[[Floats], Floats]


class Derivatives(NamedTuple):
    """Of one class's weighted log likelihood, by its items' parameters and then by its others."""

    information: Floats  # The whole matrix, or a block per item.
    # (items, 2, n): a factor of the covariance that all items share, which blocks would miss.
    shared: Floats
    # For a range of persons: a score per response (responses, width) and per person (n, others).
    scores: Callable[[int, int], tuple[Floats, Floats]]


class ClassModel(Protocol):
    """The model within a class. A *row* has `width` parameters per item, and then any others."""

    responses: Responses
    width: int
    informative: Mask  # (persons,): those whose answers can tell the classes apart
    center: Floats  # The row of the one-class fit.

    def on(self, responses: Responses) -> "ClassModel":
        """The same model for some of the persons."""

    def n_parameters(self, size: int) -> int:
        """Of so many classes, without their weights."""

    def levelled(self) -> Floats | None:
        """A row with equal slopes, unless `center` is one."""

    def evaluate(self, rows: Floats, hold_slopes: bool = False) -> Evaluation: ...

    def shrunk(self, size: int) -> Mask:
        """The items that have a prior, when there are so many classes."""

    def log_prior(self, rows: Floats) -> float: ...

    def confine(self, rows: Floats) -> Floats: ...

    def items(self, row: Floats) -> Items: ...

    def derivatives(self, rows: Floats, at: int, memberships: Floats, dense: bool) -> Derivatives:
        """Of class `at`, in which the persons have these memberships."""


@dataclass(frozen=True)
class ClassProblem:
    model: ClassModel
    least_members = _LEAST_MEMBERS

    @cached_property
    def n_persons(self) -> float:
        return float(self.model.responses.heads.sum())

    @cached_property
    def mass(self) -> Floats:
        return self.model.responses.mass * self.model.informative

    @property
    def capacity(self) -> float:
        """The response patterns, or the responses, must outnumber the parameters."""
        responses = self.model.responses
        n_responses = float(responses.answered.sum())
        return min(2.0 ** min(responses.n_items, 64), n_responses / _LEAST_RESPONSES_PER_PARAMETER)

    def n_parameters(self, size: int) -> int:
        return self.model.n_parameters(size) + size - 1

    def start(self, size: int, rng: np.random.Generator) -> Floats:
        if size == 1:
            return np.append(0.0, self.model.center)[None]
        n_items, width = self.model.responses.n_items, self.model.width
        noise = rng.normal(0, _SCATTER, (size, n_items + 1))
        levelled = self.model.levelled() if rng.random() < _SHARE_LEVELLED else None
        row = self.model.center if levelled is None else levelled
        parameters = np.tile(np.append(-np.log(size), row), (size, 1))
        # An item's intercept is the last of its parameters.
        parameters[:, width : 1 + n_items * width : width] += noise[:, self._ranks] + noise[:, -1:]
        if levelled is not None:
            for _ in range(_LEVELLED_STEPS):
                found = self.model.evaluate(parameters[:, 1:], hold_slopes=True)
                parameters = self._step(parameters, found)[1]
        return parameters

    def step(self, parameters: Floats) -> tuple[float, Floats]:
        return self._step(parameters, self.model.evaluate(parameters[:, 1:]))

    def _step(self, parameters: Floats, found: Evaluation) -> tuple[float, Floats]:
        log_likelihood, memberships = self._posterior(parameters, found)
        held = memberships * self.mass
        log_weights = np.log(held.sum(axis=1) / self.mass.sum() + LEAST_WEIGHT)
        return log_likelihood + found.log_prior, np.column_stack([log_weights, found.improve(held)])

    def log_prior(self, parameters: Floats) -> float:
        return self.model.log_prior(parameters[:, 1:])

    def confine(self, parameters: Floats) -> Floats:
        parameters[:, 1:] = self.model.confine(parameters[:, 1:])
        return parameters

    def memberships(self, parameters: Floats) -> Floats:
        """(classes, persons)"""
        return self._posterior(parameters, self.model.evaluate(parameters[:, 1:]))[1]

    def sample(self, n: int) -> "ClassProblem":
        """On about n persons, chosen by their answers and not by their place."""
        responses = self.model.responses
        marks = np.random.default_rng(0).integers(2**30, size=(responses.n_items, 2))[self._ranks]
        person, item = responses.cells()
        patterns = np.bincount(person, marks[item, responses.scores], responses.n_persons)
        order = np.argsort(patterns)
        drawn, counts = systematic_sample(responses.mass[order], n)
        count = np.zeros(responses.n_persons)
        count[order[drawn]] = counts
        return ClassProblem(self.model.on(_counted(responses, count)))

    def _posterior(self, parameters: Floats, found: Evaluation) -> tuple[float, Floats]:
        joint = found.log_densities + parameters[:, :1]
        top = joint.max(axis=0)
        # The floor keeps every class's sums positive, so that an emptied one still has an M-step.
        odds = np.exp(np.maximum(joint - top, -100))
        total = odds.sum(axis=0)
        return float(self.mass @ (top + np.log(total))), odds / total

    @cached_property
    def _ranks(self) -> Ints:
        """A place for each item that follows from the data, so that the columns' order is moot."""
        responses = self.model.responses
        raw = np.diff(np.append(0, responses.scores.cumsum())[responses.person_start])
        keys = [responses.tally(responses.mass * raw**power)[:, 1] for power in (2, 1, 0)]
        rounded = np.array([*keys, responses.answered], np.float32)  # Sums vary with row order.
        return np.argsort(np.lexsort(rounded))


def _counted(responses: Responses, count: Floats) -> Responses:
    """Only the persons with a count, who stand for that many."""
    kept = count > 0
    return replace(
        responses,
        person_ids=responses.person_ids.filter(kept),
        scores=responses.scores[kept.repeat(responses.lengths)],
        person_start=np.append(0, responses.lengths[kept].cumsum()),
        person_form=responses.person_form[kept],
        count=count[kept],
        weight=None,
        group=None,
        excluded_persons=None,
    )
