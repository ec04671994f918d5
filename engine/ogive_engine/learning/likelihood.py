"""The sum of each answer's log chance given the learner's earlier ones, and its exact gradient.

It is a likelihood however the past chose the items. The *further* values are the dynamics, then the
groups' means and SDs at the start.

Growth and difficulty can nearly stand in for one another, so a fit works with each item's
intercepts at the growth and practice with which it is usually met: its *offset*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import in_parallel, split_evenly
from ogive_engine.items.layout import Layout
from ogive_engine.learning.answer import shapes
from ogive_engine.learning.dynamics import Dynamics, Need
from ogive_engine.learning.effects import information_of_effects, sum_effects
from ogive_engine.learning.filter import BY_COUNT, LOG_CODED, ROWS_PER_KIND, SKILL, Bank, Tables
from ogive_engine.learning.log import Log, Wiring
from ogive_engine.learning.sweeps import Learners, Sums, add_gradient


class Evaluation(NamedTuple):
    log_likelihood: float
    cost: float  # of the items' errors. The gradients are of the difference.
    by_items: Floats
    by_further: Floats
    information: Floats  # of each item, and
    takers: Floats  # their mean ability; both empty unless asked for


class Offsets(NamedTuple):
    """Each item's offset, as a linear map of the dynamics."""

    of_terms: Floats  # (items, the `columns`)
    columns: Ints
    of_skills: csr_array  # (items, all the dynamics)

    def times(self, dynamics: Floats) -> Floats:
        """Of one vector, or of several columns."""
        return self.of_terms @ dynamics[self.columns] + self.of_skills @ dynamics  # type: ignore[no-any-return]

    def transposed(self, by_offsets: Floats) -> Floats:
        gradient: Floats = self.of_skills.T @ by_offsets
        gradient[self.columns] += by_offsets @ self.of_terms
        return gradient


@dataclass(frozen=True, eq=False)
class Likelihood:
    log: Log
    layout: Layout
    features: frozenset[Need]
    group: Ints  # each learner's
    is_offset: Mask  # the items whose intercepts are free to stand at their offset
    whole: "Likelihood | None" = None  # of which this has the pieces

    def in_pieces(self, longest: int) -> "Likelihood":
        log, whose = self.log.pieces(longest)
        return replace(self, log=log, group=self.group[whose], whole=self)

    @cached_property
    def dynamics(self) -> Dynamics:
        return Dynamics.given(self.features, len(self.log.skill_names))

    @cached_property
    def learners(self) -> Learners:
        return Learners(self.log.run, self.log.start, self.group.astype(np.int32), self.log.mass)

    @cached_property
    def chunks(self) -> list[tuple[int, int]]:
        # A chunk has sums for all items, so it should have many more answers than that.
        cuts = split_evenly(self.log.start, 10_000 + 4 * self.log.n_items)
        return [(first, last) for first, last in cuts if last > first]

    @cached_property
    def _wiring(self) -> Wiring:
        return self.log.wiring(self.features)

    @cached_property
    def _shapes(self) -> Ints:
        return shapes(self.layout)

    def tables(self, further: Floats) -> Tables:
        mean, sd = further[self.dynamics.size :].reshape(2, -1)
        starts = np.column_stack([(mean - mean[0]) / sd[0], (sd / sd[0]) ** 2])
        return Tables(*self.dynamics.tables(further), starts, sd[:1].copy())

    def bank(self, values: Floats, shift: Floats, logit_errors: Floats) -> Bank:
        return Bank(values, self._shapes, shift, logit_errors, *self._wiring)

    @cached_property
    def offsets(self) -> Offsets:
        if self.whole:
            return self.whole.offsets
        dynamics, wiring, n_items = self.dynamics, self._wiring, self.log.n_items
        if not self.is_offset.any():
            nothing = np.empty((n_items, 0)), np.empty(0, np.int64)
            return Offsets(*nothing, csr_array((n_items, dynamics.size)))
        columns = np.flatnonzero(dynamics.effects.any(axis=(0, 1)))
        effects = np.ascontiguousarray(dynamics.effects[:, :, columns])
        tables = self.tables(np.append(dynamics.prior[0], [0.0, 1.0]))
        blank = np.zeros((n_items, self.layout.width)), np.zeros(n_items), np.zeros((n_items, 3))
        given = tables, self.bank(*blank), self.learners, effects
        parts = in_parallel(lambda chunk: sum_effects(*given, *chunk), self.chunks)
        size, of_terms, practice = map(sum, zip(*parts, strict=True))
        share = self.is_offset / np.maximum(size, 1e-300)
        of_skills = csr_array((n_items, dynamics.size))
        if "skills" in self.features:
            item, skill = (
                np.repeat(np.arange(n_items), np.diff(wiring.first)),
                wiring.owner[wiring.slots] - SKILL,
            )
            is_skill = skill >= 0
            item, skill, logs = item[is_skill], skill[is_skill], np.asarray(practice)[is_skill]
            common, own = (dynamics.places[name].start for name in ("practice", "own_practice"))
            places = np.tile(item, 2), np.append(np.full_like(skill, common), own + skill)
            of_skills = csr_array((np.tile(logs * share[item], 2), places), of_skills.shape)
        return Offsets(of_terms * share[:, None], columns, of_skills)

    def information_of_effects(self, values: Floats, further: Floats) -> tuple[Floats, Floats]:
        """Directions among the further values, as columns, and the information along them: of each
        effect that all skills share, and lastly of all the groups' means together."""
        dynamics, tables, size = self.dynamics, self.tables(further), self.dynamics.size
        columns = np.flatnonzero(dynamics.effects.any(axis=(0, 1)))
        effects = np.pad(dynamics.effects[:, :, columns], ((0, 0), (0, 0), (0, 1)))
        if "practice" in dynamics.places:
            columns = np.append(columns, dynamics.places["practice"].start)
            effects[SKILL * ROWS_PER_KIND + BY_COUNT, :, -1] = LOG_CODED
            effects = np.pad(effects, ((0, 0), (0, 0), (0, 1)))
        directions = np.zeros((len(further), len(columns) + 1))
        directions[columns, np.arange(len(columns))] = 1.0
        directions[size : size + len(tables.starts), -1] = tables.unit
        offsets = self.offsets.times(directions[:size])
        offsets[:, -1] = -1.0
        shift = further[size] - tables.unit * self.offsets.times(further[:size])
        bank = self.bank(values, shift, np.zeros((len(values), 3)))
        given = tables, bank, self.learners, np.ascontiguousarray(effects), offsets
        parts = in_parallel(lambda chunk: information_of_effects(*given, *chunk), self.chunks)
        return directions, np.sum(list(parts), axis=0)

    def evaluate(
        self, values: Floats, further: Floats, logit_errors: Floats, informing: bool = False
    ) -> Evaluation:
        parts = [np.arange(*chunk) for chunk in self.chunks]
        return self.evaluate_apart(values, further, logit_errors, [parts], informing)[0]

    def evaluate_apart(
        self,
        values: Floats,
        further: Floats,
        logit_errors: Floats,
        samples: Sequence[Sequence[Ints]],
        informing: bool = False,
    ) -> list[Evaluation]:
        """For each sample of learners, which comes in parts for the threads."""
        size, (n_items, width) = self.dynamics.size, values.shape
        tables, offset = self.tables(further), self.offsets.times(further[:size])
        mean, sd = further[size:].reshape(2, -1)
        bank = self.bank(values, mean[0] - sd[0] * offset, logit_errors)
        learners, n_informed = self.learners, n_items * informing

        def sweep(chosen: Ints) -> tuple[Floats, ...]:
            by_tables = Tables._make(map(np.zeros_like, tables))
            shapes = 2, (n_items, width + 1), (n_informed, width, width), (n_informed, 2)
            sums = Sums._make(map(np.zeros, shapes))
            add_gradient(tables, bank, learners, chosen, by_tables, sums)
            return *by_tables, *sums

        def chained(by_tables: Tables, sums: Sums) -> Evaluation:
            by_shift, (by_start, by_variance) = sums.by_items[:, -1].copy(), by_tables.starts.T
            by_dynamics = self.dynamics.chain(tables, by_tables)
            by_dynamics -= sd[0] * self.offsets.transposed(by_shift)
            by_mean, by_sd = by_start / sd[0], 2 * by_variance * sd / sd[0] ** 2
            by_sd[0] += by_tables.unit[0] - by_shift @ offset
            by_sd[0] -= np.vdot(by_tables.starts, tables.starts * [1, 2]) / sd[0]
            by_mean[0] += by_shift.sum() - by_mean.sum()
            takers = sums.takers[:, 1] / np.maximum(sums.takers[:, 0], 1e-300)
            gradients = sums.by_items[:, :-1], np.concatenate([by_dynamics, by_mean, by_sd])
            return Evaluation(sums.value[0], sums.value[1], *gradients, sums.information, takers)

        swept, found = in_parallel(sweep, [part for parts in samples for part in parts]), []
        for parts in samples:
            totals = next(swept)
            for _ in parts[1:]:
                for total, part in zip(totals, next(swept), strict=True):
                    total += part
            found.append(chained(Tables(*totals[:4]), Sums(*totals[4:])))
        return found
