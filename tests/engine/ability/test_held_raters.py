"""Anchored items with raters. Expected values are the earlier calibration's, of the same work."""

import numpy as np
import polars as pl
import pytest

from ogive_engine import InputError, Responses, Scorer, calibrate
from ogive_engine.report.verdict import verdict_on
from tests.support.structures import ITEMS, STRANDS, marked, strands

RECORDS = pl.DataFrame(marked(600))


def responses(records):
    return Responses.from_records(**records.to_dict())


@pytest.fixture(scope="module", params=["pcm", "gpcm"])
def earlier(request):
    return calibrate(responses(RECORDS), {"type": request.param})


def anchored(records, earlier, **options):
    model = {"type": earlier.model.type, "anchors": earlier.items} | options
    return calibrate(responses(records), model)


def test_one_harsh_rater_is_refused_until_their_severity_is_held(earlier):
    harsh = RECORDS.filter(rater="cy")
    with pytest.raises(InputError, match="`rater_anchors`"):
        anchored(harsh, earlier)
    result = anchored(harsh, earlier, rater_anchors=earlier.raters)
    (rater,) = result.raters
    assert (rater.status, rater.severity, rater.se) == (
        "anchored",
        earlier.raters[2].severity,
        None,
    )
    assert result.n_parameters == 2
    expected = Scorer(earlier).score(responses(harsh))["ability"].mean()
    assert result.persons["ability"].mean() == pytest.approx(expected, abs=0.03)


def test_the_other_raters_are_measured_against_a_held_one(earlier):
    """The earlier maximum is also the maximum with any of its values held."""
    result = anchored(RECORDS, earlier, rater_anchors={"cy": earlier.raters[2].severity + 0.5})
    moved = [
        new.severity - old.severity for new, old in zip(result.raters, earlier.raters, strict=True)
    ]
    np.testing.assert_allclose(moved, 0.5, atol=2e-3)
    assert result.populations[0].mean == pytest.approx(earlier.populations[0].mean + 0.5, abs=2e-3)
    assert result.log_likelihood == pytest.approx(earlier.log_likelihood, abs=1e-2)
    # Each is now a difference of two severities, which had equal errors and summed to 0.
    assert result.raters[1].se == pytest.approx(3**0.5 * earlier.raters[1].se, rel=0.15)


def test_a_larger_panel_is_taken_as_average_but_not_unseen(earlier):
    panel = RECORDS.with_columns(pl.col("rater") + pl.col("person").str.tail(1))
    verdict = verdict_on(anchored(panel, earlier))
    assert verdict.tone == "attention"
    assert any("these 30 raters are as severe" in sentence for sentence in verdict.sentences)
    held = anchored(panel, earlier, rater_anchors={"cy1": earlier.raters[2].severity})
    assert {rater.status for rater in held.raters} == {"anchored", "shrunk"}
    assert "severities_assumed" not in [notice.code for notice in held.warnings]


def test_held_severities_need_their_raters_and_their_items(earlier):
    with pytest.raises(InputError, match="Nobody in `rater_anchors`"):
        anchored(RECORDS, earlier, rater_anchors={"dee": 0})
    with pytest.raises(InputError, match="Give those as `anchors`"):
        anchored(RECORDS, earlier, anchors={}, rater_anchors={"cy": 0})


def test_a_few_persons_do_not_refit_a_correlation():
    few = Responses.from_matrix(strands(5)[0], items=ITEMS)
    anchors = {item: {"difficulty": 0} for item in ITEMS}
    with pytest.raises(InputError, match="`Scorer`"):
        calibrate(few, {"type": "rasch", "anchors": anchors, "dimensions": STRANDS})


def test_a_few_persons_earn_no_verdict_on_reliability():
    few = Responses.from_matrix(strands(4)[0], items=ITEMS)
    result = calibrate(few, {"type": "rasch", "anchors": {i: {"difficulty": 0} for i in ITEMS}})
    said = " ".join(verdict_on(result).sentences)
    assert "rests on only 4 persons" in said
    assert "enough" not in said
