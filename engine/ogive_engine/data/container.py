"""How responses are laid out in memory, and what is counted and cut from them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any, Self

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints, Mask, read_only
from ogive_engine.compiled import in_parallel, split_evenly
from ogive_engine.data import intake
from ogive_engine.data.attempts import Attempts
from ogive_engine.data.forms import NOT_OBSERVED, gather_forms, sort_by_person
from ogive_engine.data.ratings import Ratings
from ogive_engine.data.tallies import add_totals, cells_of, sum_by_person
from ogive_engine.errors import InputError, quoted

Locate = Callable[[int, int], str]


@dataclass(frozen=True, eq=False)
class Container:
    """The observed scores, person by person. Persons who saw the same items share a *form*.

    Complete data has one form, booklets have a few, a log has about one per person. Person `i` has
    `scores[person_start[i]:person_start[i + 1]]`, for the items `items_of(person_form[i])`.
    """

    person_ids: pl.Series
    item_ids: list[str]
    scores: Ints
    person_start: Ints
    person_form: Ints
    form_start: Ints
    form_items: Ints
    group: Ints | None = None
    group_labels: Sequence[str] = ()
    weight: Floats | None = None  # sampling weights, with mean 1
    count: Floats | None = None  # how many persons each row stands for
    cluster: Ints | None = None
    covariates: pl.DataFrame | None = None  # numbers or text, null in a gap
    ratings: Ratings | None = None  # with which a row is one rater's scores of one person
    attempts: Attempts | None = None  # of a log with times, skills or repeats, as submitted
    excluded_persons: Mask | None = None
    excluded_items: Mask | None = None
    # How many of the values given do not count, by kind: `blank`, `missing_code` and `repeat`.
    passed_over: Mapping[str, int] = field(default_factory=dict)
    locate: Locate | None = None

    @classmethod
    def _assembled(
        cls, person_ids: pl.Series, item_ids: list[str], person: Ints, item: Ints, score: Ints
    ) -> Self:
        if not len(person_ids):
            raise InputError("no_responses", "The data hold no responses.")
        given = read_only(person), read_only(item), read_only(score)
        start, items, scores = sort_by_person(*given, len(person_ids))
        person_form, form_start = gather_forms(start, items, scores, len(item_ids))
        items = items[: form_start[-1]]
        layout = start, person_form, form_start, items.copy() if len(items) < 1e6 else items
        repeats = {"repeat": n} if (n := len(scores) - int(start[-1])) else {}
        return cls(person_ids, item_ids, scores[: start[-1]], *layout, passed_over=repeats)

    def with_traits_of(self, other: "Container", rows: Ints) -> Self:
        """With all that describes these `rows` of the `other`."""
        names = "group", "weight", "count", "cluster", "covariates"
        traits = {name: own[rows] for name in names if (own := getattr(other, name)) is not None}
        if other.excluded_persons is not None and self.excluded_persons is None:
            traits["excluded_persons"] = other.excluded_persons[rows]
        return replace(self, group_labels=other.group_labels, **traits).with_unit_weights()

    def with_unit_weights(self) -> Self:
        """With sampling weights of mean 1."""
        if self.weight is None:
            return self
        heads = (1.0 if self.count is None else self.count) * (self.lengths > 0)
        return replace(self, weight=self.weight * (heads.sum() / (self.weight @ heads or 1.0)))

    @property
    def n_persons(self) -> int:
        return len(self.person_form)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def n_forms(self) -> int:
        return len(self.form_start) - 1

    @property
    def n_repeats(self) -> int:
        """Later answers of a person to the same item, which were dropped."""
        return self.passed_over.get("repeat", 0)

    @cached_property
    def lengths(self) -> Ints:
        """How many items each person answered."""
        return self.person_start[1:] - self.person_start[:-1]

    @cached_property
    def raw_scores(self) -> Ints:
        chunks = split_evenly(self.person_start, 200_000)
        parts = in_parallel(
            lambda chunk: sum_by_person(self.scores, self.person_start, *chunk), chunks
        )
        return np.concatenate(list(parts))

    @cached_property
    def heads(self) -> Floats:
        """How many respondents each row stands for; 0 without a response or a weight."""
        heads: Floats = (self.lengths > 0).astype(float) * (
            1.0 if self.count is None else self.count
        )
        return heads if self.weight is None else heads * (self.weight > 0)

    @cached_property
    def mass(self) -> Floats:
        """Each row's weight in a likelihood."""
        return self.heads if self.weight is None else self.heads * self.weight

    @cached_property
    def totals(self) -> Floats:
        """The mass at each score of each item: (items, highest score + 1)."""
        return self.tally(self.mass)

    @cached_property
    def answered(self) -> Floats:
        """How many respondents answered each item."""
        totals = self.totals if self.weight is None else self.tally(self.heads)
        return totals.sum(axis=1)  # type: ignore[no-any-return]

    @property
    def layout(self) -> tuple[Ints, Ints, Ints, Ints, Ints]:
        """The five arrays, as kernels take them."""
        return self.scores, self.person_start, self.person_form, self.form_start, self.form_items

    def tally(self, mass: Floats) -> Floats:
        """`totals` under other weights."""
        shape = self.n_items, max(2, int(self.scores.max(initial=0)) + 1)
        chunks = split_evenly(self.person_start, 200_000)

        def part(chunk: tuple[int, int]) -> Floats:
            add_totals(self.layout, mass, totals := np.zeros(shape), *chunk)
            return totals

        return reduce(iadd, in_parallel(part, chunks))

    def items_of(self, form: int) -> Ints:
        """The items of a form, in the order of its persons' scores, which need not ascend."""
        return self.form_items[self.form_start[form] : self.form_start[form + 1]]

    def takers_of(self, items: Mask) -> Mask:
        """The persons who answered any of these items."""
        places = np.flatnonzero(items[self.form_items])
        forms = np.searchsorted(self.form_start, places, side="right") - 1
        return np.isin(self.person_form, forms, kind="table")

    def cells(self) -> tuple[Ints, Ints]:
        """The person and the item of each entry of `scores`."""
        return cells_of(self.layout)

    def place(self, person: int, item: int) -> str:
        """Words where a response stands, for a message."""
        return (self.locate or by_ids(self.person_ids, self.item_ids))(person, item)

    def with_scores(self, scores: Ints, items: Ints | None = None) -> Self:
        """The same persons with other `scores` (−1 drops one), and only these `items` if given."""
        person, item = self.cells()
        item_ids = self.item_ids
        if items is not None:
            position = np.full(self.n_items, NOT_OBSERVED, np.int32)
            position[items] = np.arange(len(items))
            item, item_ids = position[item], [item_ids[at] for at in items]
            scores = np.where(item < 0, np.int8(NOT_OBSERVED), scores)
        new = self._assembled(self.person_ids, item_ids, person, item, scores)
        names = "item_ids", "scores", "person_start", "person_form", "form_start", "form_items"
        by_item: dict[str, Any] = {} if items is None else {"excluded_items": None, "locate": None}
        return replace(self, **{name: getattr(new, name) for name in names}, **by_item)

    def regrouped(self, row: Ints, column: Ints, n_rows: int) -> Self:
        """The bare `scores`, each in another row and column."""
        names = [""] * (int(column.max(initial=0)) + 1)
        rows = pl.int_range(n_rows, eager=True)
        return self._assembled(rows, names, as_int32(row), as_int32(column), self.scores)

    def without(self, items: Collection[str], persons: Collection[str]) -> Self:
        """With these ids still listed, but marked as excluded and without responses."""
        if not (len(items) or len(persons)):
            return self
        no_person = intake.listed(self.person_ids, persons, "exclude_persons")
        no_item = intake.listed(self.item_ids, items, "exclude_items")
        person, item = self.cells()
        scores = np.where(no_person[person] | no_item[item], np.int8(NOT_OBSERVED), self.scores)
        left = replace(self.with_scores(scores), excluded_persons=no_person, excluded_items=no_item)
        return left.with_unit_weights()

    def of_persons(self, chosen: Mask) -> Self:
        """The same rows, of which only those chosen count in a fit."""
        return replace(
            self, count=chosen.astype(float) * (1.0 if self.count is None else self.count)
        )


def by_ids(person_ids: pl.Series, item_ids: list[str]) -> Locate:
    return lambda person, item: (
        f"person {quoted(str(person_ids[person]))}, item {quoted(item_ids[item])}"
    )


def as_int32(indices: Ints) -> Ints:
    return indices.view(np.int32) if indices.dtype == np.uint32 else indices.astype(np.int32)
