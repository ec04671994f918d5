"""Simulated logs of people who learn."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ogive_engine import Responses

DAY = 86_400.0


class Course(NamedTuple):
    columns: dict
    difficulty: np.ndarray
    last: np.ndarray  # each learner's ability at their last answer
    gain: np.ndarray
    by_skill: np.ndarray  # (learners, skills), about that ability

    def responses(self, **traits):
        return Responses.from_records(**self.columns, **traits)


def course(
    n_persons=400,
    n_items=40,
    length=30,
    gain=1.5,
    order="random",
    skill_sd=0.0,
    top=1,
    seed=0,
):
    """Items of slope 1, with binomial scores up to `top`. Learners start at N(0, 1), and gain
    steadily, each at their own rate. `order` is random, repeats, curriculum or rigid."""
    rng = np.random.default_rng(seed)
    difficulty = rng.permutation(np.linspace(-1, 2, n_items))
    if order == "repeats":
        item = rng.integers(n_items, size=(n_persons, length))
    else:
        jitter = {"random": 1e6, "curriculum": n_items / 4, "rigid": 0}[order]
        item = (np.arange(n_items) + jitter * rng.normal(size=(n_persons, n_items))).argsort()
        item = item[:, :length]
        difficulty = difficulty if order == "random" else np.sort(difficulty)
    gains = gain * rng.lognormal(-0.08, 0.4, n_persons)
    ability = rng.normal(size=(n_persons, 1)) + gains[:, None] * np.linspace(0, 1, length)
    by_skill = skill_sd * rng.normal(size=(n_persons, 4))
    logit = ability + np.take_along_axis(by_skill, item % 4, axis=1) - difficulty[item]
    columns = {
        "person": np.repeat(np.arange(n_persons), length),
        "item": item.ravel(),
        "score": rng.binomial(top, expit(logit)).ravel(),
        "time": np.tile(np.arange(1.0, length + 1), n_persons),
    }
    if skill_sd:
        columns["skill"] = np.array(["a", "b", "c", "d"])[item.ravel() % 4]
    return Course(columns, difficulty, ability[:, -1], gains, by_skill)


def practice(lengths, n_items, gain=1.0):
    """Items at random. Learners gain in proportion to the logarithm of their answers."""
    rng = np.random.default_rng(0)
    person = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    place = (
        np.arange(len(person), dtype=np.int32)
        - (lengths.cumsum() - lengths).astype(np.int32)[person]
    )
    item = rng.integers(n_items, size=len(person), dtype=np.int32)
    start, difficulty = (rng.normal(size=n).astype(np.float32) for n in (len(lengths), n_items))
    logit = start[person] - difficulty[item] + gain / 5 * np.log1p(place, dtype=np.float32)
    score = (rng.random(len(person), np.float32) < expit(logit)).view(np.int8)
    return {"person": person, "item": item, "score": score, "time": 1.7e9 + 3_000.0 * place}


def on_the_clock(columns, per_visit=5):
    """A minute between answers, and two days between visits."""
    place = columns["time"] - 1
    return columns | {"time": 1.7e9 + 60 * place + 2 * DAY * (place // per_visit)}


def by_item(result, field):
    """In the order of the items' numbers."""
    items = sorted(result.items, key=lambda item: int(item.id))
    owner, _, name = field.rpartition(".")
    return np.array([getattr(item.se if owner else item, name) for item in items])
