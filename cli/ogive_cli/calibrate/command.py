"""The command's options. They are passed on by name, and the engine checks their values."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _panel(title: str) -> Any:
    def option(metavar: str | None, help: str, *names: str) -> Any:
        return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=title)

    return option


_output, _read, _model, _run = map(_panel, ["Output", "Reading the file", "Model", "Calibration"])

Text = str | None
Texts = list[str] | None
Whole = int | None

_TYPES = (
    "rasch, pcm, rsm, 1pl, 2pl, 3pl, 4pl, gpcm, grm, rasch-mixture, 2pl-mixture or "
    "logistic-mixture. Left out: 2pl."
)
_SIZES = "A number, or several to choose from by BIC, as in 1,2,3."


def calibrate(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="CSV, Excel, SPSS, Parquet or JSON Lines.")],
    json: Annotated[bool, _output(None, "Print the whole result as JSON.", "--json")] = False,
    report: Annotated[Path | None, _output("FILE", "Write the HTML report.")] = None,
    items_out: Annotated[Path | None, _output("FILE", "Write the items: .csv or .parquet.")] = None,
    persons_out: Annotated[Path | None, _output("FILE", "Write the persons' scores.")] = None,
    paths_out: Annotated[Path | None, _output("FILE", "Write ability after each answer.")] = None,
    mastery_out: Annotated[Path | None, _output("FILE", "Write ability by skill.")] = None,
    raters_out: Annotated[Path | None, _output("FILE", "Write the raters' severities.")] = None,
    coefficients_out: Annotated[Path | None, _output("FILE", "Write the regression.")] = None,
    model: Annotated[Text, _model("TYPE", _TYPES)] = None,
    method: Annotated[Text, _model("NAME", "cml, jml, mml or mcem.")] = None,
    link: Annotated[Text, _model("NAME", "logit or probit.")] = None,
    item_types: Annotated[Text, _model("JSON", 'Other types: {"q9": "gpcm"}.')] = None,
    reverse: Annotated[Texts, _model("ID", "An item that runs the other way; repeatable.")] = None,
    regression: Annotated[Texts, _model("COLUMN", "It predicts ability; repeatable.")] = None,
    ability: Annotated[Text, _model("NAME", "constant, changing or auto.")] = None,
    dimensions: Annotated[Text, _model("JSON", 'Abilities: {"algebra": ["q1", …], …}.')] = None,
    testlets: Annotated[Text, _model("JSON", 'Tied sets: {"passage": ["q1", …], …}.')] = None,
    design: Annotated[Text, _model("NAME", "fixed or adaptive. Left out: detected.")] = None,
    populations: Annotated[Text, _model("NAME", "auto, one or booklets.")] = None,
    reference_group: Annotated[Text, _model("LABEL", "The group that sets the scale.")] = None,
    anchors: Annotated[Path | None, _model("FILE", "Hold these exported items fixed.")] = None,
    rater_anchors: Annotated[Path | None, _model("FILE", "Hold these exported raters too.")] = None,
    priors: Annotated[Text, _model("JSON", "auto, none, or all the priors to use.")] = None,
    origin: Annotated[Text, _model("NAME", "What sets 0: items, persons or anchors.")] = None,
    bias_correction: Annotated[bool | None, _model(None, "Of JML. Left out: on.")] = None,
    max_score: Annotated[Whole, _model("N", "The highest real score.")] = None,
    max_iterations: Annotated[Whole, _model("N", "When to give up.")] = None,
    classes: Annotated[Text, _model("N", _SIZES)] = None,
    components: Annotated[Text, _model("N", _SIZES)] = None,
    starts: Annotated[Whole, _model("N", "Seeded starts of a mixture.")] = None,
    tolerance: Annotated[float | None, _model("X", "When a mixture has converged.")] = None,
    min_scale: Annotated[float | None, _model("X", "The floor on components' scales.")] = None,
    score_with: Annotated[Path | None, _run("FILE", "Only score, by this saved --json.")] = None,
    scoring: Annotated[Text, _run("NAME", "eap, wle, map, ml, or sum: by the total.")] = None,
    scale: Annotated[Text, _run("PAIRS", "Scale scores: intercept=500,slope=100.")] = None,
    cuts: Annotated[Text, _run("PAIRS", "Levels, on that scale: pass=450,merit=600.")] = None,
    compare: Annotated[Texts, _run("TYPE", "A rival model, or its JSON; repeatable.")] = None,
    dif: Annotated[
        Texts, _run("COLUMN", "Compare the items between its groups; repeatable.")
    ] = None,
    diagnostics: Annotated[Text, _run("NAMES", "auto, none, or names such as wald,m2.")] = None,
    plausible_values: Annotated[Whole, _run("N", "Posterior draws per person.")] = None,
    absentees: Annotated[Text, _run("NAME", "auto, or keep all-zero rows in the fit.")] = None,
    seed: Annotated[Whole, _run("N", "Of all that is random.")] = None,
    exclude_items: Annotated[Texts, _run("ID", "An item to leave out; repeatable.")] = None,
    exclude_persons: Annotated[Texts, _run("ID", "A person to leave out; repeatable.")] = None,
    person: Annotated[Texts, _read("COLUMN", "Person ids; repeat it for an id in parts.")] = None,
    item: Annotated[Texts, _read("COLUMN", "Item ids; repeat it for an id in parts.")] = None,
    score: Annotated[Text, _read("COLUMN", "Scores, in a long table.")] = None,
    time: Annotated[Text, _read("COLUMN", "What orders repeated answers.")] = None,
    event_id: Annotated[Text, _read("COLUMN", "Row ids, in a long table.")] = None,
    group: Annotated[Text, _read("COLUMN", "Groups, between which items are compared.")] = None,
    weight: Annotated[Text, _read("COLUMN", "Sampling weights.")] = None,
    count: Annotated[Text, _read("COLUMN", "How many persons a row stands for.")] = None,
    cluster: Annotated[Text, _read("COLUMN", "Each person's class or school.")] = None,
    covariates: Annotated[Texts, _read("COLUMN", "It describes the person; repeatable.")] = None,
    rater: Annotated[Text, _read("COLUMN", "Who gave the row's scores.")] = None,
    skill: Annotated[Text, _read("COLUMN", "Items' skills, in a long table.")] = None,
    ignore: Annotated[Texts, _read("COLUMN", "Leave it out; repeatable.")] = None,
    include: Annotated[Texts, _read("COLUMN", "It is an item; repeatable.")] = None,
    ignore_rows: Annotated[Texts, _read("ROW", "Leave it out; repeatable.")] = None,
    include_rows: Annotated[Texts, _read("ROW", "It is a person; repeatable.")] = None,
    ratings: Annotated[Texts, _read("WORD", "Each word of a scale, lowest first.")] = None,
    missing: Annotated[Texts, _read("CODE", "Means 'not observed'; repeatable.")] = None,
    blanks: Annotated[Text, _read("NAME", "missing, wrong or not-reached.")] = None,
    key: Annotated[Text, _read("FILE", 'Right answers: {"q1": "B"}, or a file of them.')] = None,
    item_sheet: Annotated[
        Path | None, _read("FILE", "Each item's key, type, maximum, reversed, dimension, testlet.")
    ] = None,
    key_row: Annotated[Whole, _read("ROW", "The row that holds the right answers.")] = None,
    repeats: Annotated[Text, _read("NAME", "The answer that counts: first or last.")] = None,
    layout: Annotated[Text, _read("NAME", "wide, long or items-in-rows.")] = None,
    header: Annotated[Whole, _read("ROW", "The row of column names; 0 for none.")] = None,
    sheet: Annotated[Text, _read("NAME", "A workbook's sheet.")] = None,
    separator: Annotated[Text, _read("MARK", "',', ';', '|', tab or space.")] = None,
    decimal: Annotated[Text, _read("MARK", "'.' or ','.")] = None,
    dates: Annotated[Text, _read("NAME", "day-first or month-first.")] = None,
    encoding: Annotated[Text, _read("NAME", "Such as cp1252. Left out: utf-8.")] = None,
) -> None:
    """Calibrates a file, with no server, and prints the items."""
    from ogive_cli.calibrate.run import calibrate_file, run, score_file

    if score_with:
        run(context.params, score_file)
    else:
        run(context.params | {"model": model or "2pl"}, calibrate_file)
