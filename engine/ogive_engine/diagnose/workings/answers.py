"""Each single answer, beside what the person's ability on that item leads one to expect."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.choice import integration_for
from ogive_engine.models.fitting import Fitted
from ogive_engine.solve.clusters import by_cluster, squared_mass

_N_NODES = 64


@dataclass(frozen=True, eq=False)
class Answers:
    fitted: Fitted
    person: Ints
    column: Ints  # the item, or with raters the pair of item and rater

    @classmethod
    def of(cls, fitted: Fitted) -> "Answers":
        return cls(fitted, *fitted.pairs.responses.cells())

    @property
    def responses(self) -> Responses:
        return self.fitted.pairs.responses

    @cached_property
    def item(self) -> Ints:
        return self.fitted.pairs.item[self.column]

    @cached_property
    def posterior(self) -> tuple[Floats, Floats]:
        """The mean and SD of the ability behind each answer. A testlet's has no SD."""
        parameters = self.fitted.estimate.parameters
        ability, dimension = parameters.ability, parameters.ability.item_dimension
        integration = integration_for(self.responses, parameters, shortcut=False)
        if dimension is None or ability.n_scales > 1:
            found = integration.abilities(parameters)
            at = self.person, 0 if dimension is None else dimension[self.item]
            return found.mean[at], found.sd[at]
        priors, residual = ability.priors(), integration.settled(parameters).moments.residual
        assert residual is not None
        mean = priors.mean + residual + (0 if priors.offset is None else priors.offset)
        return mean[self.person, dimension[self.item]], np.full(len(self.person), np.nan)

    def chances(self, ability: Floats) -> Floats:
        """Of each category, at this ability for each answer: (answers, categories)."""
        nodes = np.linspace(ability.min() - 1e-3, ability.max() + 1e-3, _N_NODES)
        p = self.fitted.estimate.parameters.answered.curves(nodes).p
        place = (ability - nodes[0]) / (nodes[1] - nodes[0])
        below = place.astype(np.int64)
        low, high = p[self.column, :, below], p[self.column, :, below + 1]
        return low + (high - low) * (place - below)[:, None]  # type: ignore[no-any-return]

    @cached_property
    def residual(self) -> Floats:
        """The score less that expected at the posterior mean."""
        chances = self.chances(self.posterior[0])
        return self.responses.scores - chances @ np.arange(chances.shape[1])

    @property
    def contrast(self) -> Floats:
        """The residual, less what another ability for its person could explain. The posterior
        mean is shrunk, and leaves an able cluster's residuals all above 0."""
        chances, slope = (
            self.chances(self.posterior[0]),
            self.fitted.estimate.items.slopes[self.item],
        )
        score = np.arange(chances.shape[1])
        rise = slope * (chances @ score**2 - (chances @ score) ** 2)
        step = np.bincount(self.person, slope * self.residual) / np.bincount(
            self.person, slope * rise
        )
        return self.residual - rise * step[self.person]

    def by_person(self, values: Floats, column: Ints) -> csr_array:
        """Sums a value for each answer into (persons, columns)."""
        shape = self.responses.n_persons, int(column.max()) + 1
        return csr_array((values, (self.person, column)), shape)

    def design_effects(self, values: Floats, column: Ints) -> Floats:
        """For each column, how many times the clusters raise the variance of the values' mean.

        Never below 1, since so noisy an estimate should not make a test more eager.
        """
        responses = self.responses
        mass = responses.mass[self.person]
        centred = values - (np.bincount(column, mass * values) / np.bincount(column, mass))[column]
        root = np.sqrt(squared_mass(responses))
        persons = np.flatnonzero(responses.mass)
        scores = self.by_person(centred * root[self.person], column)[persons]
        within = by_cluster(responses, persons, scores)
        return np.fmax((within**2).sum(axis=0) / (scores**2).sum(axis=0), 1)
