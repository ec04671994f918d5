"""Short forms of benchmarks/bank_simulations.py. What is expected is the simulated truth."""

import pytest

from benchmarks import bank_simulations


@pytest.mark.parametrize(("model", "adaptive"), [("rasch", False), ("2pl", True)])
def test_the_scale_holds_while_learners_gain_and_items_come_and_go(model, adaptive):
    worst = bank_simulations.year(model, adaptive, seed=0, n_months=4, n_items=100, length=25)
    assert worst["held"] == 0
    assert worst["first items"] < 0.03
    assert max(worst["new items"], worst["population"], worst["spread"]) < 0.05


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_sudden_drift_is_flagged_and_the_scale_does_not_follow(model):
    outcome = bank_simulations.sudden(model, seed=0)
    assert outcome["found"] >= 0.9
    assert outcome["false"] <= 0.02
    assert outcome["others moved"] == pytest.approx(0, abs=0.02)
    assert outcome["drifted moved"] == pytest.approx(-0.5, abs=0.07)
    assert outcome["held"] == 0


def test_slow_drift_adds_up_even_in_windows_of_one_night():
    assert bank_simulations.slow("rasch", 1, seed=0, n_items=15)["moved"] < 0.6
