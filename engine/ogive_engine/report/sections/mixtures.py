"""The sections on latent classes and on logistic mixtures."""

from itertools import combinations
from operator import itemgetter
from types import SimpleNamespace

from ogive_engine.report.blocks import Column, Gallery, Section, Table, section, written
from ogive_engine.report.figures import classes, components
from ogive_engine.report.figures.canvas import MOST_LABELS
from ogive_engine.report.sections.calibration import SOME_CURVES
from ogive_engine.report.tables import classes_have_slopes, main_table
from ogive_engine.schema.latent_classes import LatentClassFit
from ogive_engine.schema.logistic_mixtures import LogisticMixtureFit
from ogive_engine.schema.mixtures import Candidate, MixtureFit

MOST_PAIRED_COLUMNS = 4


def of_classes(result: LatentClassFit) -> list[Section | None]:
    shown, only = _most_separating(result, MOST_LABELS)
    curved, only_curved = _most_separating(result, SOME_CURVES)
    sizes = [
        Column("Class", "number", "d"),
        Column("Share", "group.weight", ".1%"),
        Column("SE", "group.se_weight", ".1%"),
        Column("Persons", "group.n", ",.0f"),
    ]
    rows = [SimpleNamespace(number=n, group=group) for n, group in enumerate(result.classes, 1)]
    rival = {}
    if one := result.one_class_2pl:
        rival["One 2PL population"] = (
            f"log likelihood {one.log_likelihood:,.1f}, {one.n_parameters:,} parameters, "
            f"BIC {one.bic:,.1f}"
        )
    words = (
        "The chance of a right answer against ability. Thin lines are the classes, in the colours "
        "above, and the thick line is their mix. "
    )
    if any(result.items[at].modality for at in curved):
        words += "Circles mark where it rises fastest. "
    words += only_curved
    is_mixed, has_slopes = len(result.classes) > 1, classes_have_slopes(result)
    return [
        section(
            "Class profiles",
            Table.of(rows, sizes),
            only,
            classes.profile(result, shown, "proportion_correct"),
            classes.profile(result, shown, "difficulty"),
            classes.profile(result, shown, "discrimination") if has_slopes else None,
        ),
        section("How many classes", _candidates(result, "Classes"), rival),
        section("Items", "The numbers in the headings are the classes.", main_table(result)),
        section(
            "Mixed curves",
            words,
            Gallery(classes.mixed_curves(result, curved) if is_mixed else []),
            classes.bimodal_region(result),
        ),
    ]


def _most_separating(result: LatentClassFit, most: int) -> tuple[list[int], str]:
    """Their positions, and a remark if they are not all."""
    ranked = sorted(range(len(result.items)), key=lambda at: -(result.items[at].separation or 0))
    remark = f"Of {len(ranked):,} items, the {most} that separate the classes most are shown."
    return sorted(ranked[:most]), remark if len(ranked) > most else ""


def of_components(result: LogisticMixtureFit) -> list[Section | None]:
    n_columns = len(result.columns)
    pairs = combinations(range(min(n_columns, MOST_PAIRED_COLUMNS)), 2)
    words = "Contours enclose 20, 40, 60, 80 and 95% of the fit, and numbers mark the components."
    if result.histograms:
        words += " Grey is the data."
    if result.modes:
        words += " Stars are the modes."
    if result.ridgelines:
        words += " Orange lines are the ridgelines, on which the modes of two components lie."
    if n_columns > 2:
        words += " Each picture is a projection, here of up to the first four columns."
    modes = [Column(name, itemgetter(at), "#.5g") for at, name in enumerate(result.columns)]
    facts = {}
    if found := result.conditioning:
        facts = {
            "Condition number, constrained": written(found.constrained, ",.1f") or "singular",
            "Condition number, EM-equivalent": written(found.em_equivalent, ",.1f") or "singular",
            "Error left by one EM step": written(found.em_rate, ".1%"),
        }
    paths = [components.elevation(result), components.conditioning(result)]
    return [
        section(
            "Contours",
            words,
            Gallery([components.density(result, [*pair]) for pair in pairs], is_small=False),
        ),
        section(
            "Each column",
            "The thick line is the fitted density, and the coloured lines are its components.",
            Gallery([components.density(result, [at]) for at in range(n_columns)], is_small=False),
        ),
        section("Components", main_table(result), Table.of(result.modes or [], modes, "Modes")),
        section("How many components", _candidates(result, "Components")),
        section(
            "Ridgelines and conditioning", Gallery([p for p in paths if p], is_small=False), facts
        ),
    ]


def _candidates(result: MixtureFit, noun: str) -> Table:
    def remarks(fit: Candidate) -> list[str]:
        said = {
            "chosen": fit.chosen,
            "not converged": not fit.converged,
            "one is empty": fit.emptied,
        }
        return [remark for remark, applies in said.items() if applies]

    columns = [
        Column(noun, "size", "d"),
        Column("Log likelihood", "log_likelihood", ",.1f"),
        Column("Parameters", "n_parameters", ","),
        Column("AIC", "aic", ",.1f"),
        Column("BIC", "bic", ",.1f", "The lowest is the best."),
        Column("Starts", "starts", "d"),
        Column("Continued", "continued", "d"),
        Column("Agreed", "reached_best", "d", "The continued starts that reached this fit."),
        Column("Remarks", remarks, ""),
    ]
    return Table.of(result.candidates, columns, mark=lambda candidate: candidate.chosen)
