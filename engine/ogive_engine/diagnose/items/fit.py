"""Item fit: mean squares, and observed against expected curves."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtr

from ogive_engine.arrays import Floats, Ints
from ogive_engine.conditional.newton import RaschFit
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Suspicion
from ogive_engine.diagnose.workings.residuals import Levels, MeanSquares, Residuals

_HIGH_INFIT, _LOW_INFIT, _HIGH_OUTFIT = 1.2, 0.8, 1.5
_MATERIAL_RMSD = 0.05
_MOST_POINTS = 10


def item_fit(case: Case) -> Finding:
    """The usual mean squares, the curves and their RMSD."""
    suspicions = []
    if case.is_conditioned:
        residuals = case.by_raw_score.conditional_residuals
    else:
        residuals = case.posterior_residuals
        squares = residuals.mean_squares(_free_directions(case))
        suspicions = infit_suspicions(case.positions, squares, "infit")
    usual = residuals
    if isinstance(case.fitted.solution, RaschFit):
        joint = case.by_raw_score.joint_fit
        usual = Residuals.by_raw_score(case.fitted.solution.groups, joint.ability, joint.chances)
    infit, outfit = usual.plain_mean_squares()
    points, top = as_points(residuals.levels), case.items.n_categories - 1
    rmsd, misfit = departures(case.positions, points, top)
    return Finding(
        positions=case.positions,
        items={"infit": infit, "outfit": outfit, "rmsd": rmsd},
        suspicions=[*suspicions, misfit],
        result={"curves": curves_table(case.responses.item_ids, points, top)},
    )


def conditional_fit(case: Case) -> Finding:
    """Mean squares given the raw scores, which need no estimate of ability and so have no bias."""
    case.require_conditioning()
    squares = case.by_raw_score.conditional_residuals.mean_squares(_free_directions(case))
    (infit, outfit), (infit_z, outfit_z) = squares
    surprising = Suspicion(
        "underfit",
        case.positions,
        2 * ndtr(-outfit_z),
        outfit > _HIGH_OUTFIT,
        lambda at: (
            "Too many answers are surprising: weak persons do well on it, or strong ones "
            f"badly (conditional outfit {outfit[at]:.2f}). Look for guessing, a hint or a trap."
        ),
    )
    return Finding(
        positions=case.positions,
        items={
            "conditional_infit": infit,
            "conditional_outfit": outfit,
            "conditional_infit_z": infit_z / np.sqrt(case.design_effects),
            "conditional_outfit_z": outfit_z / np.sqrt(case.design_effects),
        },
        suspicions=[*infit_suspicions(case.positions, squares, "conditional infit"), surprising],
    )


def _free_directions(case: Case) -> Floats:
    """How each item's own intercepts can move the log odds of its categories."""
    own = case.specification.constraints.own[:, :, case.items.steps]
    directions = np.zeros((len(own), case.items.steps.stop, own.shape[2]))
    np.cumsum(own[:, case.items.steps], axis=1, out=directions[:, 1:])
    return directions


def infit_suspicions(positions: Ints, squares: MeanSquares, name: str) -> list[Suspicion]:
    infit = squares.value[0]

    def noisy(at: int) -> str:
        return (
            f"Its answers follow ability less closely than the model expects ({name} "
            f"{infit[at]:.2f}). It may be ambiguous, or measure something else."
        )

    def predictable(at: int) -> str:
        return (
            f"Its answers are more predictable than the model expects ({name} {infit[at]:.2f}). "
            "That does little harm, unless it repeats another item."
        )

    return under_and_overfit(positions, infit, squares.z[0], noisy, predictable)


def under_and_overfit(
    positions: Ints, infit: Floats, z: Floats, high: Callable[[int], str], low: Callable[[int], str]
) -> list[Suspicion]:
    """Of items or of raters. `high` and `low` word each finding."""
    p_value = 2 * ndtr(-np.abs(z))
    return [
        Suspicion("underfit", positions, p_value, infit > _HIGH_INFIT, high),
        Suspicion("overfit", positions, p_value, infit < _LOW_INFIT, low),
    ]


def as_points(levels: Levels) -> Levels:
    """Joins each item's levels into a few of about equal size."""
    n_items, n = len(levels.n), levels.n.sum(axis=1, keepdims=True)
    n_points = np.clip(np.sqrt(np.abs(n).round(4) / 3).astype(np.int64), 1, _MOST_POINTS)
    middle = (levels.n.cumsum(axis=1) - levels.n / 2) / np.maximum(n, 1e-300)
    point = np.clip(middle * n_points + 1e-7, 0, n_points - 1).astype(np.int64)
    slot = (point + _MOST_POINTS * np.arange(n_items)[:, None]).ravel()
    sums = (np.bincount(slot, own.ravel(), n_items * _MOST_POINTS) for own in levels)
    return Levels(*(own.reshape(n_items, -1).astype(np.float64) for own in sums))


def departures(positions: Ints, points: Levels, top: Ints) -> tuple[Floats, Suspicion]:
    """The RMSD. Its flag rests on what is left of it after sampling noise is taken off."""
    is_used, squared = points.n > 1e-6, (points.observed - points.expected) ** 2
    share = is_used / np.maximum(points.n, 1e-6) / (points.n.sum(axis=1) * top**2)[:, None]
    mean_square, noise = (share * squared).sum(axis=1), (share * points.variance).sum(axis=1)
    # The half keeps one surprise, where hardly any is expected, from counting as significant.
    floor = 0.5 * points.variance.sum(axis=1) / points.information.sum(axis=1)
    statistic = (squared / (np.abs(points.variance) + floor[:, None])).sum(axis=1)
    rmsd = np.sqrt(mean_square)
    return rmsd, Suspicion(
        "misfit",
        positions,
        chdtrc(is_used.sum(axis=1), statistic),
        mean_square - noise > _MATERIAL_RMSD**2,
        lambda at: (
            f"Its observed scores stray from the model's curve (RMSD {rmsd[at]:.2f}). "
            "Look at the curve to see for whom."
        ),
    )


def curves_table(item_ids: list[str], points: Levels, top: Ints) -> pl.DataFrame:
    item, point = np.nonzero(points.n > 1e-6)
    n, ability, observed, expected = (own[item, point] for own in points[:4])
    columns = {
        "item": pl.Series(item_ids).gather(item),
        "ability": ability / n,
        "n": n,
        "observed": np.clip(observed / n, 0, top[item]),
        "expected": np.clip(expected / n, 0, top[item]),
    }
    return pl.DataFrame(columns)
