"""The last section: what was done, so that the analysis can be repeated and defended."""

from collections import defaultdict

from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.report.blocks import Section, section, written
from ogive_engine.report.reading import how_read
from ogive_engine.report.words import METHOD_NAMES, counted, model_name
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration

_SHOWN_ELSEWHERE = {
    "type",
    "anchors",
    "rater_anchors",
    "item_types",
    "reverse",
    "regression",
    "dimensions",
    "testlets",
}


def method(result: Result, summary: DatasetSummary | None) -> Section | None:
    options = result.model.model_dump(exclude=_SHOWN_ELSEWHERE, exclude_none=True)
    if options.get("method") != "jml":
        options.pop("bias_correction", None)
    ending = "converged" if result.converged else "not converged"
    facts = {
        "Model": model_name(result),
        "Options": ", ".join(f"{name} = {value}" for name, value in options.items()),
        "Estimation": f"{ending} after {counted(result.iterations, 'iteration')}",
        "Log likelihood": f"{result.log_likelihood:,.2f}",
        "Parameters": f"{result.n_parameters:,}",
        "AIC, BIC": f"{result.aic:,.1f}, {result.bic:,.1f}",
    }
    skipped: dict[str, list[str]] = defaultdict(list)
    if isinstance(result, Calibration):
        facts["Model"] += f", by {METHOD_NAMES[result.model.method or 'mml']}"
        facts |= {
            "Anchored items": f"{len(result.model.anchors):,}" if result.model.anchors else "",
            "Integration": (result.integration or "").replace("-", " "),
            "Standard errors": result.standard_errors or "not computed",
            "Monte Carlo error": written(result.monte_carlo_error, ".4f"),
            "Person scores": result.scoring.upper(),
        }
        for name, reason in result.skipped.items():
            skipped[reason].append(name)
    facts = (how_read(summary, 12) if summary else {}) | facts
    return section(
        "Data and method",
        {label: value for label, value in facts.items() if value},
        "These diagnostics did not run:" if skipped else None,
        {", ".join(names): reason for reason, names in skipped.items()},
    )
