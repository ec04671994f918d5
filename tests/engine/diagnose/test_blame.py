"""A flag blames the item that is at fault, and tied items are reported once per set."""

import numpy as np
import pytest

from benchmarks.workloads import simulate
from ogive_engine import Responses, calibrate
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions
from ogive_engine.report.verdict import verdict_on


def flags(result):
    return {at: [f.code for f in item.flags] for at, item in enumerate(result.items) if item.flags}


def answers(n_persons, slopes, seed=0):
    rng = np.random.default_rng(seed)
    logits = np.outer(rng.normal(size=n_persons), slopes) + np.linspace(-1, 1, len(slopes))
    return (rng.logistic(size=logits.shape) < logits).astype(np.int8)


def is_undecided(result):
    return any("undecided" in sentence for sentence in verdict_on(result).sentences)


@pytest.mark.parametrize("model", ["pcm", "gpcm", "grm"])
@pytest.mark.parametrize("n_persons", [150, 1_000])
def test_two_reversed_ratings_of_five_are_flagged_and_no_others(model, n_persons):
    rng = np.random.default_rng(0)
    feeling = np.outer(rng.normal(size=n_persons), [2, -2, 2, -2, 2])
    ratings = np.digitize(feeling + rng.logistic(size=feeling.shape), [-3, -1, 1, 3])
    result = calibrate(ratings, {"type": model})
    first = {at: codes[0] for at, codes in flags(result).items()}
    assert first == dict.fromkeys([1, 3], "negative_discrimination")
    assert not is_undecided(result)


@pytest.mark.parametrize("model", ["rasch", "2pl", "3pl"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_with_half_reversed_one_set_is_flagged_and_the_direction_undecided(model, gaps):
    scores = answers(600, np.resize([1.4, -1.4], 16))
    scores[np.random.default_rng(1).random(scores.shape) < gaps] = -1
    result = calibrate(scores, {"type": model})
    assert list(flags(result)) in (list(range(0, 16, 2)), list(range(1, 16, 2)))
    assert all(codes[0] == "negative_discrimination" for codes in flags(result).values())
    assert is_undecided(result)
    if model == "2pl":
        assert all((item.discrimination < 0) == bool(item.flags) for item in result.items)


@pytest.mark.parametrize("model", ["rasch", "1pl", "2pl"])
def test_a_miskeyed_item_gets_no_sound_one_flagged(model):
    slopes = np.where(np.arange(10) == 4, -1.5, 1.5)
    found = [flags(calibrate(answers(500, slopes, seed), {"type": model})) for seed in range(10)]
    assert all(own.keys() == {4} for own in found)


def test_another_fault_still_shows_beside_a_miskeyed_item():
    scores = answers(800, np.where(np.arange(10) == 4, -1.5, 1.5))
    scores[:500, 8] = scores[:500, 7]
    result = calibrate(scores, {"type": "rasch"})
    assert [tied.items for tied in result.tied_sets] == [["item8", "item9"]]


def test_many_wrong_keys_get_no_right_one_doubted(tmp_path):
    names = [f"q{at}" for at in range(9)]
    rows = [",".join(row) for row in np.where(answers(300, np.full(9, 1.5)), "A", "B")]
    (tmp_path / "choices.csv").write_text("\n".join([",".join(names), *rows]))
    options = ReadOptions(key=dict(zip(names, "ABABABABA", strict=True)))
    result = calibrate(read_file(tmp_path / "choices.csv", options), {"type": "rasch"})
    assert [item.better_key for item in result.items] == [None, "A"] * 4 + [None]


def test_no_direction_is_found_in_coin_flips():
    for seed in range(10):
        flips = np.random.default_rng(seed).integers(2, size=(25, 30))
        assert not is_undecided(calibrate(flips, {"type": "rasch"}, diagnostics=["classical"]))


@pytest.fixture(scope="module")
def passages():
    """Two parallel tests of six passages with four items each, and a result on the first."""
    rng = np.random.default_rng(0)
    ability = rng.normal(size=(4_000, 1))
    logits = ability + 1.5 * rng.normal(size=(2, 4_000, 6)).repeat(4, axis=2)
    first, second = (rng.logistic(size=logits.shape) < logits).astype(np.int8)
    names = [f"{passage}{at}" for passage in "abcdef" for at in range(4)]
    return first, second, calibrate(Responses.from_matrix(first, items=names), {"type": "2pl"})


def test_a_passage_is_one_set_with_one_flag(passages):
    result = passages[2]
    assert sorted(tied.items for tied in result.tied_sets) == [
        [f"{passage}{at}" for at in range(4)] for passage in "abcdef"
    ]
    assert flags(result) == {at: ["local_dependence"] for at in range(0, 24, 4)}
    assert "'a3'" in result.items[0].flags[0].message
    assert verdict_on(result).headline == "6 sets of tied items need a look"


def test_the_verdict_gives_the_reliability_of_a_retest_with_other_passages(passages):
    first, second, result = passages
    retest = np.corrcoef(first.sum(axis=1), second.sum(axis=1))[0, 1]
    assert result.precision.reliability > retest + 0.15
    assert result.precision.reliability_by_sets == pytest.approx(retest, abs=0.03)
    assert f"({result.precision.reliability_by_sets:.2f} on" in verdict_on(result).sentences[0]


def test_without_ties_there_is_one_reliability():
    result = calibrate(simulate((500, 12, "complete"), "2pl").matrix(), {"type": "2pl"})
    assert (result.tied_sets, result.precision.reliability_by_sets) == ([], None)
