"""Which diagnostics run, and what cannot change their results."""

import json
import tracemalloc
from typing import get_args

import numpy as np
import pytest

from benchmarks.accuracy.scenarios import Scenario
from benchmarks.workloads import simulate
from ogive_engine import InputError, Responses, calibrate
from ogive_engine.diagnose.run import DIAGNOSTICS
from ogive_engine.schema.diagnostics import DiagnosticName, ItemDiagnostics


def figures(result):
    """Every diagnostic value, by its path."""

    def walk(path, value):
        if isinstance(value, dict | list):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(f"{path}.{key}", part)
        else:
            yield path, value

    whole = result.model_dump(mode="json", include={"tests", "q3", "skipped"})
    whole |= {i.id: i.model_dump(include=set(ItemDiagnostics.model_fields)) for i in result.items}
    return dict(walk("", whole))


def test_every_name_has_a_diagnostic():
    assert set(DIAGNOSTICS) == set(get_args(DiagnosticName))


def test_every_test_runs_up_to_30_items_and_10_000_persons():
    responses = Scenario("rasch", 10_000, 30, groups=True).draw(np.random.default_rng(0))[0]
    for method in "cml", "mml":
        result = calibrate(responses, {"type": "rasch", "method": method})
        assert set(result.tests) == {
            *("andersen", "score_groups", "wald", "equal_slopes", "groups", "martin_loef", "m2")
        }
        assert set(result.skipped) == {"bootstrap"}


def test_a_slow_diagnostic_waits_to_be_named():
    scores = simulate((500, 45, "complete"), "2pl").matrix()
    assert "slow" in calibrate(scores, {"type": "2pl"}).skipped["m2"]
    named = calibrate(scores, {"type": "2pl"}, diagnostics=["m2", "andersen"])
    assert set(named.tests) == {"m2"}
    assert "rasch" in named.skipped["andersen"]
    assert named.items[0].infit is None


def test_a_log_gets_what_is_valid_and_reasons_for_the_rest():
    result = calibrate(simulate((1_500, 400, "log"), "rasch").responses(), {"type": "rasch"})
    assert set(result.tests) == {"equal_slopes"}
    assert "earlier answers" in result.skipped["andersen"]
    assert all(item.infit and item.rmsd is not None for item in result.items)


def test_a_failing_diagnostic_leaves_the_calibration_standing(monkeypatch, caplog):
    monkeypatch.setitem(DIAGNOSTICS, "m2", lambda case: 1 / 0)
    with pytest.warns(RuntimeWarning, match="m2"):
        result = calibrate(simulate("quiz", "2pl").matrix(), {"type": "2pl"})
    assert "ZeroDivisionError" in result.skipped["m2"]
    assert "m2" in caplog.text
    assert result.q3


def test_a_failing_diagnostic_fails_a_test_that_does_not_expect_it(monkeypatch):
    monkeypatch.setitem(DIAGNOSTICS, "m2", lambda case: 1 / 0)
    with pytest.raises(RuntimeWarning, match="m2"):
        calibrate(simulate("quiz", "2pl").matrix(), {"type": "2pl"})


def test_a_diagnostic_that_runs_out_of_memory_is_skipped(monkeypatch):
    monkeypatch.setitem(DIAGNOSTICS, "m2", lambda case: np.empty(2**55))
    assert "memory" in calibrate(simulate("quiz", "2pl").matrix(), {"type": "2pl"}).skipped["m2"]


def test_a_long_test_of_few_persons_takes_little_memory():
    scores = simulate((60, 1_000, "complete"), "rasch").matrix()
    tracemalloc.start()
    try:
        result = calibrate(scores, {"type": "rasch"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "martin_loef" in result.tests
    assert peak < 200 * 2**20  # the interpreter and its libraries take some 300 MiB more


def test_cancelling_is_not_taken_for_a_failed_diagnostic():
    def cancel(stage, fraction):
        if stage == "diagnostics" and fraction > 0.5:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        calibrate(simulate("quiz", "2pl").matrix(), {"type": "2pl"}, progress=cancel)


@pytest.mark.parametrize(
    ("model", "n_persons", "gaps"), [("rasch", 90, 0), ("pcm", 400, 0.03), ("2pl", 400, 0.03)]
)
def test_order_counts_and_equal_weights_change_nothing(model, n_persons, gaps):
    rng = np.random.default_rng(6)
    scores = simulate((n_persons, 8, "complete"), model, seed=6).matrix()
    scores[rng.random(scores.shape) < gaps] = -1
    group, names = np.arange(n_persons) % 2, np.array(list("abcdefgh"))
    count = 1 + (np.arange(n_persons) < 10)
    rows, columns = rng.permutation(np.arange(n_persons).repeat(count)), rng.permutation(8)

    def run(matrix, **given):
        return figures(calibrate(Responses.from_matrix(matrix, **given), {"type": model}))

    counted = run(scores, items=names, group=group, count=count)
    shuffled = run(scores[rows][:, columns], items=names[columns], group=group[rows])
    assert shuffled == pytest.approx(counted, abs=2e-4)
    weighted = run(scores, items=names, group=group, count=count, weight=np.full(n_persons, 30.0))
    exact = [p for p in counted.keys() & weighted.keys() if isinstance(weighted[p], float)]
    # The model-based DIF test takes the sandwich under weights, which is only nearly the same.
    exact = [path for path in exact if ".dif." not in path]
    assert [weighted[p] for p in exact] == pytest.approx([counted[p] for p in exact], abs=2e-3)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_data_break_no_diagnostic(seed, caplog):
    rng = np.random.default_rng(seed)
    kind = str(rng.choice(["rasch", "pcm", "rsm", "2pl", "3pl", "grm"]))
    n_persons, n_items = rng.choice([6, 25, 150]), rng.choice([2, 4, 9])
    scores = simulate((n_persons, n_items, "complete"), kind, seed).matrix()
    scores[rng.random(scores.shape) < rng.choice([0, 0.2, 0.6])] = -1
    scores[:, 0] = np.minimum(scores[:, 0], rng.choice([0, 1, 9]))
    traits = {
        "group": rng.integers(3, size=n_persons),
        "weight": rng.lognormal(3, 1, n_persons),
        "count": rng.integers(3, size=n_persons),
    }
    given = {name: values for name, values in traits.items() if rng.random() < 0.5}
    try:
        result = calibrate(
            Responses.from_matrix(scores, **given), {"type": kind, "max_iterations": 40}
        )
    except InputError:
        return
    assert not caplog.records
    json.dumps(figures(result), allow_nan=False)


def test_m2_runs_only_by_name_where_it_is_too_conservative():
    scores = simulate((300, 8, "complete"), "2pl").matrix()
    for data in scores[:60], Responses.from_matrix(scores, weight=1 + np.arange(300) % 3):
        assert "too seldom" in calibrate(data, {"type": "2pl"}).skipped["m2"]
        assert "m2" in calibrate(data, {"type": "2pl"}, diagnostics=["m2"]).tests
