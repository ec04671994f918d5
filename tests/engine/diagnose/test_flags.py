"""Planted faults are flagged, and sound items are not."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.accuracy.scenarios import FAULTY, Scenario
from benchmarks.workloads import Truth, simulate
from ogive_engine import Responses, calibrate
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions

EXAMPLES = Path(__file__).parents[3] / "examples"


def flags(result):
    return {at: [f.code for f in item.flags] for at, item in enumerate(result.items) if item.flags}


def calibrated(scenario, **options):
    return calibrate(scenario.draw(np.random.default_rng(1))[0], scenario.options | options)


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("rasch", 40),
        Scenario("rasch", 50_000, 5, method="jml"),
        Scenario("rasch", 4_000, 30, design="two-stage", groups=True),
        Scenario("pcm", 2_000, 8, design="gaps", groups=True, weights=True),
        Scenario("2pl", 3_000, 200, design="log", groups=True),
        Scenario("2pl", 3_000, design="booklets", anchors=True, weights=True),
        Scenario("3pl", 20_000, groups=True),
        Scenario("grm", 20_000, 5),
    ],
    ids=lambda scenario: f"{scenario.model}-{scenario.n_persons}-{scenario.design}",
)
def test_a_true_model_raises_no_flag(scenario):
    assert flags(calibrated(scenario)) == {}


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("rasch", 150, violation="reversed item"),
        Scenario("rasch", 1_000, 30, design="two-stage", violation="reversed item"),
        Scenario("2pl", 150, violation="reversed item"),
        Scenario("3pl", violation="reversed item"),
        Scenario("grm", 300, 8, violation="reversed item", weights=True),
    ],
    ids=lambda scenario: f"{scenario.model}-{scenario.design}",
)
def test_a_reversed_item_is_flagged(scenario):
    assert flags(calibrated(scenario))[FAULTY][0] == "negative_discrimination"


@pytest.mark.parametrize(
    ("model", "violation", "expected"),
    [
        ("rasch", "weak item", {FAULTY: "underfit"}),
        ("2pl", "dip", {FAULTY: "misfit"}),
        ("2pl", "dependence", {FAULTY: "local_dependence"}),
    ],
)
def test_a_fault_raises_its_flag_and_no_other_items(model, violation, expected):
    found = flags(calibrated(Scenario(model, 3_000, violation=violation)))
    assert found.keys() == expected.keys()
    assert all(code in found[at] for at, code in expected.items())


@pytest.mark.parametrize(
    "model",
    [
        {"type": "rasch"},
        {"type": "rasch", "method": "mml"},
        {"type": "pcm"},
        {"type": "2pl"},
        {"type": "2pl", "populations": "one"},
    ],
    ids=str,
)
def test_purification_recovers_dif_that_all_points_one_way(model):
    rng, group = np.random.default_rng(2), np.arange(12_000) % 2
    truth = Truth.random(model["type"], 16, rng)
    harder = 0.8 * np.outer(group, np.arange(16) < 5) / truth.discrimination
    acting = (rng.normal(size=len(group)) * (1 + 0.2 * group) - 0.5 * group)[:, None] - harder
    scores = truth.answer(np.tile(np.arange(16), len(group)), acting.ravel(), rng).reshape(-1, 16)
    result = calibrate(Responses.from_matrix(scores, group=group), model)
    assert [at for at, codes in flags(result).items() if "dif" in codes] == [0, 1, 2, 3, 4]
    for at, item in enumerate(result.items):
        assert item.dif[0].shift == pytest.approx(0.8 * (at < 5), abs=3.5 * item.dif[0].se)
        assert at >= 5 or not item.dif[0].is_anchor
    assert result.items[0].mantel_haenszel[0].ets_class != "A"


def test_a_tiny_effect_is_significant_but_not_flagged():
    rng, group = np.random.default_rng(3), np.arange(100_000) % 2
    logits = rng.normal(size=(len(group), 1)) - 0.15 * np.outer(group, np.arange(8) == 0)
    scores = (rng.logistic(size=logits.shape) < logits).astype(np.int8)
    result = calibrate(Responses.from_matrix(scores, group=group), {"type": "rasch"})
    assert result.items[0].dif[0].p_value < 1e-6
    assert flags(result) == {}


def test_constant_items_are_flagged_without_an_estimate():
    scores = simulate((300, 8, "complete"), "rasch").matrix()
    scores[:, 0], scores[:, 1] = 0, 1
    result = calibrate(scores, {"type": "rasch"})
    assert flags(result) == {0: ["too_hard"], 1: ["too_easy"]}
    assert [item.proportion_correct for item in result.items[:2]] == [0, 1]


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_the_example_quiz_shows_its_four_faults(model):
    """The faults are those that examples/make_examples.py plants."""
    options = ReadOptions(group="class", key=(EXAMPLES / "quiz_key.json").read_text())
    result = calibrate(read_file(EXAMPLES / "quiz_choices.csv", options), {"type": model})
    first = {at + 1: codes[0] for at, codes in flags(result).items()}
    assert first == {7: "wrong_key", 12: "low_discrimination", 15: "dif", 19: "too_easy"}
    miskeyed = result.items[6]
    key = next(choice for choice in miskeyed.distractors if choice.is_key)
    assert miskeyed.better_key == "ABCD"["ABCD".index(key.choice) - 1]
    assert key.correlation == pytest.approx(miskeyed.item_rest_correlation)
    assert sum(choice.n for choice in miskeyed.distractors) == 500


def test_a_key_that_nobody_chose_gets_a_better_one(tmp_path):
    scores = simulate((200, 10, "complete"), "rasch").matrix()
    rows = [",".join(row) for row in np.where(scores, "A", "B")]
    names = [f"q{at}" for at in range(10)]
    (tmp_path / "choices.csv").write_text("\n".join([",".join(names), *rows]))
    options = ReadOptions(key=dict.fromkeys(names, "A") | {"q0": "C"})
    result = calibrate(read_file(tmp_path / "choices.csv", options), {"type": "rasch"})
    assert (result.items[0].status, result.items[0].better_key) == ("all_lowest", "A")


def test_a_difficulty_that_runs_away_with_a_flat_slope_is_flagged():
    # So easy that their slopes are too unsure to be significantly low.
    rng, is_flat = np.random.default_rng(4), np.arange(200) < 20
    logits = np.where(is_flat, 3.0, rng.normal(size=(300, 1)) + rng.normal(size=200))
    result = calibrate(1 * (rng.logistic(size=logits.shape) < logits), {"type": "2pl"})
    far = [item for item in result.items if abs(item.difficulty) > 12]
    assert len(far) > 5
    assert all("difficulty means nothing" in item.flags[0].message for item in far)
    assert not any(item.flags for item in result.items[20:])
