"""Reads, fits, writes and prints, and words whatever goes wrong."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import typer
from pydantic import ValidationError

import ogive_engine
from ogive_cli.calibrate import orders, outputs, scoring
from ogive_cli.calibrate.apart import read_apart
from ogive_cli.calibrate.terminal import Terminal
from ogive_engine.errors import InputError, name_some, quoted
from ogive_engine.export.calibrations import read_calibration
from ogive_engine.read.file import read_file
from ogive_engine.schema.links import LinkOptions


def run(options: orders.Given, work: Callable[[orders.Given, Terminal], None]) -> None:
    terminal = Terminal(options)
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    try:
        work(given, terminal)
    except InputError as error:
        _stop(terminal, error.message)
    except ValidationError as invalid:
        _stop(terminal, _first_fault(invalid.errors(), given))
    except BrokenPipeError:
        raise  # as in `| head`; typer ends quietly
    except OSError as error:
        name = error.filename and quoted(str(error.filename))
        _stop(terminal, f"{name}: {error.strerror}." if name else str(error))
    except MemoryError:
        _stop(terminal, "The data do not fit in this machine's memory. Use a sample of persons.")


def calibrate_file(given: orders.Given, terminal: Terminal) -> None:
    file, paths = Path(given["file"]), outputs.planned(given)
    given, unread = orders.with_item_sheet(given)
    if unread:
        terminal.remark(f"Note: Not read from `item_sheet`: {name_some(unread)}.", "yellow")
    reading, request = orders.reading(given), orders.request(given)
    with terminal.progress("reading"):
        dataset = read_apart(read_file, file, reading)
    terminal.show_reading(dataset.summary)
    outputs.require_skills(given, dataset)
    request = orders.with_covariates_as_read(request, dataset.summary.covariates)
    with terminal.progress("starting") as progress:
        result = ogive_engine.calibrate(
            dataset,
            **dict(request),
            exclude_items=given.get("exclude_items", ()),
            exclude_persons=given.get("exclude_persons", ()),
            progress=progress,
        )
        progress("writing", 0)
        outputs.write(paths, result, typer.format_filename(file.name), dataset.summary)
        outputs.write_learners(paths, result, dataset, given)
    terminal.show(result, as_json=given["json"])
    terminal.show_written(paths.values())


def score_file(given: orders.Given, terminal: Terminal) -> None:
    result, path = scoring.saved_result(given), outputs.planned(given)["persons_out"]
    reading = orders.reading(orders.with_item_sheet(given)[0])
    with terminal.progress("reading"):
        dataset = read_apart(read_file, Path(given["file"]), reading)
    terminal.show_reading(dataset.summary)
    if result.raters and "rater" not in dataset.cells:
        terminal.remark("Note: Without `rater`, all is scored as by an average rater.", "yellow")
    outputs.write_persons(path, scoring.scored(dataset, result, given))
    terminal.show_written([path])


def link_files(given: orders.Given, terminal: Terminal) -> None:
    paths = outputs.planned(given)
    moved, reference = (read_apart(read_calibration, given[name]) for name in ("file", "reference"))
    options = {name: given[name] for name in LinkOptions.model_fields}
    linking = ogive_engine.link_calibrations(
        moved, reference, exclude_items=given.get("exclude_items", ()), **options
    )
    outputs.write_tables(paths, linking)
    terminal.show(linking, as_json=given["json"])
    terminal.show_written(paths.values())


def _first_fault(faults: list[Any], given: orders.Given) -> str:
    # An option that takes a word or a list fails in both forms, and the deeper fault says more.
    fault = max(faults, key=lambda fault: len(fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return f"{message}."
    option, *inside = (
        fault["loc"][2:] or fault["loc"] if fault["loc"][0] == "model" else fault["loc"]
    )
    if fault["type"] == "extra_forbidden" and not inside:
        return f"`{option}` does not apply to the model {given['model']!r}. Leave it out."
    if fault["type"] == "union_tag_invalid":
        return f"`{option}`: choose one of {fault['ctx']['expected_tags']}."
    place = f" ({inside[-1]})" if option in ("priors", "key", "scale", "cuts") and inside else ""
    return f"`{option}`{place}: {message}."


def _stop(terminal: Terminal, message: str) -> NoReturn:
    terminal.remark(f"Error: {message}", "red")
    raise typer.Exit(1)
