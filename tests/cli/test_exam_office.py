"""Runs the manual's year at an exam office, and checks it against how the files were simulated."""

import json
import re
import shlex
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from ogive_cli.main import app

ROOT = Path(__file__).parents[2]


def ogive(arguments, status=0):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def test_the_manuals_year(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    manual, printed = (ROOT / "docs/exam-office.md").read_text(), []
    for command in re.findall(r"```sh\nogive (.*?)```", manual, re.DOTALL):
        arguments, _, file = command.replace("\\\n", "").partition(">")
        printed.append(" ".join(ogive(shlex.split(arguments)).stdout.split()))
        if file:
            Path(file.strip()).write_text(printed[-1])

    _, checks, link, _ = printed
    assert "Use '2pl + item_types'" in checks
    assert "the flagged items are 'q28', 'q30'" in checks
    assert "By 'sex', no item is found" in checks
    assert re.findall(r"(q\d+) \S+ \S+ dropped", link) == ["q17"]
    assert "'pass' took 14 marks, which equal 12.0 now (95% from 11.5 to 12.4)" in link

    grades, result = pl.read_csv("grades.csv"), json.loads(Path("2027.json").read_text())
    assert len(grades) == 800
    assert ((grades["level"] != "below") == (grades["raw_score"] >= 12)).all()
    assert ((grades["level"] == "merit") == (grades["scale_score"] >= 600)).all()
    assert grades["scale_score"].mean() == pytest.approx(520, abs=10)  # 0.2 SD abler
    assert [group["group"] for group in result["classification"]["groups"]] == ["english", "other"]
    for file, titles in (
        ("checks.html", ["Models compared", "Fairness by language"]),
        ("grades.html", ["Grades", "From marks to grades"]),
    ):
        assert all(title in Path(file).read_text() for title in titles)

    for command, words in (
        ("link grades.csv 2026.json", "is not a calibration"),
        ("link 2027.csv linked.csv --items-out linked.csv", "already an input"),
        ("calibrate examples/quiz.csv --cuts pass=0,5", "takes pairs"),
    ):
        assert words in " ".join(ogive(command.split(), 1).stderr.split())


def test_grades_on_a_drifted_anchor_are_warned_of_beside_the_json(tmp_path):
    def year(number, *options):
        sheets, items = (f"{ROOT}/examples/exam_{number}{end}.csv" for end in ("", "_items"))
        return ogive(["calibrate", sheets, "--item-sheet", items, "--json", *options])

    (last := tmp_path / "last.json").write_text(year(2026).stdout)
    done = year(2027, "--anchors", str(last), "--cuts", "pass=0", "--dif", "Sex")
    assert "anchors that have drifted: 'q17'" in " ".join(done.stderr.split())
    assert [found["covariate"] for found in json.loads(done.stdout)["fairness"]] == ["sex"]
