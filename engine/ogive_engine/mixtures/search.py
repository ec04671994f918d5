"""Finds the best of several starts for each size of mixture, and chooses a size by BIC."""

from dataclasses import dataclass, field, replace
from math import ceil, log
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import entr

from ogive_engine.arrays import Floats, Ints
from ogive_engine.errors import InputError
from ogive_engine.mixtures.climb import Problem, Run
from ogive_engine.progress import Progress
from ogive_engine.schema.base import Notice
from ogive_engine.schema.mixtures import Candidate, SearchOptions

_SHORT_RUN = 15  # iterations
_LEAST_CONTINUED = 3
# Finalists then race for this many iterations times persons. Only real classes converge quickly.
_RACE_BUDGET, _LEAST_RACE = 600_000, 45
# A size whose BIC is by then this far behind is not run to the end.
_OUT_OF_REACH = 200.0
# A size that costs this much more BIC than a smaller one, and whose best run on the sample has not
# earned half of that on all the data, does not race.
_HEAVY_PENALTY = 2_000.0
_SHORTER_RUN = 9  # for such a size, since a class that is worth so much stands far out of the noise
# Close enough to the top to rank starts and sizes; only the winner is taken further.
_RANKING_TOLERANCE = 1e-8


class Remainder(NamedTuple):
    """The part of a model that is the same for any number of classes."""

    log_likelihood: float = 0.0
    n_parameters: int = 0


@dataclass(frozen=True)
class Outcome:
    run: Run
    candidates: list[Candidate]
    warnings: list[Notice]

    @property
    def parameters(self) -> Floats:
        """Heaviest first."""
        return self.run.parameters[np.argsort(-self.run.weights, kind="stable")]

    @property
    def chosen(self) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.chosen)

    def fields(self, memberships: Floats, weights: Floats) -> dict[str, Any]:
        """What every `MixtureFit` reports, given memberships (size, n) and the persons' weights."""
        size = len(memberships)
        doubt = np.average(entr(memberships).sum(axis=0), weights=weights)
        shared = {"converged", "log_likelihood", "n_parameters", "aic", "bic"}
        return self.chosen.model_dump(include=shared) | {
            "iterations": self.run.iterations,
            "candidates": self.candidates,
            "entropy": 1 - doubt / log(size) if size > 1 else None,
        }


def membership_columns(memberships: Floats, label: str) -> list[pl.Series]:
    """The likeliest class, from 1, and all the probabilities. NaN memberships become null."""
    likeliest = np.where(np.isnan(memberships[0]), np.nan, memberships.argmax(axis=0) + 1)
    return [
        pl.Series(label, likeliest, nan_to_null=True).cast(pl.Int32),
        *(
            pl.Series(f"probability_{number}", row, nan_to_null=True)
            for number, row in enumerate(memberships, 1)
        ),
    ]


def systematic_sample(weights: Floats, n: int) -> tuple[Ints, Floats]:
    """The rows at n equal steps through the summed weights, and how often each is met."""
    reached = weights.cumsum()
    marks = (np.arange(n) + np.sqrt(0.2)) * reached[-1] / n  # Irrational, to fall between rows.
    rows, counts = np.unique(reached.searchsorted(marks), return_counts=True)
    return rows, counts.astype(float)


@dataclass(frozen=True)
class Search:
    """`sample` is the problem on part of the data, on which starts are tried; or all of it."""

    problem: Problem
    sample: Problem
    options: SearchOptions
    noun: str  # "classes" or "components"
    seed: int
    progress: Progress
    remainder: Remainder
    _hopeless: list[int] = field(default_factory=list)  # sizes that failed their trial

    def choose(self, sizes: int | list[int]) -> Outcome:
        asked = sorted({sizes} if isinstance(sizes, int) else set(sizes))
        finals: dict[int, list[Run]] = {}
        for size in self._affordable(asked):
            finals[size] = self._finalists(size, self._leader(finals) if finals else None)
        least = self._leader(finals).bic
        for runs in finals.values():
            if not runs[0].converged and self._candidate(runs).bic < least + _OUT_OF_REACH:
                self._advance(runs[0], self.problem, self._rough, 0.8)
        size = self._leader(finals).size
        best = finals[size][0]
        self._advance(best, self.problem, self.options.tolerance, 0.9)
        candidates = [self._candidate(runs, chosen=k == size) for k, runs in finals.items()]
        return Outcome(best, candidates, self._warnings(best, candidates, asked))

    @property
    def _rough(self) -> float:
        return max(self.options.tolerance, _RANKING_TOLERANCE)

    def _leader(self, finals: dict[int, list[Run]]) -> Candidate:
        return min(map(self._candidate, finals.values()), key=lambda one: (one.emptied, one.bic))

    def _n_parameters(self, size: int) -> int:
        return self.problem.n_parameters(size) + self.remainder.n_parameters

    def _affordable(self, sizes: list[int]) -> list[int]:
        capacity = self.problem.capacity
        affordable = [size for size in sizes if self._n_parameters(size) < capacity]
        if not affordable:
            raise InputError(
                "not_identified",
                f"With `{self.noun}` {sizes[0]} the model has {self._n_parameters(sizes[0]):,} "
                f"parameters, but these data can identify at most {ceil(capacity) - 1:,}. Fit "
                f"fewer {self.noun}, or add data: a stable fit takes ten persons per parameter.",
            )
        return affordable

    def _finalists(self, size: int, leader: Candidate | None) -> list[Run]:
        """The continued runs, best first. Those that met on the sample are one object."""
        n_starts, sample = self._n_starts(size), self.sample if size > 1 else self.problem
        runs, is_heavy = [], self._penalty(size, leader) >= _HEAVY_PENALTY
        length = _SHORTER_RUN if is_heavy else _SHORT_RUN
        for number in range(n_starts):
            runs.append(Run(sample.start(size, np.random.default_rng([self.seed, number]))))
            self._advance(runs[-1], sample, self._rough, 0.4 * number / n_starts, length)
        runs = sorted(runs, key=self._merit)[: max(_LEAST_CONTINUED, ceil(n_starts / 3))]
        if leader and is_heavy and (failed := self._failed_trial(runs[0], leader)):
            self._hopeless.append(size)
            return [failed]
        runs = self._race(runs, sample, 0.4)
        if sample is self.problem:
            return runs
        met = [next(other for other in runs if _agree(run, other, sample)) for run in runs]
        return self._race(met, self.problem, 0.6)

    def _penalty(self, size: int, leader: Candidate | None) -> float:
        """What BIC charges for this size beyond the best one so far."""
        if leader is None or leader.emptied:
            return -np.inf
        return (self._n_parameters(size) - leader.n_parameters) * log(self.problem.n_persons)

    def _failed_trial(self, run: Run, leader: Candidate) -> Run | None:
        """A copy of the run after a short trial on all the data, if that has earned too little."""
        trial, penalty = replace(run, path=[*run.path]), self._penalty(len(run.parameters), leader)
        self._advance(trial, self.problem, self._rough, 0.4, run.iterations + _SHORTER_RUN)
        return trial if self._candidate([trial]).bic > leader.bic + penalty / 2 else None

    def _race(self, runs: list[Run], problem: Problem, done: float) -> list[Run]:
        # A log's few persons can hold many responses, which its number of parameters betrays.
        cost = max(problem.n_persons, 10 * problem.n_parameters(len(runs[0].parameters)))
        length = max(_LEAST_RACE, round(_RACE_BUDGET / cost))
        for number, run in enumerate({id(run): run for run in runs}.values()):
            share = done + 0.2 * number / len(runs)
            self._advance(run, problem, self._rough, share, run.iterations + length)
        return sorted(runs, key=self._merit)

    def _n_starts(self, size: int) -> int:
        if any(smaller < size for smaller in self._hopeless):
            # A further class seldom earns more than the one before it did.
            return min(self.options.starts, _LEAST_CONTINUED)
        return self.options.starts if size > 1 else 1

    def _advance(
        self, run: Run, problem: Problem, tolerance: float, done: float, most: int | None = None
    ) -> None:
        limit = self.options.max_iterations
        stage = f"fitting {self.noun}: {len(run.parameters)}"
        run.advance(
            problem, tolerance, min(most or limit, limit), lambda: self.progress(stage, done)
        )

    def _emptied(self, run: Run) -> bool:
        return bool(run.weights.min() * self.problem.n_persons < self.problem.least_members)

    def _merit(self, run: Run) -> tuple[bool, float]:
        # A class fitted to a handful of persons can reach any likelihood, so it cannot win.
        return self._emptied(run), -run.objective

    def _candidate(self, runs: list[Run], chosen: bool = False) -> Candidate:
        best, size = runs[0], len(runs[0].parameters)
        n_parameters = self._n_parameters(size)
        penalty = self.problem.log_prior(best.parameters)
        log_likelihood = best.objective - penalty + self.remainder.log_likelihood
        return Candidate(
            size=size,
            chosen=chosen,
            converged=best.converged,
            log_likelihood=log_likelihood,
            n_parameters=n_parameters,
            aic=2 * n_parameters - 2 * log_likelihood,
            bic=n_parameters * log(self.problem.n_persons) - 2 * log_likelihood,
            emptied=self._emptied(best),
            starts=self._n_starts(size),
            continued=len(runs),
            reached_best=sum(_agree(run, best, self.problem) for run in runs),
        )

    def _warnings(self, best: Run, candidates: list[Candidate], asked: list[int]) -> list[Notice]:
        chosen = next(candidate for candidate in candidates if candidate.chosen)
        tried = [candidate.size for candidate in candidates]
        lowest = min(candidates, key=lambda candidate: candidate.bic)
        few = f"holds fewer than {self.problem.least_members:g} persons"
        found = {
            "not_converged": not chosen.converged
            and f"EM was still climbing after {best.iterations:,} iterations. Raise "
            f"`max_iterations`, or fit fewer {self.noun}.",
            "best_not_repeated": chosen.continued > 1
            and chosen.reached_best == 1
            and "Only one start reached the best likelihood, so a better fit may exist. "
            "Raise `starts`.",
            "emptied": chosen.emptied
            and f"The lightest of the {self.noun} {few}, so its parameters mean little. "
            f"Fit fewer {self.noun}.",
            "size_passed_over": lowest is not chosen
            and lowest.emptied
            and f"BIC is lowest for {lowest.size} {self.noun}, but one of them {few}, so that fit "
            "was passed over. Look for outliers.",
            "sizes_skipped": tried != asked
            and f"More than {tried[-1]} {self.noun} would have more parameters than the data "
            "can identify, and were not tried.",
            "largest_size_chosen": len(tried) > 1
            and chosen.size == tried[-1]
            and f"BIC chose the most {self.noun} that were tried, {chosen.size}; more may fit "
            "better still.",
        }
        return [Notice(code=code, message=message) for code, message in found.items() if message]


def _agree(one: Run, other: Run, problem: Problem) -> bool:
    """Whether two runs differ by no more than stopping at the ranking tolerance can explain."""
    gap = abs(one.objective - other.objective)
    return gap < max(0.01, 500 * _RANKING_TOLERANCE * problem.n_persons)
