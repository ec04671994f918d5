"""Turns suspicions into flags. A flag takes both a practical effect and significance."""

from collections.abc import Iterable
from typing import get_args

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.diagnose.findings import Suspicion
from ogive_engine.schema.diagnostics import Flag, FlagCode

# For each kind of flag. There are ten kinds, and a sound test should show none of them.
FALSE_DISCOVERY_RATE = 0.02
_ORDER: tuple[FlagCode, ...] = get_args(FlagCode)
# A flag that names a cause makes those of its symptoms redundant.
_EXPLAINS: dict[FlagCode, set[FlagCode]] = {
    "wrong_key": {"low_discrimination", "too_hard", "misfit"},
    "negative_discrimination": {"low_discrimination", "misfit"},
    "underfit": {"misfit"},
    "overfit": {"misfit"},
}

# The message of each flag, by the item's position among the submitted ones.
Raised = dict[int, dict[FlagCode, str]]


def significant(p_values: Floats, n_checks: int) -> Ints:
    """Those that pass Benjamini and Hochberg's rule among `n_checks`, the least first."""
    order = np.flatnonzero(p_values < FALSE_DISCOVERY_RATE)
    order = order[np.argsort(p_values[order], kind="stable")]
    # The rule among these alone, once they bear the cost of the other checks too.
    scaled = np.minimum(p_values[order] * n_checks / max(len(order), 1), 1.0)
    if (scaled <= FALSE_DISCOVERY_RATE).all():
        return order
    from scipy.stats import false_discovery_control  # slow to import, so only for a close call

    return order[false_discovery_control(scaled) <= FALSE_DISCOVERY_RATE]


def discoveries(suspicion: Suspicion) -> Ints:
    """A small effect counts as a check made, but not as a discovery that would ease the rule."""
    p_values = np.where(suspicion.is_material, suspicion.p_value, 1.0)
    return significant(p_values, max(suspicion.n_checks, len(p_values)))


def raise_flags(suspicions: Iterable[Suspicion]) -> Raised:
    """Of two flags with one code, the first stands."""
    raised: Raised = {}
    for suspicion in suspicions:
        for check in discoveries(suspicion).tolist():
            own = raised.setdefault(int(suspicion.item[check]), {})
            if suspicion.code not in own:
                own[suspicion.code] = suspicion.message(check)
    return raised


def shown_flags(raised: dict[FlagCode, str]) -> list[Flag]:
    """One item's, the gravest first."""
    explained = {symptom for code in raised for symptom in _EXPLAINS.get(code, ())}
    shown = [code for code in _ORDER if code in raised and code not in explained]
    return [Flag(code=code, message=raised[code]) for code in shown]
