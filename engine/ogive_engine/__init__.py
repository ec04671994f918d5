"""Ogive's engine: a plain library that takes responses to a calibration and a report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ogive_engine.calibration import calibrate
    from ogive_engine.data.responses import Responses
    from ogive_engine.errors import InputError
    from ogive_engine.predict.predictor import Predictor
    from ogive_engine.predict.state import LearnerState
    from ogive_engine.report.page import render_report
    from ogive_engine.score.scorer import Scorer

__all__ = [
    "InputError",
    "LearnerState",
    "Predictor",
    "Responses",
    "Scorer",
    "calibrate",
    "render_report",
]

_HOMES = {
    "InputError": "errors",
    "LearnerState": "predict.state",
    "Predictor": "predict.predictor",
    "Responses": "data.responses",
    "Scorer": "score.scorer",
    "calibrate": "calibration",
    "render_report": "report.page",
}


def __getattr__(name: str) -> Any:
    # On demand, so that a process that only needs the schema or the reader never loads numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
