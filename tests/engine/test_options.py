"""An option is honoured or refused, and never passed over."""

import pytest

from benchmarks.workloads import simulate
from ogive_engine import InputError, Responses, calibrate
from ogive_engine.schema.results import Calibration

MATRIX = simulate((200, 6, "complete"), "2pl").matrix()
BETA, NORMAL = {"alpha": 5, "beta": 17}, {"mean": 1, "sd": 1}


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"type": "2pl", "priors": {"guessing": BETA}}, "prior on `guessing`"),
        ({"type": "3pl", "priors": {"upper": BETA}}, "prior on `upper`"),
        ({"type": "rasch", "priors": {"discrimination": NORMAL}}, "prior on `discrimination`"),
        ({"type": "rasch", "bias_correction": True}, "`bias_correction`"),
        ({"type": "pcm", "method": "cml", "bias_correction": False}, "`bias_correction`"),
        ({"type": "2pl", "max_score": 4}, "`max_score`"),
        ({"type": "2pl", "anchors": {"item1": {}}}, "holds no parameter"),
        ({"type": "2pl", "anchors": {"item1": {"categories": [1, 2]}}}, "other than"),
        ({"type": "pcm", "anchors": {"item1": {"categories": [1, 0]}}}, "do not ascend"),
        ({"type": "pcm", "anchors": {"item1": {"difficulty": 0, "thresholds": [1]}}}, "the mean"),
    ],
)
def test_what_a_model_has_no_use_for_is_refused(model, words):
    with pytest.raises(InputError, match=words):
        calibrate(MATRIX, model)


def test_a_logistic_mixture_has_no_scoring():
    with pytest.raises(InputError, match="`scoring`"):
        calibrate(MATRIX, {"type": "logistic-mixture"}, scoring="wle")


@pytest.mark.parametrize("has_group", [False, True])
def test_a_mixture_says_that_it_has_no_use_for_groups(has_group):
    responses = Responses.from_matrix(MATRIX, group=MATRIX[:, 0] if has_group else None)
    result = calibrate(responses, {"type": "rasch-mixture", "classes": 1}, diagnostics="none")
    assert ("group_unused" in [warning.code for warning in result.warnings]) == has_group


@pytest.mark.parametrize("kind", ["rasch", "2pl"])
def test_plausible_values_come_without_diagnostics_too(kind):
    bare, full = (
        calibrate(MATRIX, {"type": kind}, diagnostics=level, plausible_values=3)
        for level in ("none", "auto")
    )
    assert bare.persons["plausible_values"].equals(full.persons["plausible_values"])
    assert not bare.tests


@pytest.mark.parametrize(("method", "echo"), [("cml", None), ("jml", True), ("mml", None)])
def test_an_echoed_model_can_be_sent_again(method, echo):
    first = calibrate(MATRIX, {"type": "rasch", "method": method}, diagnostics="none")
    assert first.model.bias_correction is echo
    again = calibrate(MATRIX, first.model.model_dump(), diagnostics="none")
    assert again.items == first.items


def test_a_stored_result_opens_with_options_that_are_now_refused():
    stored = calibrate(MATRIX, {"type": "rasch"}).model_dump(exclude={"n_absentees"})
    stored["model"] |= {"bias_correction": True, "max_score": 9}
    assert Calibration.model_validate(stored).model.bias_correction
