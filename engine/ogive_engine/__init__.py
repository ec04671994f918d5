"""Ogive's engine: a plain library that takes responses to a calibration and a report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ogive_engine.banks.log import Log
    from ogive_engine.banks.scale import Scale
    from ogive_engine.calibration import calibrate
    from ogive_engine.data.responses import Responses
    from ogive_engine.errors import InputError
    from ogive_engine.export.anchors import read_anchors
    from ogive_engine.link.linking import link_calibrations
    from ogive_engine.link.recalibration import recalibrate
    from ogive_engine.predict.predictor import Predictor
    from ogive_engine.predict.state import LearnerState
    from ogive_engine.read.dataset import Dataset
    from ogive_engine.read.file import read_file
    from ogive_engine.read.item_sheet import read_item_sheet
    from ogive_engine.read.options import ReadOptions
    from ogive_engine.report.page import render_report
    from ogive_engine.score.scorer import Scorer

__all__ = [
    "Dataset",
    "InputError",
    "LearnerState",
    "Log",
    "Predictor",
    "ReadOptions",
    "Responses",
    "Scale",
    "Scorer",
    "calibrate",
    "link_calibrations",
    "read_anchors",
    "read_file",
    "read_item_sheet",
    "recalibrate",
    "render_report",
]

_HOMES = {
    "Dataset": "read.dataset",
    "InputError": "errors",
    "LearnerState": "predict.state",
    "Log": "banks.log",
    "Predictor": "predict.predictor",
    "ReadOptions": "read.options",
    "Responses": "data.responses",
    "Scale": "banks.scale",
    "Scorer": "score.scorer",
    "calibrate": "calibration",
    "link_calibrations": "link.linking",
    "read_anchors": "export.anchors",
    "read_file": "read.file",
    "read_item_sheet": "read.item_sheet",
    "recalibrate": "link.recalibration",
    "render_report": "report.page",
}


def __getattr__(name: str) -> Any:
    # On demand, so that a process that only needs the schema or the reader never loads numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """For a notebook's completions."""
    return __all__
