"""Follows a window's learners through their answers, under one scale or another."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints
from ogive_engine.banks.by_item import logit_errors
from ogive_engine.banks.new_items import with_new_items
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.window import Window
from ogive_engine.course.learners import standings
from ogive_engine.data.attempts import FIRST_CLOCK_TIME
from ogive_engine.items.layout import Layout
from ogive_engine.learning.dynamics import Need
from ogive_engine.learning.filter import STEP, Bank, Run, Tables
from ogive_engine.learning.likelihood import Likelihood
from ogive_engine.learning.log import Log, Wiring
from ogive_engine.predict.runs import follow_all
from ogive_engine.score.persons import persons_table

# A parameter of the dynamics that shows each feature to be in the model.
_SIGNS: dict[Need, str] = {
    "change": "growth",
    "skills": "skill_variance",
    "repeats": "memory_variance",
    "clock": "pause_growth",
    "sittings": "form_kept_by_pause",
}
_ANSWERS_PER_PART = 250_000  # each takes about 300 bytes while its part is worked on


@dataclass(frozen=True, eq=False)
class _WithCopies(Log):
    """Several of its items may stand for one, which a learner remembers as one."""

    original: Ints

    def wiring(self, features: frozenset[Need]) -> Wiring:
        wiring = super().wiring(features)
        if "repeats" in features:
            same = np.unique(self.original, return_inverse=True)[1]
            wiring.slots[wiring.first[1:] - 1] = 1 + len(self.skill_names) + same
        return wiring


def likelihood_of(
    window: Window, scale: Scale, column: Ints, original: Ints, layout: Layout
) -> tuple[Likelihood, Floats]:
    """With the scale's further values. Each answer is to a `column`, which has an `original`."""
    log, learning = window.log, scale.learning
    named = dict(learning.dynamics) if learning else {}
    features = frozenset(need for need, name in _SIGNS.items() if name in named)
    place = {skill.name: at for at, skill in enumerate(learning.skills if learning else ())}
    skills = [scale.skills[at] if "skills" in features else () for at in original.tolist()]
    flat = [place.setdefault(name, len(place)) for own in skills for name in own]
    for name in named.keys() & {"own_variance", "own_practice"}:  # a new skill is an average one
        named[name] = [*named[name], *[0.0] * (len(place) - len(named[name]))]

    start = np.flatnonzero(np.diff(log.person, prepend=-1, append=-1))
    has_clock = "clock" in features and log.time.max() >= 1e6 * FIRST_CLOCK_TIME
    seconds = log.time / 1e6 if has_clock else np.empty(0)
    run = Run(column.astype(np.int32), window.categories, seconds)
    persons, sizes = log.person[start[:-1]], np.array([len(own) for own in skills], np.int32)
    of_items = len(original), list(place), sizes, np.array(flat, np.int32), original
    followed = _WithCopies(run, start, persons, np.ones(len(persons)), *of_items)
    likelihood = Likelihood(
        followed, layout, features, np.zeros(len(persons), np.int32), np.zeros(len(sizes), np.bool_)
    )
    return likelihood, np.append(likelihood.dynamics.vector(named), scale.newcomers)


class Part(NamedTuple):
    """Some learners' answers, each with what was foreseen of it."""

    answers: slice  # of the window's log
    start: Ints
    steps: np.ndarray


@dataclass(frozen=True, eq=False)
class Follower:
    window: Window
    scale: Scale
    likelihood: Likelihood
    tables: Tables
    bank: Bank

    @classmethod
    def of(cls, window: Window, scale: Scale) -> "Follower":
        """The `scale` has the window's items and categories."""
        every, posterior = np.arange(len(window.items)), with_new_items(window, scale)
        likelihood, further = likelihood_of(
            window, scale, window.log.item, every, window.items.layout
        )
        shift, errors = (
            np.full(len(every), further[-2]),
            logit_errors(posterior, window.items.has_step),
        )
        bank = likelihood.bank(np.ascontiguousarray(posterior.values), shift, errors)
        return cls(window, scale, likelihood, likelihood.tables(further), bank)

    def parts(self) -> Iterator[Part]:
        run, start = self.likelihood.log.run, self.likelihood.log.start
        cuts = np.flatnonzero(np.diff(start[:-1] // _ANSWERS_PER_PART, prepend=-1, append=-1))
        for first, last in pairwise(cuts.tolist()):
            answers, own = slice(start[first], start[last]), start[first : last + 1] - start[first]
            steps, everyone = np.empty(own[-1], STEP), np.ones(last - first, np.bool_)
            some = Run._make(column[answers] for column in run)
            follow_all(self.tables, self.bank, some, own, everyone, steps)
            yield Part(answers, own, steps)

    def parts_in_hindsight(self) -> Iterator[Part]:
        """A constant ability is known from a learner's later answers too."""
        loadings = self.bank.values[:, 0] * self.tables.unit[0]
        for part in self.parts():
            if self.scale.learning is None:
                _from_all_other_answers(part, loadings[self.window.log.item[part.answers]])
            yield part

    def fresh_takers(self) -> Floats:
        """For each item, the mean ability at its fresh answers, as the other answers show it."""
        window, (mean, sd) = self.window, self.scale.newcomers
        standard = np.concatenate([part.steps["mean"] for part in self.parts_in_hindsight()])
        sums = np.bincount(window.log.item, standard * window.fresh, len(window.items))
        return mean + sd * sums / np.maximum(window.n_fresh, 1)  # type: ignore[no-any-return]

    def fresh_losses(self) -> Floats:
        """Each learner's −log chance of their fresh answers."""
        fresh = self.window.fresh
        return -np.concatenate(
            [
                np.add.reduceat(np.log(steps["chance"]) * fresh[answers], start[:-1])
                for answers, start, steps in self.parts()
            ]
        )

    def persons(self) -> pl.DataFrame:
        """Each one's present ability, under a scale on which it changes."""
        assert self.scale.learning is not None
        log, (mean, sd) = self.likelihood.log, self.scale.newcomers
        shares = np.array([skill.share for skill in self.scale.learning.skills])
        found = np.full((len(self.window.log.person_ids), 3), np.nan)
        found[log.person] = sd * standings(
            self.tables, self.bank, self.likelihood.learners, shares, 0, log.n_learners
        )
        responses = self.window.log.responses()
        return persons_table(responses, responses, mean + found[:, 0], found[:, 1]).with_columns(
            self.window.log.raw_scores(),
            n=np.bincount(self.window.log.person, minlength=len(found)),
            gain=pl.Series(found[:, 2], nan_to_null=True),
        )


def _from_all_other_answers(part: Part, loading: Floats) -> None:
    """Divides each answer's own factor out of the learner's last normal. In place.

    Normal factors multiply by adding their precisions, and their precision-weighted means.
    """
    steps = part.steps
    mean, variance = steps["mean"], steps["variance"]
    after = variance * np.maximum(1 - variance * loading**2 * steps["weight"], 0.01)
    precision = 1 / after - 1 / variance
    weighted_mean = (mean + variance * loading * steps["pull"]) / after - mean / variance
    in_all, weighted_in_all = (
        np.add.reduceat(own, part.start[:-1]).repeat(np.diff(part.start))
        for own in (precision, weighted_mean)
    )
    steps["variance"] = 1 / np.maximum(1 + in_all - precision, 0.5)
    steps["mean"] = (weighted_in_all - weighted_mean) * steps["variance"]
