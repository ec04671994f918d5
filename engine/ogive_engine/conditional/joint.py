"""The joint likelihood, with each score group's ability solved for and so profiled out."""

from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import NamedTuple, TypeVar

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.blocks import WIDTH, add_to, filled, load, store
from ogive_engine.compiled import bare, in_parallel, inline, kernel, split_evenly
from ogive_engine.conditional.chances import Scratch, mean_score, new_scratch, solve_group
from ogive_engine.conditional.contour import condition_exactly
from ogive_engine.conditional.groups import GroupArrays, ScoreGroups
from ogive_engine.conditional.saddlepoint import condition
from ogive_engine.integrate.rows import Rows
from ogive_engine.items.parameters import Items

R = TypeVar("R")

_JOINT = np.zeros(0, np.bool_)  # as `by_contour`, for chances that are not given the score


class Profile(NamedTuple):
    ability: Floats  # (groups,)
    chances: Floats  # (cells, categories)
    log_normalizers: Floats  # (groups,): a person's log likelihood is Σ log odds, less this


class Expected(NamedTuple):
    ability: Floats
    totals: Floats  # (items, categories)
    log_normalizers: Floats


def log_odds(items: Items) -> Floats:
    """Of each category against the lowest, at ability 0: (items, categories)."""
    return _log_odds(items.values, 0.0)


def centred_odds(items: Items) -> tuple[Floats, float]:
    """The odds at the items' mean threshold, where they do not overflow, and its negative."""
    return _centred_odds(items.values, items.layout.n_rows - len(items))


@kernel
def _log_odds(values: Floats, centre: float) -> Floats:
    odds = np.zeros(values.shape)
    for item in range(len(values)):
        for x in range(1, values.shape[1]):
            odds[item, x] = odds[item, x - 1] + values[item, x] - centre
    return odds


@kernel
def _centred_odds(values: Floats, n_steps: int) -> tuple[Floats, float]:
    centre = values[:, 1:].sum() / n_steps
    return np.exp(_log_odds(values, centre)), centre


def profile(
    groups: ScoreGroups, items: Items, guess: Floats | None = None, by_contour: Mask = _JOINT
) -> Profile:
    """At the abilities whose expected raw scores are the groups' own.

    With `by_contour`, the chances and normalisers are conditional: the saddlepoint's where that
    holds, and else the contour's for the groups that are marked. Others have the normaliser NaN.
    """
    chances, logs = np.empty((groups.start[-1], items.values.shape[1])), np.empty(len(groups))
    ability, centre, _ = _over_groups(
        _fill_chances, groups, items, guess, by_contour, chances, logs
    )
    return Profile(ability, chances, logs + centre * groups.score)


def expected_totals(
    groups: ScoreGroups, items: Items, guess: Floats | None = None, by_contour: Mask = _JOINT
) -> Expected:
    """The `profile`, with its chances summed over the persons of the groups that have any."""
    logs = np.empty(len(groups))
    ability, centre, parts = _over_groups(_sum_chances, groups, items, guess, by_contour, logs)
    return Expected(ability, reduce(iadd, parts), logs + centre * groups.score)


def information_blocks(
    groups: ScoreGroups, items: Items, guess: Floats | None, mass: Floats
) -> tuple[Floats, Floats, Floats]:
    """The abilities; each item's information, Σ mass · Cov(reaching each step), as (items, columns,
    columns); and what is left of that once the abilities are estimated."""
    ability, _, parts = _over_groups(_sum_blocks, groups, items, guess, mass)
    return ability, *_unpacked(reduce(iadd, parts), items.values.shape[1])


def ability_rows(groups: ScoreGroups, items: Items, ability: Floats, mass: Floats) -> Rows:
    """For each group, v such that estimating its ability takes vvᵀ from the information."""
    by_step = np.empty((groups.start[-1], items.values.shape[1] - 1))
    _over_groups(_fill_ability_terms, groups, items, ability, mass, by_step)
    return cell_rows(by_step, groups.item, groups.start, items.values.shape[1])


def cell_rows(by_cell: Floats, item: Ints, start: Ints, width: int) -> Rows:
    """Over all items' values, of which `by_cell` holds each item's last few. Row r has the cells
    from `start[r]` on."""
    size = by_cell.shape[1]
    columns = np.empty(by_cell.shape, np.int32)
    for at in range(size):
        np.add(item * width, width - size + at, out=columns[:, at])
    return Rows(start * size, columns.ravel(), by_cell.reshape(-1, 1))


def _over_groups(
    work: Callable[..., R], groups: ScoreGroups, items: Items, guess: Floats | None, *more: object
) -> tuple[Floats, float, list[R]]:
    """Gives the abilities, the centre of the odds, and what the `work` found in each chunk."""
    odds, centre = centred_odds(items)
    ability = np.full(len(groups), np.nan) if guess is None else guess + centre
    given, chunks = (
        (groups.arrays, odds, ability, *more),
        split_evenly(groups.start, 40_000, most=4),
    )
    found = list(in_parallel(lambda chunk: work(*given, *chunk), chunks))
    return ability - centre, centre, found


@inline
def _conditioned(groups: GroupArrays, group: int, by_contour: Mask, scratch: Scratch) -> float:
    """Conditions the chances as `profile` says, and gives what that adds to the log normaliser."""
    if not len(by_contour):
        return 0.0
    length = groups[0][group + 1] - groups[0][group]
    added = condition(scratch.p, length)
    if np.isnan(added) and by_contour[group]:
        return condition_exactly(scratch.p, length, groups[4][group], scratch.work)
    return added


@kernel
def _fill_chances(
    groups: GroupArrays,
    odds: Floats,
    ability: Floats,
    by_contour: Mask,
    chances: Floats,
    logs: Floats,
    first: int,
    last: int,
) -> None:
    start, scratch = groups[0], new_scratch(groups, odds.shape[1])
    for group in range(first, last):
        logs[group] = solve_group(groups, group, group == first, odds, ability, scratch)
        logs[group] += _conditioned(groups, group, by_contour, scratch)
        _to_cells(scratch.p, start[group], start[group + 1], chances)


@kernel
def _sum_chances(
    groups: GroupArrays,
    odds: Floats,
    ability: Floats,
    by_contour: Mask,
    logs: Floats,
    first: int,
    last: int,
) -> Floats:
    start, mass, scratch = groups[0], groups[5], new_scratch(groups, odds.shape[1])
    totals, of_form = np.zeros(odds.shape), np.zeros(scratch.p.shape)
    for group in range(first, last):
        length = start[group + 1] - start[group]
        logs[group] = solve_group(groups, group, group == first, odds, ability, scratch)
        logs[group] += _conditioned(groups, group, by_contour, scratch)
        if not np.isnan(logs[group]):
            for x in range(len(of_form)):
                for at in range(0, length, WIDTH):
                    add_to(of_form, (x, at), load(scratch.p, (x, at)) * mass[group])
        _credit_items(groups, group, last, of_form, totals)
    return totals


@kernel
def _sum_blocks(
    groups: GroupArrays, odds: Floats, ability: Floats, mass: Floats, first: int, last: int
) -> Floats:
    """For each item and pair of its steps, the whole information and then what is lost."""
    start, width, scratch = groups[0], odds.shape[1], new_scratch(groups, odds.shape[1])
    reached, with_score = scratch.p, np.zeros(scratch.p.shape)
    n_rows = width * (width - 1)
    sums, of_form = np.zeros((len(odds), n_rows)), np.zeros((n_rows, reached.shape[1]))
    for group in range(first, last):
        length = start[group + 1] - start[group]
        solve_group(groups, group, group == first, odds, ability, scratch)
        share = mass[group] / _by_step(scratch.p, length, with_score)
        for k in range(1, width):
            for other in range(1, k + 1):
                row = k * (k - 1) + 2 * (other - 1)
                for at in range(0, length, WIDTH):
                    whole = load(reached, (k, at)) * (1.0 - load(reached, (other, at)))
                    lost = load(with_score, (k, at)) * load(with_score, (other, at))
                    add_to(of_form, (row, at), whole * mass[group])
                    add_to(of_form, (row + 1, at), lost * share)
        _credit_items(groups, group, last, of_form, sums)
    return sums


@kernel
def _unpacked(sums: Floats, width: int) -> tuple[Floats, Floats]:
    """From `_sum_blocks` to the whole blocks, and those less what is lost."""
    whole, left = np.zeros((len(sums), width, width)), np.zeros((len(sums), width, width))
    for item in range(len(sums)):
        for k in range(1, width):
            for other in range(1, k + 1):
                row = k * (k - 1) + 2 * (other - 1)
                whole[item, k, other] = whole[item, other, k] = sums[item, row]
                left[item, k, other] = left[item, other, k] = sums[item, row] - sums[item, row + 1]
    return whole, left


@kernel
def _fill_ability_terms(
    groups: GroupArrays,
    odds: Floats,
    ability: Floats,
    mass: Floats,
    by_step: Floats,
    first: int,
    last: int,
) -> None:
    start, scratch = groups[0], new_scratch(groups, odds.shape[1])
    with_score = np.zeros(scratch.p.shape)
    for group in range(first, last):
        length = start[group + 1] - start[group]
        solve_group(groups, group, group == first, odds, ability, scratch)
        scale = np.sqrt(mass[group] / _by_step(scratch.p, length, with_score))
        for k in range(1, len(with_score)):
            for position in range(length):
                by_step[np.uint64(start[group] + position), k - 1] = with_score[k, position] * scale


@bare
def _by_step(p: Floats, length: int, with_score: Floats) -> float:
    """Turns `p` into the chance of reaching each step, and sets each step's covariance with its
    item's score. Gives the variance of the raw score."""
    variance = filled(1e-300)
    for at in range(0, length, WIDTH):
        mean, reached, covariance = mean_score(p, at), filled(0.0), filled(0.0)
        for k in range(len(p) - 1, 0, -1):
            own = load(p, (k, at))
            reached, covariance = reached + own, covariance + own * (k - mean)
            store(p, (k, at), reached)
            store(with_score, (k, at), covariance)
            variance = variance + covariance
    return blocks.total(variance)  # type: ignore[no-any-return]


@bare
def _to_cells(by_position: Floats, first: int, last: int, by_cell: Floats) -> None:
    for x in range(len(by_position)):
        for position in range(last - first):
            by_cell[np.uint64(first + position), x] = by_position[x, position]


@bare
def _credit_items(
    groups: GroupArrays, group: int, last: int, of_form: Floats, sums: Floats
) -> None:
    """After a form's last group, moves its sums by position to the items."""
    start, items, form = groups[0], groups[1], groups[3]
    if group + 1 < last and form[group + 1] == form[group]:
        return
    length = start[group + 1] - start[group]
    for position in range(length):
        item = np.uint32(items[np.uint64(start[group] + position)])
        for row in range(len(of_form)):
            sums[item, row] += of_form[row, position]
    for row in range(len(of_form)):
        for at in range(0, length, WIDTH):
            store(of_form, (row, at), filled(0.0))
