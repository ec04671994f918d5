"""The likelihood times the priors, of one vector: the items' values, then the further ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import Prior, Quadratic, log_prior
from ogive_engine.items.specification import Specification
from ogive_engine.learning.likelihood import Evaluation, Likelihood
from ogive_engine.learning.shrinkage import Shrinkage

_N_SAMPLES = 32


class Point(NamedTuple):
    vector: Floats
    objective: float
    gradient: Floats
    found: Evaluation
    prior: Quadratic


@dataclass(frozen=True, eq=False)
class Posterior:
    likelihood: Likelihood
    specification: Specification
    priors: Sequence[Prior]
    shrinkage: Shrinkage
    free: Mask  # of the further values
    # The scale's origin (0) and unit (1), where the first group's values and the items both set it.
    set_twice: Sequence[int] = field(default=(), kw_only=True)

    @cached_property
    def _further_prior(self) -> tuple[Floats, Floats, Mask]:
        """Means, SDs, and which of these are in logits. The groups' are so wide that they only
        matter without information."""
        (mean, sd), given = self.likelihood.dynamics.prior, self.specification
        n_groups = (len(self.free) - len(mean)) // 2
        of_groups = np.repeat([given.center, given.spread], n_groups)
        mean, sd = np.append(mean, of_groups), np.append(sd, [3 * given.spread] * 2 * n_groups)
        return mean, sd, np.pad(self.likelihood.dynamics.moves_means, (0, 2 * n_groups))

    @cached_property
    def shares(self) -> Floats:
        """Each item's, of the answers."""
        answers: Floats = self.likelihood.log.totals.sum(axis=1)
        return answers / self.likelihood.log.n_answers

    @cached_property
    def unit_at(self) -> int:
        """Where the first group's SD stands, in a vector or in its further values."""
        return (self.likelihood.dynamics.size - len(self.free)) // 2

    def further_sd(self, vector: Floats) -> Floats:
        """Of their prior. That of an effect on ability is in logits: were it in SDs at the start,
        hundreds of effects would stretch that SD to seem smaller, against a few learners' word."""
        _, sd, in_logits = self._further_prior
        slope = self.shares @ np.abs(self.unpack(vector)[0].slopes)
        return np.where(in_logits, sd / (slope * vector[self.unit_at]), sd)

    @cached_property
    def logit_errors(self) -> Floats:
        return self.shrinkage.logit_errors * self.shrinkage.shrunk[:, None]

    @cached_property
    def _all_priors(self) -> list[Prior]:
        return [*self.priors, self.shrinkage.prior(self.specification.start)]

    def unpack(self, vector: Floats) -> tuple[Items, Floats]:
        start = self.specification.start
        size = start.values.size
        return start.at(vector[:size].reshape(start.values.shape)), vector[size:]

    def at(self, vector: Floats, informing: bool = False) -> Point:
        items, further = self.unpack(vector)
        found = self.likelihood.evaluate(items.values, further, self.logit_errors, informing)
        prior, (mean, _, in_logits) = log_prior(self._all_priors, items), self._further_prior
        sd = self.further_sd(vector)
        z = (further - mean) / sd * self.free
        objective = found.log_likelihood - found.cost + prior.value.sum() - z @ z / 2
        by_items, by_further = found.by_items + prior.gradient, found.by_further - z / sd
        by_stretch, signed = -z[in_logits] @ z[in_logits], self.shares * np.sign(items.slopes)
        by_items[:, SLOPE] += by_stretch * signed / (signed @ items.slopes)
        by_further[self.unit_at] += by_stretch / further[self.unit_at]
        gradient = np.append(by_items, by_further * self.free)
        return Point(vector, objective, gradient, found, prior)

    def sample_gradients(self, vector: Floats, unit: Ints, n_samples: int) -> list[Evaluation]:
        """Of the likelihood, with the learners' units dealt out to so many samples."""
        sample, (items, further) = unit % n_samples, self.unpack(vector)
        parts = np.split(np.argsort(sample, kind="stable"), np.bincount(sample).cumsum()[:-1])
        samples = [[part] for part in parts if len(part)]
        return self.likelihood.evaluate_apart(items.values, further, self.logit_errors, samples)

    def further_scores(self, vector: Floats) -> Floats:
        """A row for each sample of learners: roughly a square root of the likelihood's information,
        from how its gradient varies between them."""
        learners, mass = np.arange(self.likelihood.log.n_learners), self.likelihood.log.mass
        samples = self.sample_gradients(vector, learners, _N_SAMPLES)
        scores = np.array([own.by_further for own in samples])
        return (scores - scores.mean(axis=0)) * np.sqrt(mass.sum() / (mass @ mass))  # type: ignore[no-any-return]

    def further_information(self, vector: Floats) -> Floats:
        """Roughly, and only the diagonal."""
        return (self.further_scores(vector) ** 2).sum(axis=0) + self.further_sd(vector) ** -2  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class KnownPriors(Posterior):
    """For items whose priors and errors are given, and not learned."""

    given: Floats

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        specification: Specification,
        priors: Sequence[Prior],
        free: Mask,
        logit_errors: Floats,
    ) -> "KnownPriors":
        start = specification.start
        nothing, when = np.zeros(start.values.shape, np.bool_), np.zeros(len(start))
        unshrunk = Shrinkage.start(
            likelihood.log, start, specification.spread, nothing, nothing[:, 0], when
        )
        return cls(likelihood, specification, priors, unshrunk, free, logit_errors)

    @cached_property
    def logit_errors(self) -> Floats:
        return self.given
