"""The answers that a fit follows: learner by learner, each one's in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints, read_only
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.data import intake
from ogive_engine.data.attempts import Attempts
from ogive_engine.data.coding import Coding, code_scores
from ogive_engine.data.responses import Responses
from ogive_engine.learning.dynamics import Need
from ogive_engine.learning.filter import FORM, MEMORY, SKILL, TICK, Run
from ogive_engine.schema.models import ItemModel

# Fewer repeats, or pauses, than this say nothing of their effects.
_LEAST_CASES = 30
_RARE = 0.02  # repeats below this share of the answers count like any other answer
_LEAST_SAMPLE = 200  # learners
_SITTING = 6 * 3_600  # seconds


class Wiring(NamedTuple):
    """Which traces each item touches: the last five fields of a `Bank`."""

    first: Ints
    slots: Ints
    shares: Floats
    owner: Ints
    topic: Ints

    @classmethod
    def of(
        cls, n_skills: Ints, skill: Ints, owners: Ints, has_form: bool, has_memory: bool
    ) -> "Wiring":
        """From how many skills each item has, all those skills, and each skill's owner.

        Slot 0 is form; then come the skills, and then the items' memories.
        """
        n_items, n_others = len(n_skills), has_form + has_memory
        first = np.append(0, np.cumsum(n_skills + n_others)).astype(np.int32)
        slots, shares = np.zeros(first[-1], np.int32), np.ones(first[-1])
        item = np.repeat(np.arange(n_items), n_skills)
        places = np.arange(len(skill)) + n_others * item
        slots[places], shares[places] = 1 + skill, 1 / n_skills[item]
        if has_memory:
            slots[first[1:] - 1] = 1 + len(owners) + np.arange(n_items)
        owner = np.concatenate([[FORM], owners, np.full(n_items * has_memory, MEMORY)])
        topic = np.zeros(n_items, np.int32)
        topic[n_skills > 0] = slots[first[:-1][n_skills > 0]]
        return cls(first, slots, shares, owner.astype(np.int32), topic)


class Order(NamedTuple):
    """How the learners went through the items. Each is a count over all of them."""

    repeats: int
    early_repeats: int  # that came before the learner's last new item
    pauses: int
    spread_out: int  # learners whose first attempts took more than one sitting
    moves: int  # from one new item to the next,
    moves_back: int  # of which these were to an item that is usually met earlier


@dataclass(frozen=True, eq=False)
class Log:
    run: Run
    start: Ints  # learner i has the answers from start[i] to start[i + 1]
    person: Ints  # each learner's position among the submitted persons
    mass: Floats
    n_items: int
    skill_names: Sequence[str]
    n_skills: Ints  # of each item
    skill: Ints  # all those skills, item by item

    @classmethod
    def of(cls, submitted: Responses, coding: Coding) -> "Log":
        """The attempts at the fitted items, in categories."""
        attempts = attempts_of(submitted)
        row = np.full(submitted.n_items, -1, np.int32)
        row[coding.fitted] = np.arange(len(coding.fitted))
        # Learners stand in the order of their ids, so that no sum depends on the order of the rows.
        person = submitted.person_ids.arg_sort().to_numpy()
        person = person[coding.responses.lengths[person] > 0]
        learner = np.full(submitted.n_persons, -1, np.int32)
        learner[person] = np.arange(len(person))
        seconds = attempts.seconds()
        category = np.maximum(coding.scores.cumsum(axis=1) - 1, 0).astype(np.int8)
        given = (
            attempts.item.view(np.int32),
            attempts.value,
            np.empty(0) if seconds is None else seconds,
        )
        start, run = _by_learner(
            read_only(attempts.person.view(np.int32)),
            Run(*map(read_only, given)),
            learner,
            row,
            category,
        )
        if seconds is not None:
            chunks = split_evenly(start, 200_000)
            list(in_parallel(lambda chunk: _sort_by_time(start, run, *chunk), chunks))
        if attempts.times != "clock":
            run = run._replace(seconds=np.empty(0))
        skills = _numbered_skills(attempts.skills, coding.fitted)
        mass = coding.responses.mass[person]
        return cls(run, start, person, mass, len(coding.fitted), *skills)

    @property
    def n_learners(self) -> int:
        return len(self.person)

    @cached_property
    def n_answers(self) -> float:
        """By their mass."""
        return float(self.mass @ np.diff(self.start))

    @cached_property
    def totals(self) -> Floats:
        """The mass at each category of each item."""
        return _tally(self.start, self.run, self.mass, self.n_items)

    @cached_property
    def skill_shares(self) -> Floats:
        """Of the answers to items that have a skill."""
        each = np.repeat(self.totals.sum(axis=1) / np.maximum(self.n_skills, 1), self.n_skills)
        return np.bincount(self.skill, each, len(self.skill_names)) / each.sum()  # type: ignore[no-any-return]

    @cached_property
    def order(self) -> Order:
        return Order(*_survey_order(self.start, self.run, self.n_items))

    @cached_property
    def features(self) -> frozenset[Need]:
        """What there is to model. One skill for all items is no more than the level."""
        n_steps = len(self.run.item) - self.n_learners
        has: dict[Need, bool] = {
            "change": True,
            "skills": len(self.skill_names) > 1,
            "repeats": self.order.repeats >= max(_LEAST_CASES, _RARE * len(self.run.item)),
            "clock": self.order.pauses >= _LEAST_CASES,
            "sittings": _LEAST_CASES <= self.order.pauses <= n_steps / 2,
        }
        return frozenset(need for need, is_there in has.items() if is_there)

    def wiring(self, features: frozenset[Need]) -> Wiring:
        owners, counts = SKILL + np.arange(len(self.skill_names)), "skills" in features
        skill = self.skill if counts else self.skill[:0]
        has_form, has_memory = "change" in features, "repeats" in features
        return Wiring.of(self.n_skills * counts, skill, owners, has_form, has_memory)

    def sample(self, n_answers: int) -> "Log":
        """Every so many learners, who have at least about this many answers."""
        every = min(len(self.run.item) // n_answers, self.n_learners // _LEAST_SAMPLE)
        if every < 2:
            return self
        lengths, chosen = np.diff(self.start), np.arange(self.n_learners) % every == 0
        kept = np.repeat(chosen, lengths)
        run = Run._make(part[kept] if len(part) else part for part in self.run)
        start = np.append(0, lengths[chosen].cumsum())
        return replace(
            self, run=run, start=start, person=self.person[chosen], mass=self.mass[chosen]
        )

    def pieces(self, longest: int) -> tuple["Log", Ints]:
        """With each longer run cut up, as if among several learners; and whose each piece is."""
        n_pieces = -(-np.diff(self.start) // longest)
        whose = np.repeat(np.arange(self.n_learners), n_pieces)
        place = np.arange(len(whose)) - (n_pieces.cumsum() - n_pieces)[whose]
        start = np.append(self.start[whose] + longest * place, self.start[-1])
        return replace(self, start=start, person=self.person[whose], mass=self.mass[whose]), whose


def attempts_of(submitted: Responses) -> Attempts:
    """With checked scores, and −1 for those of excluded persons and items or logged twice."""
    attempts = submitted.attempts or Attempts(*submitted.cells(), submitted.scores)
    person, item, values = attempts.person, attempts.item, attempts.value
    for excluded, index in (submitted.excluded_persons, person), (submitted.excluded_items, item):
        if excluded is not None and excluded.any():
            values = np.where(excluded[index], np.int8(-1), values)
    if len(values) > len(submitted.scores) and attempts.logged_twice.any():
        values = np.where(attempts.logged_twice, np.int8(-1), values)
    scores, _ = intake.checked_scores(
        intake.as_numbers(values, "scores"), lambda at: _place(submitted, person[at], item[at])
    )
    return replace(attempts, value=scores)


def code_attempts(submitted: Responses, model: ItemModel, coding: Coding) -> Coding:
    """Widens the `coding` of the first attempts by the scores that only repeats have."""
    if submitted.attempts is None:
        return coding
    attempts = attempts_of(submitted)
    first, totals = _first_of_each_score(
        read_only(attempts.item.view(np.int32)), read_only(attempts.value), submitted.n_items
    )
    seen = np.zeros_like(totals, np.bool_)
    seen[:, : submitted.totals.shape[1]] = submitted.totals > 0
    if not ((totals > 0) & ~seen)[coding.fitted].any():
        return coding
    # A row for each score of each item, standing for all who got it, is all that coding looks at.
    is_fitted = np.isin(np.arange(submitted.n_items), coding.fitted)
    item, score = np.nonzero(totals * is_fitted[:, None])
    owner = attempts.person[first[item, score]]
    tallies = Responses.from_indices(
        np.arange(len(item)),
        item,
        score,
        person_ids=pl.int_range(len(item), eager=True),
        item_ids=submitted.item_ids,
        traits={"count": pl.Series(totals[item, score])},
        locate=lambda row, column: _place(submitted, owner[row], column),
    )
    return replace(coding, scores=code_scores(tallies, model).scores)


def _numbered_skills(skills: pl.Series | None, fitted: Ints) -> tuple[list[str], Ints, Ints]:
    if skills is None:
        return [], np.zeros(len(fitted), np.int32), np.empty(0, np.int32)
    lists = skills.gather(fitted)
    flat = lists.explode().drop_nulls()
    names = flat.unique().sort()
    numbers = lists.list.len(), flat.cast(pl.Enum(names)).to_physical()
    sizes, skill = (own.to_numpy().astype(np.int32) for own in numbers)
    return names.to_list(), sizes, skill


def _place(submitted: Responses, person: int, item: int) -> str:
    name = str(submitted.person_ids[int(person)])
    return f"an attempt of person {name!r} at item {submitted.item_ids[item]!r}"


@kernel
def _first_of_each_score(item: Ints, score: Ints, n_items: int) -> tuple[Ints, Ints]:
    first = np.zeros((n_items, max(score.max(), 1) + 1), np.int64)
    totals = np.zeros_like(first)
    for at in range(len(item) - 1, -1, -1):
        if score[at] >= 0:
            first[item[at], score[at]] = at
            totals[item[at], score[at]] += 1
    return first, totals


@kernel
def _tally(start: Ints, run: Run, mass: Floats, n_items: int) -> Floats:
    totals = np.zeros((n_items, max(run.score.max(), 1) + 1))
    for learner in range(len(mass)):
        for at in range(start[learner], start[learner + 1]):
            totals[run.item[at], run.score[at]] += mass[learner]
    return totals


@kernel
def _by_learner(
    person: Ints, given: Run, learner: Ints, row: Ints, category: Ints
) -> tuple[Ints, Run]:
    """A stable counting sort of the attempts that have a score, a learner and a row."""
    start = np.zeros(learner.max() + 2, np.int64)
    for at in range(len(person)):
        if min(given.score[at], learner[person[at]], row[given.item[at]]) >= 0:
            start[learner[person[at]] + 1] += 1
    start = start.cumsum()
    size, free, is_timed = start[-1], start.copy(), len(given.seconds) > 0
    run = Run(np.empty(size, np.int32), np.empty(size, np.int8), np.empty(size * is_timed))
    for at in range(len(person)):
        own, item = learner[person[at]], row[given.item[at]]
        if min(given.score[at], own, item) >= 0:
            place, free[own] = free[own], free[own] + 1
            run.item[place] = item
            run.score[place] = category[item, min(given.score[at], category.shape[1] - 1)]
            if is_timed:
                run.seconds[place] = given.seconds[at]
    return start, run


@kernel
def _sort_by_time(start: Ints, run: Run, first: int, last: int) -> None:
    for learner in range(first, last):
        low, high = start[learner], start[learner + 1]
        for at in range(low + 1, high):
            if run.seconds[at] < run.seconds[at - 1]:
                order = np.argsort(run.seconds[low:high], kind="mergesort") + low
                items, scores, seconds = run.item[order], run.score[order], run.seconds[order]
                for place in range(high - low):
                    run.item[low + place], run.score[low + place] = items[place], scores[place]
                    run.seconds[low + place] = seconds[place]
                break


@kernel
def _survey_order(start: Ints, run: Run, n_items: int) -> tuple[int, int, int, int, int, int]:
    repeats = early_repeats = pauses = spread_out = moves = moves_back = 0
    met_by, places, takers = np.full(n_items, -1), np.zeros(n_items), np.zeros(n_items)
    for learner in range(len(start) - 1):
        low, n_new, last_new = start[learner], 0, 0
        for at in range(low, start[learner + 1]):
            item = run.item[at]
            if met_by[item] != learner:
                met_by[item], places[item], takers[item] = (
                    learner,
                    places[item] + n_new,
                    takers[item] + 1,
                )
                n_new, last_new = n_new + 1, at
            if len(run.seconds) and at > low:
                pauses += run.seconds[at] - run.seconds[at - 1] >= TICK
        repeats += start[learner + 1] - low - n_new
        early_repeats += last_new + 1 - low - n_new
        if len(run.seconds):
            spread_out += run.seconds[last_new] - run.seconds[low] > _SITTING
    met_by[:], usual = -1, places / np.maximum(takers, 1)
    for learner in range(len(start) - 1):
        before = -1
        for at in range(start[learner], start[learner + 1]):
            item = run.item[at]
            if met_by[item] != learner:
                if before >= 0:
                    moves, moves_back = moves + 1, moves_back + (usual[item] <= usual[before])
                met_by[item], before = learner, item
    return repeats, early_repeats, pauses, spread_out, moves, moves_back
