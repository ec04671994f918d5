"""The section on rival models."""

from ogive_engine.report.blocks import Column, Section, Table, section
from ogive_engine.schema.comparison import ComparedModel
from ogive_engine.schema.results import Calibration


def of_models(result: Calibration) -> Section | None:
    if not (found := result.comparison):
        return None

    def note(row: ComparedModel) -> str | None:
        return (
            "approximate" if row.likelihood_ratio and row.likelihood_ratio.is_approximate else None
        )

    columns = [
        Column("Model", "name", ""),
        Column("Parameters", "n_parameters", ","),
        Column("Log likelihood", "log_likelihood", ",.1f", "Marginal, for every model."),
        Column("AIC", "aic", ",.1f"),
        Column("BIC", "bic", ",.1f"),
        Column("Held-out loss", "held_out_log_loss", ".4f", "Per response; lower is better."),
        Column("Against", "likelihood_ratio.against", "", "The model that is nested in this one."),
        Column("χ²", "likelihood_ratio.statistic", ",.1f", "Their likelihood ratio."),
        Column("df", "likelihood_ratio.df", ",.0f"),
        Column("p", "likelihood_ratio.p_value", "p"),
        Column("Note", note, ""),
    ]
    return section("Models compared", found.recommendation, Table.of(found.models, columns))
