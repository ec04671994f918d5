"""Divides the persons into the populations that get a mean and an SD of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data.design import Design
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some, quoted
from ogive_engine.schema.models import ItemModel

# Fewer persons than this say too little about their population.
LEAST_POPULATION = 10


@dataclass(frozen=True, eq=False)
class Partition:
    """The first population is the reference, or one of the booklets that make it up."""

    responses: Responses
    population: Ints  # each person's
    labels: list[str | None]
    is_reference: Mask
    merged: Sequence[str] = ()  # the groups that joined the reference

    @cached_property
    def sizes(self) -> Floats:
        return np.bincount(self.population, self.responses.mass, len(self.labels))  # type: ignore[return-value]

    @cached_property
    def heads(self) -> Floats:
        return np.bincount(self.population, self.responses.heads, len(self.labels))  # type: ignore[return-value]


def extreme_persons(responses: Responses) -> list[Mask]:
    """Those with the lowest score on every item, and those with the highest."""
    used = responses.totals > 0
    highest = (used.shape[1] - 1 - used[:, ::-1].argmax(axis=1)).clip(1)
    perfect = np.diff(np.append(0, highest[responses.form_items].cumsum())[responses.form_start])
    return [responses.raw_scores == 0, responses.raw_scores >= perfect[responses.person_form]]


def by_group(responses: Responses, model: ItemModel) -> Partition:
    """A group that is too small, or all at one extreme, has no mean to estimate: it joins the
    reference."""
    labels, reference = list(responses.group_labels), model.reference_group
    if reference is not None and reference not in labels:
        known = f"The groups are {name_some(labels)}." if labels else "The data have no `group`."
        raise InputError(
            "unknown_group", f"The `reference_group` {quoted(reference)} is unknown. {known}"
        )
    everyone = Partition(
        responses, np.zeros(responses.n_persons, np.int32), [None], np.ones(1, bool)
    )
    if responses.group is None or model.populations == "one":
        return everyone
    lowest, highest = extreme_persons(responses)
    sizes, above_lowest, below_highest = (
        np.bincount(responses.group, responses.heads * counted, len(labels))
        for counted in (True, ~lowest, ~highest)
    )
    stands_alone = (sizes >= LEAST_POPULATION) & (above_lowest > 0) & (below_highest > 0)
    if reference is not None and not stands_alone[labels.index(reference)]:
        raise InputError(
            "unknown_group",
            f"The `reference_group` {quoted(reference)} cannot set the scale: that takes at least "
            f"{LEAST_POPULATION} persons, not all with extreme scores. Name another group.",
        )
    merged = [labels[at] for at in np.flatnonzero(~stands_alone & (sizes > 0))]
    order = sorted(np.flatnonzero(stands_alone).tolist(), key=lambda at: labels[at] != reference)
    if not order:
        return replace(everyone, merged=merged)
    number = np.zeros(len(labels), np.int32)
    number[order] = np.arange(len(order))
    named: list[str | None] = [labels[at] for at in order]
    return Partition(responses, number[responses.group], named, np.arange(len(order)) == 0, merged)


def by_booklet(groups: Partition, design: Design) -> Partition:
    """Each group split further by booklet."""
    if design.booklet is None:
        raise InputError(
            "no_booklets",
            '`"populations": "booklets"` needs a few fixed sets of items, each taken by at least '
            "20 persons, but the data show none. Leave it out, or name a `group` column.",
        )
    n_booklets = int(design.booklet.max()) + 1
    cell = groups.population * n_booklets + design.booklet
    cells = np.flatnonzero(np.bincount(cell, groups.responses.heads))
    number = np.zeros(int(cell.max()) + 1, np.int32)
    number[cells] = np.arange(len(cells))
    group, booklet = np.divmod(cells, n_booklets)
    labels: list[str | None] = [
        f"booklet {b + 1}" if groups.labels[g] is None else f"{groups.labels[g]}, booklet {b + 1}"
        for g, b in zip(group, booklet, strict=True)
    ]
    return Partition(groups.responses, number[cell], labels, group == 0, groups.merged)
