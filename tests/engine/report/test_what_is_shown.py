"""Figures, headings and captions say what is so. The faults are planted in `support/results.py`."""

import re

import numpy as np
import pytest

from benchmarks.workloads import Truth
from ogive_engine import Responses, calibrate, render_report
from ogive_engine.errors import name_some
from ogive_engine.report.names import short_names
from ogive_engine.report.sentences import reliability
from ogive_engine.report.tables import is_disordered
from ogive_engine.report.verdict import verdict_on
from ogive_engine.report.words import subtitle
from tests.support import results
from tests.support.reports import Report
from tests.support.samples import matrix

SVG = "{http://www.w3.org/2000/svg}"


def rasch_scores(n_persons, n_items):
    rng = np.random.default_rng(0)
    logits = 1.3 * rng.normal(size=(n_persons, 1)) - np.linspace(-1.5, 1.5, n_items)
    return (rng.logistic(size=logits.shape) < logits).astype(int)


def lettering(kind, title):
    """Each text of that picture, with its element, in the order drawn."""
    picture = Report(results.report_of(kind)).pictures[title]
    return [(text.text.strip(), text) for text in picture.iter(f"{SVG}text")]


def test_long_names_differ_in_a_figure():
    written = [text for text, _ in lettering(results.many_flags, "Wright map")]
    for number in range(20):
        assert sum(f" {number} is true?" in text for text in written) == 1


@pytest.mark.parametrize("seed", range(20))
def test_short_names_never_coincide(seed):
    rng = np.random.default_rng(seed)
    words = ["Which of the following", "a", "b", "is true of the passage?", "x" * 30]
    names = {" ".join(rng.choice(words, rng.integers(1, 6))) for _ in range(60)}
    short = short_names(names, 22)
    assert len(set(short.values())) == len(names)
    assert max(map(len, short.values())) <= 22 + len(" (99)")


def test_a_backslash_is_quoted_as_typed_and_a_control_character_is_not():
    assert name_some([r"\frac{1}{2}", "it's", "a\x1b"]) == r"""'\frac{1}{2}', "it's", 'a\x1b'"""


def test_the_biased_group_is_drawn_however_late_and_however_far():
    written = [text for text, _ in lettering(results.many_groups, "Differences between groups")]
    assert {"g10", "2 other groups"} <= set(written)
    assert "at its edge" not in results.report_of(results.many_groups).split("Groups (DIF)")[-1]


def test_the_item_just_flagged_is_named_in_a_history_of_many_drifts():
    assert [item.id for item in results.bank().items if item.flags] == ["39"]
    assert "39" in [text for text, _ in lettering(results.bank, "Through the versions")]


def test_thresholds_are_named_by_their_scores():
    marks = [
        (t, e)
        for t, e in lettering(results.disordered, "Wright map")
        if "#1f5fa8" in e.get("style")
    ]
    assert [text for text, _ in marks] == ["2", "3", "4"] * 5
    depth = np.reshape([float(element.get("y")) for _, element in marks], (5, 3))
    assert sorted(np.argsort(-depth).tolist()) == [[0, 1, 2]] * 4 + [[1, 2, 0]]
    assert [text for text, _ in lettering(results.disordered, "item1")][-4:] == [*"1234"]
    rows = Report(results.report_of(results.disordered)).rows
    assert [row[0] for row in rows if "out of order" in row] == ["item1"]


@pytest.mark.parametrize("model", [{"type": "rasch"}, {"type": "rasch-mixture", "classes": 1}])
def test_the_heading_leaves_out_what_was_excluded(model):
    responses = Responses.from_matrix(matrix(), persons=[f"p{n}" for n in range(200)])
    result = calibrate(
        responses, model, diagnostics="none", exclude_items=["item1"], exclude_persons=["p0", "p1"]
    )
    assert subtitle(result).startswith("198 persons · 5 items · 990 responses")


def test_unreliable_scores_get_no_green_verdict():
    verdict = verdict_on(calibrate(matrix(300, 4), {"type": "rasch"}))
    assert verdict.headline == "No item shows a clear fault, but the scores are unreliable"
    assert verdict.tone == "attention"
    assert verdict_on(results.disordered()).tone == "good"


def test_a_handful_of_persons_says_nothing_of_the_fit():
    result = calibrate(matrix(6, 12), {"type": "rasch"})
    verdict = verdict_on(result)
    assert result.tests
    assert verdict.tone == "neutral"
    assert (
        "With only 6 persons, nothing can be told of how well the model fits." in verdict.sentences
    )
    assert "follow the model" not in " ".join(verdict.sentences)


@pytest.mark.parametrize(
    ("model", "diagnostics", "untested"),
    [
        ("2pl", "auto", "how well the model fits as a whole. The end of the report says why."),
        ("rasch", ["item_fit", "equal_slopes"], "how well the model fits as a whole."),
    ],
)
def test_a_fit_that_was_not_tested_is_not_called_fine(model, diagnostics, untested):
    """M2, the 2PL's one overall test, is limited to about 100 items."""
    verdict = verdict_on(
        calibrate(rasch_scores(300, 120), {"type": model}, diagnostics=diagnostics)
    )
    assert verdict.headline == "No item shows a clear fault, but the overall fit went untested"
    assert verdict.tone == "neutral"
    assert f"Not tested: {untested}" in verdict.sentences
    assert "follow the model" not in " ".join(verdict.sentences)


def test_a_fault_that_was_not_looked_for_is_named():
    result = results.disordered().model_copy(update={"skipped": {"q3": "Slow.", "wald": "Slow."}})
    assert verdict_on(result).sentences[-1].startswith("Not tested: whether items are tied to each")
    assert "Not tested" not in " ".join(verdict_on(results.disordered()).sentences)


def test_one_class_is_told_how_unsure_its_reliability_is():
    """The truth is the reliability of 5,000 persons from the same population."""
    scores = rasch_scores(5_000, 30)
    everyone = calibrate(scores, {"type": "rasch"}, diagnostics=["classical"])
    assert "may lie" not in reliability.in_words(everyone)
    n_covered = 0
    for one_class in scores[:1_000].reshape(40, 25, 30):
        result = calibrate(one_class, {"type": "rasch"}, diagnostics=["classical"])
        said = reliability.in_words(result)
        low, high = re.search(r"With 25 persons, .* from (\S+) to (\S+)\.", said).groups()
        n_covered += float(low) <= everyone.precision.reliability <= float(high)
        assert "decision" not in said
        assert float(high) - float(low) < 0.4
    assert n_covered >= 35


def test_captions_mention_only_what_is_drawn():
    marks = "Dots are", "Bars on the left", "The line on the left"
    bare = render_report(calibrate(matrix(), {"type": "rasch"}, diagnostics="none"))
    assert [mark for mark in marks if mark in bare] == []
    assert all(mark in results.report_of(results.disordered) for mark in marks)


def test_thresholds_that_noise_put_out_of_order_are_not_named():
    rng, thresholds = np.random.default_rng(1), np.tile([-0.6, 0, 0.6], (10, 1))
    truth = Truth("pcm", np.ones(10), thresholds, np.zeros(10), np.ones(10))
    result = calibrate(truth.matrix(rng.normal(size=25), rng), {"type": "pcm"})
    assert any(item.thresholds != sorted(item.thresholds) for item in result.items)
    assert not any(map(is_disordered, result.items))
