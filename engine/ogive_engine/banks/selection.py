"""Chooses a learner's next items."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.banks.criteria import NEW_UNDER, NextItem, SelectionCriteria
from ogive_engine.banks.live import Estimate
from ogive_engine.errors import InputError, name_some
from ogive_engine.predict.predictor import Predictor
from ogive_engine.predict.state import LearnerState, key_of

# Beyond those asked for, so many are forecast in full. A rough forecast picks them.
_SHORTLIST = 60
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class _Rough(NamedTuple):
    """Each item as if it were binary, in single precision for speed."""

    slope: Floats
    difficulty: Floats
    guessing: Floats
    logit_variance: Floats


class Chooser:
    """Over all the items of a bank, which it knows by their positions in `item_ids`."""

    def __init__(
        self,
        predictor: Predictor,
        item_ids: Sequence[str],
        estimates: Mapping[str, Estimate],
        skills: Mapping[str, Sequence[str]],
        is_active: Mask,
    ) -> None:
        self._predictor, self._ids, self._skills = predictor, item_ids, skills
        self._position = {name: at for at, name in enumerate(item_ids)}
        self._is_active, found = is_active, [estimates.get(name) for name in item_ids]
        self._has_estimate = np.array([item is not None for item in found], np.bool_)
        self._is_new = np.array([item is None or item.n < NEW_UNDER for item in found], np.bool_)
        self._rough = _Rough(*np.array([_roughly(item) for item in found], np.float32).T.copy())
        self._marks = [_range_of(item) for item in found]
        self._keys = np.array([key_of("item", name) for name in item_ids]).view(np.uint64)
        members: dict[str, list[int]] = {}
        for at, name in enumerate(item_ids):
            for skill in skills.get(name, ()):
                members.setdefault(skill, []).append(at)
        self._members = {skill: np.array(own) for skill, own in members.items()}
        modelled = predictor.mastery(predictor.start())["skill"]
        place = {skill: at for at, skill in enumerate(modelled, 1)}
        self._has_skills = bool(place)
        first = (next(iter(skills.get(name, ())), "") for name in item_ids)
        self._skill = np.array([place.get(skill, 0) for skill in first])

    def choose(
        self, person: str, state: LearnerState, seen: Ints, criteria: SelectionCriteria
    ) -> list[NextItem]:
        """The best first. The same learner, with the same answers, gets the same again."""
        learner = key_of("person", person) % 2**64
        is_open = self._open(learner, seen, criteria)
        random = np.random.default_rng([learner, state.n_answers]) if criteria.new_share else None
        trials: list[int] = []
        if random is not None:
            new = np.flatnonzero(is_open & self._is_new)
            n_trials = min(random.binomial(criteria.n, criteria.new_share), len(new))
            trials = random.choice(new, n_trials, replace=False).tolist()
            is_open[trials] = False
        n_rest = criteria.n - len(trials)
        rest = self._shortlist(state, is_open & self._has_estimate, n_rest, criteria)
        # Items without an estimate fill the places that nothing else can.
        if len(rest) < n_rest:
            rest += np.flatnonzero(is_open & ~self._has_estimate)[: n_rest - len(rest)].tolist()
        if not (listed := rest + trials):
            return []
        selection = self._predictor.select([self._ids[at] for at in listed], self._skills)
        ids, expected, information, _ = self._predictor.forecast(state, selection, criteria.time)
        low, high = np.array([self._marks[at] for at in listed]).T
        share = (expected - low) / (high - low)
        cost = -information if criteria.target is None else np.abs(share - criteria.target)
        order = np.lexsort((cost[: len(rest)], ~self._has_estimate[rest]))[:n_rest].tolist()
        # Anywhere in the list, so that a client who shows only its head still tries new items.
        for at in range(len(rest), len(listed)):
            assert random is not None
            order.insert(random.integers(len(order) + 1), at)
        return [
            NextItem(
                id=ids[at],
                expected=expected[at],
                information=information[at],
                new=self._is_new[listed[at]],
            )
            for at in order
        ]

    def _open(self, learner: int, seen: Ints, criteria: SelectionCriteria) -> Mask:
        is_open = self._is_active.copy()
        if criteria.skill is not None:
            if criteria.skill not in self._members:
                raise InputError(
                    "unknown_skill",
                    f"No item of the bank has the skill {name_some([criteria.skill])}. Check its "
                    "spelling, or give items that skill.",
                )
            is_open &= self._only(self._members[criteria.skill])
        if criteria.items is not None:
            is_open &= self._only(self._positions(criteria.items))
        is_open[self._positions(criteria.exclude)] = False
        if not criteria.include_seen:
            is_open[seen[seen < len(is_open)]] = False
        if criteria.max_exposure < 1:
            # Each item is open to a fixed random share of learners, so no count need be kept.
            mixed = (self._keys ^ np.uint64(learner)) * _MIXER
            mixed = (mixed ^ (mixed >> np.uint64(32))) * _MIXER
            is_open &= mixed < np.uint64(criteria.max_exposure * 2.0**64)
        return is_open

    def _positions(self, names: Sequence[str]) -> list[int]:
        return [self._position[name] for name in names if name in self._position]

    def _only(self, positions: Sequence[int] | Ints) -> Mask:
        chosen = np.zeros(len(self._ids), np.bool_)
        chosen[positions] = True
        return chosen

    def _shortlist(
        self, state: LearnerState, is_open: Mask, n: int, criteria: SelectionCriteria
    ) -> list[int]:
        size = (2 * n + _SHORTLIST) * (n > 0)
        if np.count_nonzero(is_open) <= size or not size:
            return np.flatnonzero(is_open)[:size].tolist()  # type: ignore[no-any-return]
        cost = np.where(is_open, self._rough_cost(state, criteria.target, criteria.time), np.inf)
        return np.sort(np.argpartition(cost, size)[:size]).tolist()  # type: ignore[no-any-return]

    def _rough_cost(
        self, state: LearnerState, target: float | None, time: datetime | None
    ) -> Floats:
        ability, se = np.array(self._predictor.ability(state), np.float32)
        if self._has_skills:
            mastery = self._predictor.mastery(state, time)
            ability = np.append(ability, mastery["ability"]).astype(np.float32)[self._skill]
            se = np.append(se, mastery["se"]).astype(np.float32)[self._skill]
        slope, difficulty, guessing, logit_variance = self._rough
        damped = slope / np.sqrt(1 + np.float32(np.pi / 8) * ((slope * se) ** 2 + logit_variance))
        known = (1 + np.tanh(damped * (ability - difficulty) / 2)) / 2
        chance = guessing + (1 - guessing) * known
        if target is not None:
            return np.abs(chance - target)  # type: ignore[no-any-return]
        return -((damped * known) ** 2) * (1 - chance) / (chance + 1e-9)  # type: ignore[no-any-return]


def _roughly(item: Estimate | None) -> tuple[float, float, float, float]:
    if item is None:
        return 0, 0, 0, 0
    return item.discrimination, item.difficulty, item.guessing, min(item.logit_variance, 1e3)


def _range_of(item: Estimate | None) -> tuple[int, int]:
    scores = (item and item.categories) or [0, 1]
    return scores[0], scores[-1]
