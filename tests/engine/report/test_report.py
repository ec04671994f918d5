"""The report, from real fits. The faults of the example quiz are planted by make_examples.py."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from ogive_engine import Responses, calibrate, render_report
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions
from ogive_engine.report.words import FAULTS, MODEL_NAMES, TESTS
from ogive_engine.schema.diagnostics import FlagCode
from ogive_engine.schema.request import Model
from tests.support.reports import AWKWARD_IDS, EXAMPLES, Report
from tests.support.samples import matrix

ROWS = np.array(matrix(400, 6))
SOUND_BUT_SHORT = "No item shows a clear fault, but the scores are rough"
TYPES = [
    name
    for shape in get_args(get_args(Model)[0])
    for name in get_args(shape.model_fields["type"].annotation)
]


def data_for(model):
    rng = np.random.default_rng(0)
    if model == "logistic-mixture":
        gumbel = rng.gumbel(size=(400, 3))
        return gumbel[:, 1:] - gumbel[:, :1] + 12 * (rng.random((400, 1)) < 0.3)
    if model.endswith("mixture"):
        difficulties = np.repeat([[2.0, -2.0], [-2.0, 2.0]], 4, axis=1)[rng.integers(2, size=400)]
        return (rng.random((400, 8)) < expit(rng.normal(size=(400, 1)) - difficulties)).astype(int)
    if model in ("pcm", "rsm", "gpcm", "grm"):
        scores = np.array(matrix(400, 8))
        return scores[:, ::2] + scores[:, 1::2]
    return ROWS


def options_for(model):
    size = "components" if model == "logistic-mixture" else "classes"
    return {"type": model} | ({size: [1, 2], "starts": 2} if model.endswith("mixture") else {})


@pytest.fixture(scope="module")
def quiz():
    key = (EXAMPLES / "quiz_key.json").read_text()
    dataset = read_file(EXAMPLES / "quiz_choices.csv", ReadOptions(group="class", key=key))
    result = calibrate(dataset, {"type": "rasch"})
    return result, Report(render_report(result, "quiz_choices.csv", dataset.summary))


def test_the_report_has_words_for_all_that_a_result_can_hold(quiz):
    assert set(MODEL_NAMES) == set(TYPES)
    assert set(FAULTS) == set(get_args(FlagCode))
    assert set(TESTS) >= set(quiz[0].tests)


def test_it_opens_with_the_faulty_items_and_the_wrong_key_first(quiz):
    result, report = quiz
    flagged = {item.id for item in result.items if item.flags}
    assert report.headline == f"{len(flagged)} of 20 items need a look"
    assert set(report.flagged) == flagged >= {"q07", "q12", "q15"}
    assert report.flagged[0] == "q07"
    assert report.texts["span"][0] == "key may be wrong"


def test_a_psychometrician_finds_the_rest(quiz):
    result, report = quiz
    assert set(report.pictures) >= {
        "Wright map",
        "Test information",
        "Low scorers against high scorers",
        "Differences between groups",
        *(item.id for item in result.items),
    }
    first = result.items[0]
    row = next(row for row in report.rows if row[:1] == ["q01"])
    assert row[1:5] == [
        "500",
        f"{first.proportion_correct:.0%}",
        f"{first.difficulty:.2f}",
        f"{first.se.difficulty:.2f}",
    ]
    andersen = next(row for row in report.rows if row[:1] == ["Andersen"])
    assert f"{result.tests['andersen'].statistic:,.1f}" in andersen


def test_it_needs_no_other_file_and_names_no_person(quiz):
    _, report = quiz
    links = [found[name] for _, found in report.elements for name in found.keys() & {"src", "href"}]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert not re.search(r"url\(|@import", "".join(report.texts["style"]))
    assert not re.search(r"\bs\d{3}\b", str(report.texts))


@pytest.mark.parametrize("model", TYPES)
def test_every_model_has_a_report_without_diagnostics(model):
    result = calibrate(data_for(model), options_for(model), diagnostics="none")
    report = Report(render_report(result))
    assert report.pictures
    assert ("not checked" in report.headline) == (not model.endswith("mixture"))


@pytest.mark.parametrize(
    ("model", "headline", "pictures"),
    [
        ("2pl", SOUND_BUT_SHORT, ["Wright map", "Standard error"]),
        ("gpcm", SOUND_BUT_SHORT, ["Wright map", "item4"]),
        (
            "rasch-mixture",
            "The data point to 2 kinds of respondent",
            ["Difficulty by class", "item8", "The bimodal region"],
        ),
        (
            "logistic-mixture",
            "The data point to 2 clusters",
            ["x1 and x2", "Height along the ridgelines", "Conditioning along the EM path"],
        ),
    ],
)
def test_the_verdict_tells_what_was_simulated(model, headline, pictures):
    report = Report(render_report(calibrate(data_for(model), options_for(model))))
    assert report.headline == headline
    assert set(report.pictures) >= set(pictures)


def test_an_unfinished_fit_gets_no_other_verdict():
    result = calibrate(ROWS, {"type": "2pl", "max_iterations": 1}, diagnostics="none")
    report = Report(render_report(result))
    assert report.headline == "The calculation did not settle"
    assert "max_iterations" in report.texts["code"]


@pytest.mark.parametrize("model", ["rasch", "rasch-mixture", "logistic-mixture"])
def test_items_without_an_estimate_and_a_single_class_do_no_harm(model):
    if model == "logistic-mixture":
        result = calibrate(data_for(model)[:, :1], {"type": model, "components": 1})
    else:
        gaps = np.column_stack([ROWS, np.ones(400), np.full(400, np.nan)])
        result = calibrate(gaps, {"type": model} | ({"classes": 1} if "mix" in model else {}))
    report = Report(render_report(result))
    assert report.pictures
    assert not {"nan", "None", "inf"} & {cell for row in report.rows for cell in row}


def test_users_text_stays_text():
    rows = np.column_stack([1 - ROWS[:, 0], ROWS[:, 1:]])  # a reversed item, to be flagged
    responses = Responses.from_matrix(pl.DataFrame(rows, AWKWARD_IDS))
    report = Report(render_report(calibrate(responses, {"type": "rasch"}), AWKWARD_IDS[2]))
    assert report.texts["h1"] == [AWKWARD_IDS[2]]
    assert report.flagged[0] == AWKWARD_IDS[0]
    assert {row[0] for row in report.rows if row} >= set(AWKWARD_IDS)
    assert len(report.texts["script"]) == 1
    assert not any("onerror" in attributes for _, attributes in report.elements)
    assert {r"$x$ and $\frac{$", "_問題 ７ 🙂"} <= set(report.pictures["Wright map"].itertext())


def test_reports_drawn_at_once_equal_one_drawn_alone():
    result = calibrate(ROWS, {"type": "2pl"}, diagnostics="none")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(render_report, [result] * 4)) == {render_report(result)}


def test_a_bank_of_20_000_items_gives_a_small_page(quiz):
    result, _ = quiz
    items = [result.items[n % 20].model_copy(update={"id": f"i{n}"}) for n in range(20_000)]
    lean = {"distractors": None, "dif": None, "mantel_haenszel": None}
    html = render_report(
        result.model_copy(update={"items": [item.model_copy(update=lean) for item in items]})
    )
    assert len(html) < 5e6
    assert html.count("<img") < 80
    assert len(set(re.findall(r"<td>i\d+<", html))) == 20_000
    laid_out = re.sub("<template>.*?</template>", "", html, flags=re.DOTALL)
    assert len(re.findall(r"<td>i\d+<", laid_out)) <= 200
