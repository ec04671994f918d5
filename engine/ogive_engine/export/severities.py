"""Raters' severities from an earlier result, as the `rater_anchors` of a new one."""

from pathlib import Path
from typing import Any

from ogive_engine.errors import InputError
from ogive_engine.export.saved import SavedTable, saved_json


def read_severities(path: str | Path) -> Any:
    """From exported raters, or from the JSON of a job, a result or the option itself."""
    found = saved_json(Path(path))
    if found is None:
        found = _raters_in_table(Path(path))
    elif isinstance(found, dict) and "model" in found:
        found = found.get("raters")
    if not found:
        raise InputError(
            "invalid_rater_anchors",
            "`rater_anchors` holds no severities. Give a result with raters, as JSON, or a table "
            "with the columns `id` and `severity`, as `raters_out` writes it.",
        )
    return found


def _raters_in_table(path: Path) -> list[dict[str, Any]]:
    table = SavedTable.read(path, ("id", "rater"))
    if table is None or "severity" not in table.names:
        return []
    severities = table.numbers(table.names.index("severity"), "invalid_rater_anchors")
    return [{"id": table.ids[row], "severity": severity} for row, severity in severities.items()]
