"""`ogive calibrate` with raters, covariates, testlets and mixed items."""

import json

import polars as pl
import pytest
from typer.testing import CliRunner

from ogive_cli.main import app
from tests.support.learners import course
from tests.support.reports import Report
from tests.support.samples import wide_csv
from tests.support.structures import SEVERITY, STRANDS, marked, mixed, strands


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ogive(arguments, *more, status=0):
    done = CliRunner().invoke(app, ["calibrate", *arguments.split(), *more], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def test_raters_are_printed_and_written():
    pl.DataFrame(marked()).write_csv("essays.csv")
    printed = ogive("essays.csv --model pcm --rater rater --raters-out raters.parquet").stdout
    raters = pl.read_parquet("raters.parquet")
    assert raters["id"].to_list() == [*SEVERITY]
    assert f"{raters['severity'][2]:+.2f}" in printed
    assert "'cy' is the harshest and 'ann' the mildest" in printed
    assert "needs --rater" in ogive("essays.csv --raters-out raters.csv", status=1).stderr


def test_coefficients_and_testlets_are_printed():
    rows, covariates = strands()
    pl.read_csv(wide_csv(rows)).hstack(pl.DataFrame(covariates)).write_csv("exam.csv")
    printed = ogive(
        "exam.csv --model rasch --regression hours --regression school --coefficients-out c.csv",
        f"--testlets={json.dumps({'passage': STRANDS['verbal']})}",
    ).stdout
    assert pl.read_csv("c.csv")["term"].to_list() == ["hours", "school=west"]
    assert "school=west" in printed
    assert "strongly tied within 'passage'" in printed


@pytest.mark.parametrize("export", ["items.csv", "items.parquet", "items.json"])
def test_mixed_and_reversed_items_are_anchors_with_no_other_option(export, tmp_path):
    rows, model = mixed()
    (tmp_path / "survey.csv").write_bytes(wide_csv(rows))
    printed = ogive(
        "survey.csv --model gpcm --reverse q4 --json --diagnostics none",
        f"--item-types={json.dumps(model['item_types'])}",
        f"--items-out={export.replace('json', 'csv')}",
    ).stdout
    (tmp_path / "items.json").write_text(printed)
    free = json.loads(printed)
    held = json.loads(
        ogive(f"survey.csv --model gpcm --anchors {export} --json --report r.html").stdout
    )
    assert {item["status"] for item in held["items"]} == {"anchored"}
    assert held["log_likelihood"] == pytest.approx(free["log_likelihood"], abs=1e-2)
    assert (held["model"]["item_types"], held["model"]["reverse"]) == (model["item_types"], ["q4"])
    report = Report((tmp_path / "r.html").read_text("utf-8"))
    assert "Displacement" in report.texts["button"]
    assert next(row for row in report.rows if row[:1] == ["q4"])[1:3] == ["gpcm", "reversed"]


def test_a_saved_result_scores_new_work_and_lends_its_raters(tmp_path):
    records = pl.DataFrame(marked())
    records.write_csv("essays.csv")
    records.head(12).write_csv("few.csv")
    records.filter(rater="=bob").write_csv("bob.csv")
    model = "--model pcm --rater rater"
    saved = ogive(f"essays.csv {model} --json --persons-out all.csv --raters-out raters.csv").stdout
    (tmp_path / "saved.json").write_text(saved)

    ogive("few.csv --rater rater --score-with saved.json --persons-out few_scores.csv")
    expected = pl.read_csv("all.csv")["ability"][:2].to_list()
    assert pl.read_csv("few_scores.csv")["ability"].to_list() == pytest.approx(expected, abs=1e-4)
    for options, fault in {
        "saved.json": "needs --persons-out",
        "saved.json --persons-out p.csv --model 2pl": "Leave out --model",
        "raters.csv --persons-out p.csv": "takes the whole result",
    }.items():
        assert fault in ogive(f"few.csv --score-with {options}", status=1).stderr

    held = f"bob.csv {model} --anchors saved.json --json --rater-anchors"
    for file in "raters.csv", "saved.json":
        (rater,) = json.loads(ogive(f"{held} {file}").stdout)["raters"]
        assert rater["severity"] == pytest.approx(json.loads(saved)["raters"][1]["severity"])
    assert "holds no severities" in ogive(f"{held} all.csv", status=1).stderr


def test_reversed_ratings_are_told_their_option():
    pl.read_csv(wide_csv(mixed()[0])).write_csv("ratings.csv")
    assert "name it under --reverse" in ogive("ratings.csv --model pcm").stdout


def test_learners_paths_and_mastery_are_written():
    log = pl.DataFrame(course(skill_sd=0.8).columns).with_columns(person=pl.format("p{}", "person"))
    log.write_csv("log.csv")
    ogive(
        "log.csv --model rasch --time time --exclude-persons p1 --persons-out persons.csv",
        *("--paths-out", "paths.csv", "--mastery-out", "mastery.parquet"),
    )
    kept, paths = log.filter(pl.col("person") != "p1"), pl.read_csv("paths.csv")
    assert paths.select("person", "item", "score").equals(kept.select("person", "item", "score"))
    ends = paths.filter(n=30).join(pl.read_csv("persons.csv"), left_on="person", right_on="id")
    assert ends["ability"].to_list() == pytest.approx(ends["ability_right"].to_list(), abs=1e-3)
    mastery = pl.read_parquet("mastery.parquet").select("person", "skill", "n")
    assert sorted(mastery.rows()) == sorted(kept.group_by("person", "skill").len().rows())

    log.drop("skill").write_csv("plain.csv")
    assert "needs --skill" in ogive("plain.csv --time time --mastery-out m.csv", status=1).stderr
    refused = ogive("log.csv --model rasch-mixture --paths-out p.csv", status=1)
    assert "a mixture lacks" in refused.stderr
