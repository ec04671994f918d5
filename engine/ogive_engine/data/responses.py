"""The one container for who answered what."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import in_parallel, split_evenly
from ogive_engine.data import intake
from ogive_engine.data.attempts import Attempts
from ogive_engine.data.forms import NOT_OBSERVED, gather_forms, sort_by_person
from ogive_engine.data.indexes import matched_by_index
from ogive_engine.data.ratings import Ratings
from ogive_engine.data.tallies import add_totals, cells_of, sum_by_person
from ogive_engine.errors import InputError, quoted
from ogive_engine.limits import MAX_ITEMS, MAX_PERSONS

Locate = Callable[[int, int], str]


@dataclass(frozen=True, eq=False)
class Responses:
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
    @matched_by_index
    def from_matrix(
        cls,
        matrix: Any,
        *,
        items: Sequence[str] | None = None,
        persons: Sequence[str] | None = None,
        group: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        count: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        covariates: Any = None,
    ) -> "Responses":
        """From an array or data frame of persons by items. NaN, None and −1 are not observed."""
        values = intake.as_numbers(matrix, "responses")
        if values.ndim != 2 or not values.size:
            raise InputError("no_responses", "The responses must be a table of persons by items.")
        n_persons, n_items = values.shape
        _check_size(n_persons, n_items)
        names = getattr(matrix, "columns", None) if items is None else items
        item_ids = [f"item{column + 1}" for column in range(n_items)]
        if names is not None:
            item_ids = intake.distinct_ids(list(names), n_items, "items").to_list()
        person_ids = pl.Series(np.arange(1, n_persons + 1))
        if persons is not None:
            person_ids = intake.distinct_ids(persons, n_persons, "persons")

        def locate(person: int, item: int) -> str:
            return f"row {person + 1}, column {quoted(item_ids[item])}"

        scores, complete = intake.checked_scores(values, lambda at: locate(*divmod(at, n_items)))
        start, columns = np.arange(n_persons + 1) * n_items, np.arange(n_items, dtype=np.int32)
        one_form = np.zeros(n_persons, np.int32), np.array([0, n_items]), columns
        full = cls(person_ids, item_ids, scores, start, *one_form, locate=locate)
        if not complete:
            full = replace(full.with_scores(scores), passed_over=intake.gaps_by_kind(values))
        traits = {"group": group, "weight": weight, "count": count, "cluster": cluster}
        return full._described(traits, intake.covariate_columns(covariates))

    @classmethod
    @matched_by_index
    def from_records(
        cls,
        person: ArrayLike,
        item: ArrayLike,
        score: ArrayLike,
        *,
        group: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        count: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        covariates: Any = None,
        rater: ArrayLike | None = None,
        time: ArrayLike | None = None,
        skill: ArrayLike | None = None,
    ) -> "Responses":
        """From arrays with an entry per response. Under a constant ability, a person's first answer
        to an item counts: by `time`, which is dates or numbers, and then by row.

        What describes a person also has an entry per response, the same for each person.
        """
        values = intake.as_numbers(score, "scores")
        columns = [(person, "person"), (item, "item")]
        (rows, person_ids), (items, item_ids) = in_parallel(lambda c: intake.numbered(*c), columns)
        if values.ndim != 1 or not len(rows) == len(items) == len(values) > 0:
            raise InputError("no_responses", "Give equally long persons, items and scores.")
        scores, complete = intake.checked_scores(values, lambda at: f"record {at + 1}")
        names = item_ids.cast(pl.String).to_list()
        attempts = Attempts.of_records(rows, items, scores, len(names), time, skill, rater)
        whole = cls._of_cells(person_ids, names, *attempts.cells())
        if whole.n_repeats and (order := attempts.order_by_time()) is not None:
            whole = cls._of_cells(person_ids, names, *attempts.cells(order))
        whole = replace(whole, attempts=attempts.if_needed(whole.n_repeats))
        gaps = {} if complete else intake.gaps_by_kind(values)
        traits = {"group": group, "weight": weight, "count": count, "cluster": cluster}
        described = (
            {name: intake.per_person(own, rows, person_ids, name) for name, own in part.items()}
            for part in (traits, intake.covariate_columns(covariates))
        )
        return replace(whole, passed_over={**gaps, **whole.passed_over})._described(*described)

    @classmethod
    def from_indices(
        cls,
        person: Ints,
        item: Ints,
        value: ArrayLike,
        *,
        person_ids: pl.Series,
        item_ids: list[str],
        exclude_items: Collection[str] = (),
        exclude_persons: Collection[str] = (),
        traits: Mapping[str, pl.Series] | None = None,
        covariates: Mapping[str, pl.Series] | None = None,
        rater: pl.Series | None = None,
        locate: Locate | None = None,
    ) -> "Responses":
        """From positions in the two lists of ids. Excluded ids stay listed, without responses.

        The `traits` are any of `group`, `weight`, `count` and `cluster`.
        """
        no_person = intake.listed(person_ids, exclude_persons, "exclude_persons")
        no_item = intake.listed(item_ids, exclude_items, "exclude_items")
        values = intake.as_numbers(value, "scores")
        if len(exclude_items) or len(exclude_persons):
            kept = ~(no_person[person] | no_item[item])
            person, item, values = person[kept], item[kept], values[kept]
            rater = None if rater is None else rater.filter(kept)
        place = locate or _by_ids(person_ids, item_ids)
        scores, _ = intake.checked_scores(
            values, lambda at: place(int(person[at]), int(item[at])), minus_one_is_gap=False
        )
        whole = cls._of_cells(person_ids, item_ids, _int32(person), _int32(item), scores, rater)
        if whole.ratings:
            no_person, locate = no_person[whole.ratings.person], None
        marked = replace(whole, excluded_persons=no_person, excluded_items=no_item, locate=locate)
        return marked._described(traits or {}, covariates)

    @classmethod
    def _of_cells(
        cls,
        person_ids: pl.Series,
        item_ids: list[str],
        person: Ints,
        item: Ints,
        score: Ints,
        rater: ArrayLike | pl.Series | None,
    ) -> "Responses":
        _check_size(len(person_ids), len(item_ids))
        if rater is None or not len(person):
            return cls._assembled(person_ids, item_ids, person, item, score)
        raters, rater_ids = intake.numbered(rater, "rater")
        if len(raters) != len(person):
            raise InputError("invalid_rater", "Give one rater for each record.")
        ratings, sheet = Ratings.of(person, raters, person_ids, rater_ids.cast(pl.String).to_list())
        owners = person_ids.gather(ratings.person)
        return replace(
            cls._assembled(owners, item_ids, _int32(sheet), item, score), ratings=ratings
        )

    @classmethod
    def _assembled(
        cls, person_ids: pl.Series, item_ids: list[str], person: Ints, item: Ints, score: Ints
    ) -> "Responses":
        if not len(person_ids):
            raise InputError("no_responses", "The data hold no responses.")
        start, items, scores = sort_by_person(person, item, score, len(person_ids))
        person_form, form_start = gather_forms(start, items, scores, len(item_ids))
        items = items[: form_start[-1]]
        layout = start, person_form, form_start, items.copy() if len(items) < 1e6 else items
        repeats = {"repeat": n} if (n := len(scores) - int(start[-1])) else {}
        return cls(person_ids, item_ids, scores[: start[-1]], *layout, passed_over=repeats)

    def _described(
        self, given: Mapping[str, Any], covariates: Mapping[str, Any] | None = None
    ) -> "Responses":
        """With the traits that are `given` for each person, and not None."""
        ids, traits = self.ratings.person_ids if self.ratings else self.person_ids, dict[str, Any]()
        if given.get("group") is not None:
            traits["group"], traits["group_labels"] = intake.person_groups(given["group"], ids)
        for name in "count", "weight":
            if given.get(name) is not None:
                traits[name] = intake.person_numbers(given[name], name, ids)
        if given.get("cluster") is not None:
            traits["cluster"] = intake.person_clusters(given["cluster"], ids)
        if covariates:
            traits["covariates"] = intake.person_covariates(covariates, ids)
        if not traits:
            return self
        described = replace(self, **traits)
        if self.ratings:
            return self.with_traits_of(described, self.ratings.person)
        return described.with_unit_weights()

    def with_traits_of(self, other: "Responses", rows: Ints) -> "Responses":
        """With all that describes these `rows` of the `other`."""
        names = "group", "weight", "count", "cluster", "covariates"
        traits = {name: own[rows] for name in names if (own := getattr(other, name)) is not None}
        if other.excluded_persons is not None and self.excluded_persons is None:
            traits["excluded_persons"] = other.excluded_persons[rows]
        return replace(self, group_labels=other.group_labels, **traits).with_unit_weights()

    def with_unit_weights(self) -> "Responses":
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
        return (self.locate or _by_ids(self.person_ids, self.item_ids))(person, item)

    def with_scores(self, scores: Ints, items: Ints | None = None) -> "Responses":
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

    def regrouped(self, row: Ints, column: Ints, n_rows: int) -> "Responses":
        """The bare `scores`, each in another row and column."""
        names = [""] * (int(column.max(initial=0)) + 1)
        rows = pl.int_range(n_rows, eager=True)
        return self._assembled(rows, names, _int32(row), _int32(column), self.scores)

    def without(self, items: Collection[str], persons: Collection[str]) -> "Responses":
        """With these ids still listed, but marked as excluded and without responses."""
        if not (len(items) or len(persons)):
            return self
        no_person = intake.listed(self.person_ids, persons, "exclude_persons")
        no_item = intake.listed(self.item_ids, items, "exclude_items")
        person, item = self.cells()
        scores = np.where(no_person[person] | no_item[item], np.int8(NOT_OBSERVED), self.scores)
        left = replace(self.with_scores(scores), excluded_persons=no_person, excluded_items=no_item)
        return left.with_unit_weights()

    def of_persons(self, chosen: Mask) -> "Responses":
        """The same rows, of which only those chosen count in a fit."""
        return replace(
            self, count=chosen.astype(float) * (1.0 if self.count is None else self.count)
        )


def _check_size(n_persons: int, n_items: int) -> None:
    for size, limit, what in (n_persons, MAX_PERSONS, "persons"), (n_items, MAX_ITEMS, "items"):
        if size > limit:
            raise InputError("too_large", f"There are {size:,} {what}; the limit is {limit:,}.")


def _by_ids(person_ids: pl.Series, item_ids: list[str]) -> Locate:
    return lambda person, item: (
        f"person {quoted(str(person_ids[person]))}, item {quoted(item_ids[item])}"
    )


def _int32(indices: Ints) -> Ints:
    return indices.view(np.int32) if indices.dtype == np.uint32 else indices.astype(np.int32)
