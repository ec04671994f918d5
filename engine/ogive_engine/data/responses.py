"""Who answered what: `Responses`, and the ways to make them from a caller's arrays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ogive_engine.arrays import Ints
from ogive_engine.compiled import in_parallel
from ogive_engine.data import intake
from ogive_engine.data.attempts import Attempts
from ogive_engine.data.container import Container, Locate, as_int32, by_ids
from ogive_engine.data.indexes import matched_by_index
from ogive_engine.data.ratings import Ratings
from ogive_engine.errors import InputError, quoted
from ogive_engine.limits import MAX_ITEMS, MAX_PERSONS


class Responses(Container):
    """The observed scores, checked on the way in. `Container` has the fields."""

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
    ) -> Self:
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
    ) -> Self:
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
    ) -> Self:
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
        place = locate or by_ids(person_ids, item_ids)
        scores, _ = intake.checked_scores(
            values, lambda at: place(int(person[at]), int(item[at])), minus_one_is_gap=False
        )
        whole = cls._of_cells(person_ids, item_ids, as_int32(person), as_int32(item), scores, rater)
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
    ) -> Self:
        _check_size(len(person_ids), len(item_ids))
        if rater is None or not len(person):
            return cls._assembled(person_ids, item_ids, person, item, score)
        raters, rater_ids = intake.numbered(rater, "rater")
        if len(raters) != len(person):
            raise InputError("invalid_rater", "Give one rater for each record.")
        ratings, sheet = Ratings.of(person, raters, person_ids, rater_ids.cast(pl.String).to_list())
        owners = person_ids.gather(ratings.person)
        return replace(
            cls._assembled(owners, item_ids, as_int32(sheet), item, score), ratings=ratings
        )

    def _described(
        self, given: Mapping[str, Any], covariates: Mapping[str, Any] | None = None
    ) -> Self:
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


def _check_size(n_persons: int, n_items: int) -> None:
    for size, limit, what in (n_persons, MAX_PERSONS, "persons"), (n_items, MAX_ITEMS, "items"):
        if size > limit:
            raise InputError("too_large", f"There are {size:,} {what}; the limit is {limit:,}.")
