"""Runs the diagnostics, and puts what they find among the fields of a result."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, NotApplicable, Skipped
from ogive_engine.diagnose.flags import raise_flags
from ogive_engine.diagnose.groups.dif import dif
from ogive_engine.diagnose.groups.mantel_haenszel import mantel_haenszel
from ogive_engine.diagnose.items.classical import classical
from ogive_engine.diagnose.items.distractors import distractors
from ogive_engine.diagnose.items.fit import conditional_fit, item_fit
from ogive_engine.diagnose.items.s_x2 import s_x2
from ogive_engine.diagnose.m2 import m2
from ogive_engine.diagnose.pairs import q3
from ogive_engine.diagnose.persons import person_fit
from ogive_engine.diagnose.rasch.bootstrap import bootstrap
from ogive_engine.diagnose.rasch.equal_slopes import equal_slopes
from ogive_engine.diagnose.rasch.martin_loef import martin_loef
from ogive_engine.diagnose.rasch.splits import andersen, between_groups, score_groups, wald
from ogive_engine.errors import InputError
from ogive_engine.progress import Progress
from ogive_engine.schema.diagnostics import DiagnosticName

_log = logging.getLogger(__name__)

# Where two raise the same flag on an item, the earlier one words it.
DIAGNOSTICS: dict[DiagnosticName, Callable[[Case], Finding]] = {
    "classical": classical,
    "distractors": distractors,
    "conditional_fit": conditional_fit,
    "item_fit": item_fit,
    "s_x2": s_x2,
    "person_fit": person_fit,
    "andersen": andersen,
    "bootstrap": bootstrap,
    "wald": wald,
    "score_groups": score_groups,
    "groups": between_groups,
    "martin_loef": martin_loef,
    "equal_slopes": equal_slopes,
    "m2": m2,
    "q3": q3,
    "dif": dif,
    "mantel_haenszel": mantel_haenszel,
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
        columns += [
            pl.Series(field, np.where(np.isfinite(values), values, np.nan), nan_to_null=True)
            for field, values in finding.persons.items()
        ]
    suspicions = [one for finding in findings.values() for one in finding.suspicions]
    for at, flags in raise_flags(suspicions).items():
        items[at]["flags"] = flags
    return fields | {
        "tests": tests,
        "skipped": skipped,
        "persons": fields["persons"].hstack(columns),
    }


def _examine(case: Case, progress: Progress) -> tuple[dict[str, Finding], dict[str, str]]:
    findings: dict[str, Finding] = {}
    skipped: dict[str, str] = {}
    chosen = [name for name in DIAGNOSTICS if case.names is None or name in case.names]
    for done, name in enumerate(chosen):
        progress("diagnostics", done / len(chosen))
        try:
            with np.errstate(all="ignore"):  # what does not exist comes out as NaN, and then null
                findings[name] = DIAGNOSTICS[name](case)
        except (Skipped, InputError) as reason:
            if case.is_named or not isinstance(reason, NotApplicable):
                skipped[name] = str(reason)
        except MemoryError:
            skipped[name] = "It needs more memory than there is."
        except Exception as error:  # the estimates stand, whatever becomes of a check on them
            _log.exception("The diagnostic %s failed", name)
            # A fault of ours, so the tests turn this warning into an error.
            warnings.warn(f"A diagnostic failed: {name}", RuntimeWarning, stacklevel=1)
            skipped[name] = f"It failed on these data ({type(error).__name__})."
    return findings, skipped
