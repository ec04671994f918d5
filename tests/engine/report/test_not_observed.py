"""A result says whom it counted, and what it passed over."""

import numpy as np
import polars as pl
import pytest

from benchmarks.workloads import simulate
from ogive_engine import Responses, calibrate, render_report
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions
from ogive_engine.report.verdict import verdict_on
from tests.support.reports import Report


def opens_with_blanks(result):
    return "blank" in verdict_on(result).headline


def as_file(scores, folder, **options):
    table = pl.DataFrame(scores, [f"q{at}" for at in range(scores.shape[1])]).fill_nan(None)
    table.with_row_index("person").write_csv(folder / "exam.csv")
    return read_file(folder / "exam.csv", ReadOptions(**options))


@pytest.fixture
def scores():
    return simulate((400, 12, "complete"), "rasch").matrix().astype(float)


@pytest.mark.parametrize("diagnostics", ["auto", "none"])
@pytest.mark.parametrize(
    "model", [{"type": "rasch"}, {"type": "2pl-mixture", "classes": 1}], ids=str
)
def test_a_matrix_has_its_blanks_counted_apart_from_its_minus_ones(scores, model, diagnostics):
    scores[:3, 0], scores[3:8, 1] = np.nan, -1
    result = calibrate(scores, model, diagnostics=diagnostics, exclude_persons=["400"])
    assert result.passed_over == {"blank": 3, "missing_code": 5}
    said = "Not counted: 3 blank cells, 5 codes for 'not observed'."
    assert said in Report(render_report(result)).texts["p"]


def test_records_have_their_repeats_counted(scores):
    person, item = (np.append(own, [0, 1, 2]) for own in np.indices(scores.shape))
    values = np.append(scores, [1, 1, np.nan])
    result = calibrate(Responses.from_records(person, item, values), {"type": "rasch"})
    assert result.passed_over == {"blank": 1, "repeat": 2}


def test_a_logistic_mixture_counts_its_gaps_and_its_report_names_nobody(tmp_path):
    values = np.random.default_rng(0).logistic(size=(300, 2))
    values[0], values[1:5, 1] = 500, np.nan
    model = {"type": "logistic-mixture", "components": 1}
    assert calibrate(values, model).passed_over == {"blank": 4}
    table = pl.DataFrame(values, ["x", "y"]).fill_nan(None)
    table.with_columns(person=pl.format("Ada{}", pl.int_range(300))).write_csv(tmp_path / "x.csv")
    dataset = read_file(tmp_path / "x.csv", ReadOptions())
    result = calibrate(dataset, model)
    assert result.passed_over == {"blank": 4}
    assert result.persons.filter("outlier")["id"].to_list() == ["Ada0"]
    assert "Ada0" not in render_report(result, summary=dataset.summary)


@pytest.mark.parametrize("model", ["rasch", "2pl"])
@pytest.mark.parametrize("pattern", ["skipped", "not reached"])
def test_the_verdict_opens_with_blanks_that_decide_the_order(scores, model, pattern, tmp_path):
    if pattern == "skipped":
        scores[(scores == 0) & (np.random.default_rng(0).random(scores.shape) < 0.4)] = np.nan
    else:
        scores[:100, 8:] = np.nan
    result = calibrate(as_file(scores, tmp_path), {"type": model})
    assert opens_with_blanks(result)
    assert verdict_on(result).sentences[0].startswith(f"{np.isnan(scores).sum():,} blanks")
    decided = calibrate(as_file(scores, tmp_path, blanks="wrong"), {"type": model})
    assert (opens_with_blanks(decided), decided.passed_over) == (False, {})


def test_a_stray_blank_is_counted_but_is_not_the_verdict(scores):
    scores[:2, 0] = np.nan
    assert not opens_with_blanks(calibrate(scores, {"type": "rasch"}))


@pytest.mark.parametrize("shape", [(900, 30, "booklets"), (600, 200, "log")])
def test_cells_that_were_not_shown_are_no_blanks(shape):
    sample = simulate(shape, "rasch")
    for data in sample.matrix(), sample.responses():
        assert not opens_with_blanks(calibrate(data, {"type": "rasch"}, diagnostics=[]))


def test_blanks_within_booklets_of_unequal_length_are_found(scores):
    scores[:200, :2], scores[200:, 8:] = np.nan, np.nan
    assert not opens_with_blanks(calibrate(scores, {"type": "rasch"}))
    scores[:15, 9:] = np.nan
    assert verdict_on(calibrate(scores, {"type": "rasch"})).sentences[0].startswith("45 blanks")


def test_a_rating_cannot_be_wrong():
    ratings = 1.0 + simulate((300, 6, "complete"), "pcm").matrix()
    ratings[np.random.default_rng(0).random(ratings.shape) < 0.1] = np.nan
    assert not opens_with_blanks(calibrate(ratings, {"type": "pcm"}))


def test_the_report_on_counted_rows_tells_of_persons():
    scores = simulate((1_000, 6, "complete"), "rasch").matrix()
    patterns, count = np.unique(scores, axis=0, return_counts=True)

    def told(data):
        texts = Report(render_report(calibrate(data, {"type": "rasch"}))).texts
        return texts["p"][0], [text for text in texts["dd"] if "lz" in text or "estimated" in text]

    subtitle, facts = told(Responses.from_matrix(patterns, count=count))
    assert subtitle.startswith("1,000 persons · 6 items · 6,000 responses")
    assert len(facts) >= 2
    assert (subtitle, facts) == told(scores)
