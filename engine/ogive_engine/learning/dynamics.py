"""The parameters of how ability changes, their weak priors, and the filter's tables from them.

Stored results hold these parameters by name, so a term's knots and link must stay as they are.
All are in SDs of the learners' levels at the start, but the priors of what `moves_means` in logits.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ogive_engine.arrays import Floats, Mask
from ogive_engine.learning import filter as rows
from ogive_engine.learning.filter import CODED, FORM, MEMORY, N_CODES, N_ROWS, NEVER, SKILL, TICK

# What the data must have for a term to be in the model.
Need = Literal["change", "skills", "repeats", "clock", "sittings"]
_HOUR, _DAY = 3_600 / TICK, 86_400 / TICK
# A shorter pause is no pause. It may be the time taken to answer, which a prediction cannot know.
_IS_PAUSE = CODED >= 2
STAGES = 4 ** np.arange(8)  # growth is linear between these numbers of answers
# Of the gain in each stage. Steady growth puts most of it in the last, of which a log sees a part.
_GROWTH_SD = 0.7, 0.7, 1.5, 2.0, 2.0, 2.0, 2.0


class Term(NamedTuple):
    """One row of the curves: floor + span·link(basis @ parameters)."""

    needs: set[Need]
    row: int
    basis: Floats  # (codes, parameters)
    mean: ArrayLike  # of the prior
    sd: ArrayLike
    link: Literal["identity", "exp", "expit"] = "identity"
    floor: ArrayLike = 0.0
    span: ArrayLike = 1.0


def _through(*knots: float) -> Floats:
    """Linear in the logarithm between the knots, and level beyond them."""
    heights = np.eye(len(knots))
    return np.column_stack([np.interp(np.log(CODED), np.log(knots), own) for own in heights])


def _terms() -> dict[str, Term]:
    stage = (CODED[:, None] >= STAGES[:-1]) & (CODED[:, None] < STAGES[1:])
    answers = np.array([1, 16, 256, 4_096])
    by_answers, by_lag = _through(*answers), _through(1, 3, 10, 100, 1_000)
    pauses = _through(1.75, 2 * _HOUR, _DAY, 7 * _DAY, 60 * _DAY, 365 * _DAY)[:, 1:]
    of_pause = _through(2, _DAY, 60 * _DAY)
    terms = {
        "growth": Term({"change"}, rows.GROWTH, stage / np.diff(STAGES), 0, _GROWTH_SD),
        "own_rate": Term(
            {"change"}, rows.OWN_RATE, by_answers, np.log(0.2 / (answers + 40)), 1.5, "exp"
        ),
        "wander": Term(
            {"change"}, rows.WANDER, by_answers, np.log(0.02 / (answers + 40)), 2.0, "exp"
        ),
        "pause_growth": Term({"clock"}, rows.PAUSE_GROWTH, pauses, 0, [0.02, 0.05, 0.1, 0.3, 0.5]),
        "pause_wander": Term(
            {"clock"}, rows.PAUSE_WANDER, of_pause, [-8, -6, -4], 2.0, "exp", span=_IS_PAUSE
        ),
    }
    kinds: list[tuple[str, int, Need]] = [
        ("form", FORM, "change"),
        ("memory", MEMORY, "repeats"),
        ("skill", SKILL, "skills"),
    ]
    for name, kind, need in kinds:
        at = kind * rows.ROWS_PER_KIND
        terms[f"{name}_by_pause"] = Term({need, "clock"}, at + rows.BY_PAUSE, pauses, 0, 0.3)
        terms[f"{name}_kept_by_pause"] = Term(
            {need, "sittings" if kind == FORM else "clock"},
            at + rows.KEPT_BY_PAUSE,
            of_pause,
            1,
            1.5,
            "expit",
            ~_IS_PAUSE,
            _IS_PAUSE,
        )
        if kind == FORM:
            # Form that lasts no time at all would only rescale the logits. For that reason a pause
            # ends it only where a sitting has several answers.
            floor = np.where(CODED < 2, 0.5, 0.0)
            terms["form_kept"] = Term(
                {need}, rows.KEPT_BY_LAG, _through(1, 2), 1, 1.0, "expit", floor, 1 - floor
            )
            continue
        counts = _through(1, 2, 3, 5, 10, 40)[:, 1:]
        terms[f"{name}_by_count"] = Term({need}, at + rows.BY_COUNT, counts, 0, 0.3)
        terms[f"{name}_by_lag"] = Term({need}, at + rows.BY_LAG, by_lag, 0, 0.5)
        terms[f"{name}_kept"] = Term(
            {need}, at + rows.KEPT_BY_LAG, _through(1, 4, 100), 2, 1.5, "expit"
        )
        terms[f"{name}_wander"] = Term(
            {need}, at + rows.RENEWED, _through(2, 6, 40), -5, 2.0, "exp", span=CODED > 1
        )
        terms[f"{name}_after_miss"] = Term({need}, at + rows.AFTER_MISS, _through(1, 3, 30), 0, 0.5)
    return terms


TERMS = _terms()
# The prior mean and SD of what stands in `Tables.owners`: log variances, and gains from practice.
_OF_OWNERS: dict[str, tuple[Need, float, float]] = {
    "form_variance": ("change", -3.0, 2.0),
    "memory_variance": ("repeats", -3.0, 2.0),
    "skill_variance": ("skills", -2.0, 2.0),
    "practice": ("skills", 0.0, 0.5),
    # For each skill, how far it is from those two.
    "own_variance": ("skills", 0.0, 0.5),
    "own_practice": ("skills", 0.0, 0.2),
}
_VARIANCES = "form_variance", "memory_variance", "skill_variance"


def _is_logarithm(name: str) -> bool:
    return TERMS[name].link == "exp" if name in TERMS else name in _VARIANCES


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Which parameters there are, and where each stands in one vector."""

    names: tuple[str, ...]
    n_skills: int

    @classmethod
    def given(cls, features: Collection[Need], n_skills: int) -> "Dynamics":
        names = [name for name, term in TERMS.items() if term.needs <= set(features)]
        names += [name for name, (need, *_) in _OF_OWNERS.items() if need in features]
        return cls(tuple(names), n_skills)

    @cached_property
    def places(self) -> dict[str, slice]:
        def size(name: str) -> int:
            if name in TERMS:
                return int(TERMS[name].basis.shape[1])
            return self.n_skills if name.startswith("own_") else 1

        ends = np.cumsum([0, *map(size, self.names)]).tolist()
        return {name: slice(*ends[at : at + 2]) for at, name in enumerate(self.names)}

    @cached_property
    def size(self) -> int:
        return max((place.stop for place in self.places.values()), default=0)

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """Means and SDs."""
        mean, sd = np.empty((2, self.size))
        for name, place in self.places.items():
            mean[place], sd[place] = TERMS[name][3:5] if name in TERMS else _OF_OWNERS[name][1:]
        return mean, sd

    def named(self, vector: Floats) -> dict[str, list[float]]:
        return {name: vector[place].tolist() for name, place in self.places.items()}

    def vector(self, named: Mapping[str, Sequence[float]]) -> Floats:
        """What is not named is at its prior mean."""
        vector = self.prior[0].copy()
        for name in self.places.keys() & named.keys():
            vector[self.places[name]] = named[name]
        return vector

    @cached_property
    def _curves(self) -> tuple[Floats, Floats, Floats, Mask, Mask]:
        n_of_terms = max(
            (self.places[name].stop for name in self.names if name in TERMS), default=0
        )
        basis, (floor, span) = (
            np.zeros((N_ROWS, N_CODES, n_of_terms)),
            np.zeros((2, N_ROWS, N_CODES)),
        )
        floor[rows.KEPT_BY_PAUSE :: rows.ROWS_PER_KIND] = 1.0
        links = np.full(N_ROWS, "identity")
        for name in TERMS.keys() & self.names:
            term = TERMS[name]
            basis[term.row, :, self.places[name]], links[term.row] = term.basis, term.link
            floor[term.row], span[term.row] = term.floor, term.span
        floor[:, NEVER] = span[:, NEVER] = 0.0
        return basis, floor, span, links == "exp", links == "expit"

    @cached_property
    def effects(self) -> Floats:
        """How the parameters of the terms move ability's mean: (rows, codes, those parameters)."""
        basis, _, span, is_exp, is_expit = self._curves
        return basis * (span * ~(is_exp | is_expit)[:, None])[:, :, None]

    @cached_property
    def moves_means(self) -> Mask:
        """Which parameters ability's mean is linear in."""
        chosen = np.zeros(self.size, np.bool_)
        chosen[: self.effects.shape[2]] = self.effects.any(axis=(0, 1))
        for name in self.places.keys() & {"practice", "own_practice"}:
            chosen[self.places[name]] = True
        return chosen

    @cached_property
    def still(self) -> Floats:
        """Values at which next to nothing changes."""
        vector = self.prior[0].copy()
        for name, place in self.places.items():
            if _is_logarithm(name):
                vector[place] -= 10
        return vector

    def stretching(self, vector: Floats) -> Floats:
        """How the parameters change as all that they describe grows, by its logarithm."""
        change = vector * self.moves_means
        for name, place in self.places.items():
            if _is_logarithm(name):
                change[place] = 1.0 if name == "own_rate" else 2.0  # an SD; the rest are variances
        return change

    def tables(self, vector: Floats) -> tuple[Floats, Floats]:
        """The `curves` and the `owners`, of which the last is any skill that is not known."""
        basis, floor, span, is_exp, is_expit = self._curves
        linked = basis @ vector[: basis.shape[2]]
        linked[is_exp], linked[is_expit] = np.exp(linked[is_exp]), expit(linked[is_expit])
        owners = np.zeros((SKILL + self.n_skills + 1, 2))
        for name, cells in self._owned.items():
            owners[cells] += vector[self.places[name]]
        has_variance = [name in self.places for name in _VARIANCES]
        owners[:, 0] = np.exp(owners[:, 0]) * np.repeat(has_variance, [1, 1, self.n_skills + 1])
        return floor + span * linked, owners

    def chain(self, tables: rows.Tables, by_tables: rows.Tables) -> Floats:
        """From a gradient by the tables to that by the parameters."""
        basis, floor, span, is_exp, is_expit = self._curves
        slope, above = span.copy(), tables.curves - floor
        slope[is_exp] = above[is_exp]
        slope[is_expit] = (above * (1 - above / np.maximum(span, 1e-9)))[is_expit]
        gradient = np.zeros(self.size)
        gradient[: basis.shape[2]] = np.tensordot(slope * by_tables.curves, basis, 2)
        by_owners = by_tables.owners.copy()
        by_owners[:, 0] *= tables.owners[:, 0]
        for name, cells in self._owned.items():
            own = by_owners[cells]
            gradient[self.places[name]] = own if name.startswith("own_") else own.sum()
        return gradient

    @cached_property
    def _owned(self) -> dict[str, tuple[slice, int]]:
        cells = {
            "form_variance": (slice(FORM, FORM + 1), 0),
            "memory_variance": (slice(MEMORY, MEMORY + 1), 0),
            "skill_variance": (slice(SKILL, None), 0),
            "practice": (slice(SKILL, None), 1),
            "own_variance": (slice(SKILL, -1), 0),
            "own_practice": (slice(SKILL, -1), 1),
        }
        return {name: own for name, own in cells.items() if name in self.places}
