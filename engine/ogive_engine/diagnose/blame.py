"""Keeps a broken item from getting sound ones flagged.

A model that cannot give such an item its own slope bends every ability to it. The sound items then
seem too predictable, and tied to each other.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Ties
from ogive_engine.diagnose.flags import Raised, raise_flags
from ogive_engine.errors import InputError
from ogive_engine.schema.diagnostics import DiagnosticName, FlagCode

_BROKEN: set[FlagCode] = {"wrong_key", "negative_discrimination", "low_discrimination"}
# The flags that rest on the fitted abilities, and the diagnostics that raise those or find ties.
_SYMPTOMS: set[FlagCode] = {"underfit", "overfit", "misfit", "dif"}
_RECHECKS: list[DiagnosticName] = ["conditional_fit", "item_fit", "s_x2", "q3", "dif"]
_LEAST_SHARE = 0.02  # of the responses; broken items with less move abilities too little to matter


def blamed(
    case: Case,
    findings: dict[DiagnosticName, Finding],
    examine: Callable[[Case], Collection[Finding]],
) -> tuple[Raised, Ties]:
    """The flags and ties. On sound items, those that also show without the broken ones."""
    raised, ties = _suspected(findings.values())
    broken = {at for at, own in raised.items() if own.keys() & _BROKEN}
    ties = {pair: q3 for pair, q3 in ties.items() if broken.isdisjoint(pair)}
    doubtful = {at for at, own in raised.items() if at not in broken and own.keys() & _SYMPTOMS}
    if not ((doubtful or ties) and _bends_abilities(case, broken)):
        return raised, ties
    try:
        names = [case.fitted.submitted.item_ids[at] for at in broken]
        sound = case.without(names, case.unanchored_model)
    except InputError:  # too few items are left to fit, so nothing speaks against them
        confirmed, still_tied = _suspected([])
    else:
        again = [name for name in _RECHECKS if name in findings]
        confirmed, still_tied = _suspected(examine(replace(sound, names=again)))
    for at in doubtful:
        for code in _SYMPTOMS - confirmed.get(at, {}).keys():
            raised[at].pop(code, None)
    return raised, {pair: q3 for pair, q3 in ties.items() if pair in still_tied}


def _suspected(findings: Collection[Finding]) -> tuple[Raised, Ties]:
    raised = raise_flags(one for finding in findings for one in finding.suspicions)
    return raised, {pair: q3 for finding in findings for pair, q3 in finding.ties.items()}


def _bends_abilities(case: Case, broken: set[int]) -> bool:
    """An unshrunk slope of its own takes up an item's fault, unless an asymptote is in the way."""
    is_bending = np.isin(case.positions, list(broken))
    if not case.items.layout.extras:
        is_bending &= ~case.has_own_slope
    answered = case.responses.answered
    return bool(answered @ is_bending >= _LEAST_SHARE * answered.sum())
