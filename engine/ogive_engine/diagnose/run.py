"""Runs the diagnostics, and puts what they find among the fields of a result."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from ogive_engine.diagnose.blame import blamed
from ogive_engine.diagnose.blanks import blank_notices
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, NotApplicable, Skipped
from ogive_engine.diagnose.flags import shown_flags
from ogive_engine.diagnose.groups.dif import dif
from ogive_engine.diagnose.groups.dimensions import on_each_dimension
from ogive_engine.diagnose.groups.mantel_haenszel import mantel_haenszel
from ogive_engine.diagnose.items.classical import classical
from ogive_engine.diagnose.items.distractors import distractors
from ogive_engine.diagnose.items.fit import conditional_fit, item_fit
from ogive_engine.diagnose.items.s_x2 import s_x2
from ogive_engine.diagnose.pairs.m2 import m2
from ogive_engine.diagnose.pairs.q3 import q3
from ogive_engine.diagnose.pairs.ties import tie_message, tied_sets, untied_share
from ogive_engine.diagnose.persons import person_fit
from ogive_engine.diagnose.rasch.bootstrap import bootstrap
from ogive_engine.diagnose.rasch.equal_slopes import equal_slopes
from ogive_engine.diagnose.rasch.martin_loef import martin_loef
from ogive_engine.diagnose.rasch.splits import andersen, between_groups, score_groups
from ogive_engine.diagnose.rasch.wald import wald
from ogive_engine.diagnose.raters import rater_fit
from ogive_engine.diagnose.validity import is_valid, require_valid
from ogive_engine.errors import InputError
from ogive_engine.progress import Progress, silent
from ogive_engine.schema.diagnostics import DiagnosticName

_log = logging.getLogger(__name__)

_ALLOW_FOR_CLUSTERS = "dif", "too_easy", "too_hard"  # in their own tests
# Where two raise the same flag on an item, the earlier one words it.
DIAGNOSTICS: dict[DiagnosticName, Callable[[Case], Finding]] = {
    "classical": classical,
    "distractors": distractors,
    "conditional_fit": conditional_fit,
    "item_fit": item_fit,
    "s_x2": s_x2,
    "person_fit": person_fit,
    "rater_fit": rater_fit,
    "andersen": andersen,
    "bootstrap": bootstrap,
    "wald": wald,
    "score_groups": score_groups,
    "groups": between_groups,
    "martin_loef": martin_loef,
    "equal_slopes": equal_slopes,
    "m2": m2,
    "q3": q3,
    "dif": on_each_dimension(dif),
    "mantel_haenszel": on_each_dimension(mantel_haenszel),
}


def with_diagnostics(fields: dict[str, Any], case: Case, progress: Progress) -> dict[str, Any]:
    """The fields of a `Calibration`, whose `items` are filled in where they are."""
    findings, skipped = _examine(case, progress)
    items, tests, columns = fields["items"], {}, []
    for name, finding in findings.items():
        fields = fields | finding.result
        if finding.test:
            tests["andersen" if name == "bootstrap" else name] = finding.test
        for field, values in finding.items.items():
            if isinstance(values, np.ndarray):
                values = np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]
            for at, value in zip(finding.positions.tolist(), values, strict=True):
                items[at][field] = value
        for at, own in finding.raters.items():
            fields["raters"][at] = fields["raters"][at].model_copy(update=own)
        columns += [
            pl.Series(field, np.where(np.isfinite(values), values, np.nan), nan_to_null=True)
            for field, values in finding.persons.items()
        ]
    with _guarded("flags", case, skipped):
        fields = fields | _flagged(fields, case, findings)
    notices = [notice for finding in findings.values() for notice in finding.notices]
    with _guarded("blanks", case, skipped):
        notices += blank_notices(case) if is_valid("blanks", case) else []
    return fields | {
        "warnings": [*fields["warnings"], *notices],
        "tests": tests,
        "skipped": skipped,
        "persons": fields["persons"].hstack(columns),
    }


def _flagged(
    fields: dict[str, Any], case: Case, findings: dict[DiagnosticName, Finding]
) -> dict[str, Any]:
    """Sets the items' flags, and gives the fields on tied items."""
    items, item_ids = fields["items"], case.fitted.submitted.item_ids
    raised, ties = blamed(case, findings, lambda sound: _examine(sound, silent)[0].values())
    sets = tied_sets(ties, item_ids)
    for tied in sets:
        raised.setdefault(item_ids.index(tied.items[0]), {})["local_dependence"] = tie_message(tied)
    for at, own in raised.items():
        items[at]["flags"] = shown_flags(own)
    precision = fields["precision"]
    if sets and precision.reliability and (share := untied_share(case, sets)) is not None:
        precision = precision.model_copy(
            update={"reliability_by_sets": share * precision.reliability}
        )
    return {"tied_sets": sets, "precision": precision}


def _examine(
    case: Case, progress: Progress
) -> tuple[dict[DiagnosticName, Finding], dict[str, str]]:
    findings: dict[DiagnosticName, Finding] = {}
    skipped: dict[str, str] = {}
    chosen = [name for name in DIAGNOSTICS if case.names is None or name in case.names]
    for done, name in enumerate(chosen):
        progress("diagnostics", done / len(chosen))
        with _guarded(name, case, skipped):
            require_valid(name, case)
            findings[name] = _under_clusters(DIAGNOSTICS[name](case), case)
    return findings, skipped


def _under_clusters(finding: Finding, case: Case) -> Finding:
    """Divides the z of each check by the root of its item's design effect (Rao and Scott)."""
    if case.responses.cluster is None or not finding.suspicions:
        return finding
    root = np.ones(case.fitted.submitted.n_items)
    root[case.positions] = np.sqrt(case.design_effects)
    widened = [
        one
        if one.code in _ALLOW_FOR_CLUSTERS
        else one._replace(p_value=ndtr(ndtri(one.p_value) / root[one.item]))
        for one in finding.suspicions
    ]
    return replace(finding, suspicions=widened)


@contextmanager
def _guarded(name: str, case: Case, skipped: dict[str, str]) -> Iterator[None]:
    """The estimates stand, whatever becomes of a check on them. `skipped` gets the reason."""
    try:
        with np.errstate(all="ignore"):  # what does not exist comes out as NaN, and then null
            yield
    except (Skipped, InputError) as reason:
        if case.is_named or not isinstance(reason, NotApplicable):
            skipped[name] = str(reason)
    except MemoryError:
        skipped[name] = "It needs more memory than there is."
    except Exception as error:
        _log.exception("The diagnostic %s failed", name)
        # A fault of ours, so the tests turn this warning into an error.
        warnings.warn(f"A diagnostic failed: {name}", RuntimeWarning, stacklevel=1)
        skipped[name] = f"It failed on these data ({type(error).__name__})."
