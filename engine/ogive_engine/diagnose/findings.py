"""What a diagnostic hands back, and the few statistics that all of them share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.schema.base import Notice
from ogive_engine.schema.diagnostics import FitTest, FlagCode

# The Q3 of each pair that is tied, by the positions of the two among the submitted items.
Ties = dict[tuple[int, int], float]


class Skipped(Exception):
    """The diagnostic would be invalid or too slow on these data. The message says why."""


class NotApplicable(Skipped):
    """It belongs to another model or kind of data, so `auto` does not mention it."""


class Suspicion(NamedTuple):
    """A family of checks that may raise one kind of flag."""

    code: FlagCode
    item: Ints  # each check's, as a position among the submitted items
    p_value: Floats
    is_material: Mask  # whether the effect is large enough to matter
    message: Callable[[int], str]  # for the check with this index
    n_checks: int = 0  # where more were made than are listed


@dataclass(frozen=True)
class Finding:
    test: FitTest | None = None
    # Fields of `ItemDiagnostics`, each with a value for the submitted items at `positions`.
    positions: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    items: dict[str, Sequence[Any] | Floats] = field(default_factory=dict)
    suspicions: Sequence[Suspicion] = ()
    ties: Ties = field(default_factory=dict)
    notices: Sequence[Notice] = ()
    persons: dict[str, Floats] = field(default_factory=dict)
    raters: dict[int, dict[str, Any]] = field(default_factory=dict)  # fields, by position
    result: dict[str, Any] = field(default_factory=dict)  # further fields of the calibration


def chi_square_test(statistic: float, df: int, n_persons: float, **details: Any) -> FitTest:
    if df < 1:
        raise Skipped(
            "The model leaves no degrees of freedom to test it with. It takes more items."
        )
    if not np.isfinite(statistic):
        raise Skipped("The statistic is not finite for these data.")
    statistic = max(statistic, 0.0)
    fields = {
        "statistic": statistic,
        "df": df,
        "p_value": chdtrc(df, statistic),
        "effect_size": np.sqrt(max(statistic - df, 0.0) / (df * n_persons)),
    }
    return FitTest(**fields | details)


def all_finite(columns: Iterable[Any]) -> Mask:
    return np.all([np.isfinite(own) for own in columns if own.dtype.kind == "f"], axis=0)  # type: ignore[no-any-return]


def records(is_valid: Mask, **columns: Any) -> list[dict[str, Any] | None]:
    """A dict for each row of these arrays; None where it is not valid or not finite."""
    is_valid = is_valid & all_finite(columns.values())
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [
        dict(zip(columns, row, strict=True)) if valid else None
        for valid, row in zip(is_valid.tolist(), rows, strict=True)
    ]
