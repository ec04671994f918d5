"""`ogive calibrate`. Expected figures come from the library, called directly."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from typing import get_args

import polars as pl
import pytest
from typer.testing import CliRunner

from ogive_cli.calibrate.apart import read_apart
from ogive_cli.calibrate.command import calibrate as command
from ogive_cli.main import app
from ogive_engine import InputError, calibrate
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions
from ogive_engine.schema.request import Model
from ogive_store.calibrations import CalibrationOrder
from tests.support.reports import AWKWARD_IDS, EXAMPLES, Report
from tests.support.samples import matrix


@pytest.fixture(autouse=True)
def in_a_folder_with_the_examples(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def ogive(arguments, status=0):
    words = ["calibrate", *arguments.split()]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [
            sys.executable,
            "-X",
            "importtime",
            "-c",
            "from ogive_cli.main import app; app()",
            "--help",
        ],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "calibrate" in done.stdout
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"numba", "numpy", "polars", "matplotlib", "sqlalchemy"}


def test_every_option_of_the_api_is_an_option_of_the_command():
    shapes = [ReadOptions, CalibrationOrder, *get_args(get_args(Model)[0])]
    fields = {name for shape in shapes for name in shape.model_fields} - {"type"}
    assert fields <= set(inspect.signature(command).parameters)


def test_json_is_the_librarys_result_and_alone_on_standard_output():
    printed = ogive(
        "quiz.csv --json --group class --model rasch --method jml --no-bias-correction "
        "--exclude-items q07 --exclude-items q12 --diagnostics classical,item_fit"
    )
    expected = calibrate(
        read_file("quiz.csv", ReadOptions(group="class")),
        {"type": "rasch", "method": "jml", "bias_correction": False},
        exclude_items=["q07", "q12"],
        diagnostics=["classical", "item_fit"],
    )
    assert json.loads(printed.stdout) == json.loads(expected.model_dump_json())
    assert "10,000 responses of 500 persons to 20 items" in printed.stderr


def test_table_verdict_report_and_exports_agree(tmp_path):
    printed = ogive(
        "quiz_choices.csv --key quiz_key.json --group class "
        "--report report.html --items-out items.csv --persons-out persons.parquet"
    ).stdout
    report, items = Report((tmp_path / "report.html").read_text("utf-8")), pl.read_csv("items.csv")
    assert report.headline in printed
    assert re.search(r"^ ?q07 .* key may be wrong", printed, re.MULTILINE)
    for name, difficulty in items["id", "difficulty"].rows():
        assert re.search(rf"^ ?{name} +500 +\d+% +{difficulty:z.2f} ", printed, re.MULTILINE)
    assert pl.read_parquet("persons.parquet")["id"].equals(pl.read_csv("quiz.csv")["student"])


def test_exported_items_go_back_in_as_anchors():
    first = json.loads(ogive("quiz.csv --json --diagnostics none --items-out items.csv").stdout)
    again = json.loads(ogive("quiz.csv --json --diagnostics none --anchors items.csv").stdout)
    assert {item["status"] for item in again["items"]} == {"anchored"}
    assert again["log_likelihood"] == pytest.approx(first["log_likelihood"], abs=1e-4)


def test_a_mixture_takes_several_sizes():
    printed = ogive("quiz.csv --model rasch-mixture --classes 1,2 --starts 2").stdout
    assert "Of the numbers tried (1, 2)" in printed
    assert re.search(r"^ ?q20 +500 ", printed, re.MULTILINE)


def test_ids_are_neither_markup_nor_escapes(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    pl.DataFrame(matrix(200, 6), AWKWARD_IDS, orient="row").write_parquet("odd.parquet")
    table, as_json = ogive("odd.parquet"), ogive("odd.parquet --json")
    assert "[red]x[/blue]" in table.stdout
    assert r"\x1b[2J\x9b1m\x07" in table.stdout
    assert not re.search("\x1b\\[2J|[\x07\x9b]", table.output + as_json.output)
    assert [item["id"] for item in json.loads(as_json.stdout)["items"]] == AWKWARD_IDS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "'absent.csv': No such file"),
        ("quiz_choices.csv", "--key"),
        ("quiz.csv --key absent.json", "'absent.json': No such file"),
        ("quiz.csv --key quiz.csv", "needs a column 'item'"),
        ("quiz.csv --person pupil", "--person names the column 'pupil'"),
        ("quiz.csv --model 5pl", "--model: choose one of 'rasch'"),
        ("quiz.csv --method cml", "--method: Input should be 'mml' or 'mcem'"),
        ("quiz.csv --classes 2", "--classes does not apply to the model '2pl'"),
        ("quiz.csv --model rasch-mixture --classes 0", "--classes: Input should be greater"),
        ("quiz.csv --model rasch-mixture --plausible-values 2", "--plausible-values"),
        ("quiz.csv --diagnostics anderson", "--diagnostics: Input should be 'classical'"),
        ('quiz.csv --priors {"slope":1}', "--priors (slope)"),
        ("quiz.csv --anchors quiz_key.json", "no item parameters"),
        ("quiz.csv --items-out items.txt", "must end in .csv or .parquet"),
        ("quiz.csv --report absent/report.html", "folder"),
        ("quiz.csv --persons-out p.csv --diagnostics none", "--diagnostics none"),
        ("quiz.csv --items-out ./quiz.csv", "already an input"),
        ("quiz.csv --items-out out.csv --persons-out out.csv", "already an input or output"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(arguments, message, tmp_path):
    done = ogive(arguments, status=1)
    assert done.stdout == ""
    assert done.stderr.splitlines()[-1].startswith("Error: ")
    assert message in done.stderr.splitlines()[-1]
    assert (tmp_path / "quiz.csv").read_bytes() == (EXAMPLES / "quiz.csv").read_bytes()


def test_a_second_value_of_an_option_that_takes_one_is_refused():
    assert "given twice" in ogive("quiz.csv --group a --group=b", status=2).output


def abort(path):
    os.abort()


def test_a_decoder_that_aborts_does_not_take_the_command_with_it():
    pl.read_csv("quiz.csv").write_parquet("quiz.parquet")
    assert "10,000 responses" in ogive("quiz.parquet --diagnostics none").stderr
    with pytest.raises(InputError, match="damaged"):
        read_apart(abort, "quiz.parquet")


def test_an_item_sheet_fills_the_key_and_the_models_options(tmp_path):
    key = json.loads((tmp_path / "quiz_key.json").read_text())
    rows = [f"{item},{right},{'story' * (n < 3)}" for n, (item, right) in enumerate(key.items())]
    (tmp_path / "sheet.csv").write_text("\n".join(["item,key,testlet", *rows]))
    done = ogive("quiz_choices.csv --item-sheet sheet.csv --diagnostics none --json")
    assert json.loads(done.stdout)["model"]["testlets"] == {"story": list(key)[:3]}
    twice = ogive("quiz_choices.csv --item-sheet sheet.csv --key quiz_key.json", status=1)
    assert "--key is also in --item-sheet" in twice.stderr


def test_a_plain_fit_loads_no_library_that_it_does_not_need():
    script = (
        "import sys; from ogive_cli.main import app;"
        "app(['calibrate', 'quiz.csv'], standalone_mode=False);"
        "assert not {'jinja2', 'matplotlib', 'scipy.optimize', 'scipy.stats'} & set(sys.modules)"
    )
    assert b"need a look" in subprocess.check_output([sys.executable, "-c", script])
