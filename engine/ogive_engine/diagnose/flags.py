"""Turns suspicions into flags. A flag takes both a practical effect and significance."""

from collections.abc import Iterable
from typing import get_args

import numpy as np

from ogive_engine.arrays import Ints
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


def discoveries(suspicion: Suspicion) -> Ints:
    """The checks that pass Benjamini and Hochberg's step-up rule, the least p-value first.

    A small effect counts as a check made, but not as a discovery that would ease the rule.
    """
    candidates = np.flatnonzero(suspicion.is_material & (suspicion.p_value < FALSE_DISCOVERY_RATE))
    candidates = candidates[np.argsort(suspicion.p_value[candidates], kind="stable")]
    n_checks = max(suspicion.n_checks, len(suspicion.p_value), 1)
    limits = FALSE_DISCOVERY_RATE * np.arange(1, len(candidates) + 1) / n_checks
    return candidates[: np.flatnonzero(suspicion.p_value[candidates] <= limits).max(initial=-1) + 1]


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
