"""Words how a file was read."""

from ogive_engine.errors import list_some, name_some, quoted
from ogive_engine.read.dataset import DatasetSummary

_FORMATS = {
    "csv": "text table",
    "xlsx": "Excel workbook",
    "xls": "Excel workbook",
    "sav": "SPSS file",
    "parquet": "Parquet file",
    "jsonl": "JSON Lines",
    "inline": "sent with the request",
}
_LAYOUTS = {
    "wide": "a column per item",
    "long": "a row per response",
    "items-in-rows": "a row per item",
}


def how_read(summary: DatasetSummary, most: int = 40) -> dict[str, str]:
    """Labels and their values. `most` bounds each list of names."""
    form = [
        summary.platform and f"{summary.platform.replace('-', ' ').title()} export",
        _FORMATS[summary.format],
        summary.sheet and f"sheet {quoted(summary.sheet)}",
        _LAYOUTS[summary.layout],
        (summary.header_row or 0) > 1 and f"column names in row {summary.header_row}",
    ]
    left_out = [f"{quoted(left.column)} ({left.reason})" for left in summary.left_out]
    rows = "rows with counts" if "count" in summary.columns else "persons"
    facts = {
        "Read": f"{summary.n_responses:,} responses of {summary.n_persons:,} {rows} "
        f"to {summary.n_items:,} items",
        "Form": ", ".join(part for part in form if part),
        "Columns": ", ".join(
            f"{' + '.join(map(quoted, summary.joined.get(role, [name])))} as {role}"
            for role, name in summary.columns.items()
        ),
        "Covariates": name_some(summary.covariates, most),
        "Items": list_some([*map(quoted, summary.first_items)], most, summary.n_items),
        "Left out": ", ".join(left_out[:most] + ["…"] * (len(left_out) > most)),
    }
    return {label: value for label, value in facts.items() if value}
