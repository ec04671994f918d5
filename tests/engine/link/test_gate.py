"""What is expected follows from how each platform was simulated."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.bank_simulations import Platform, column
from ogive_engine.banks import update
from ogive_engine.link.recalibration import recalibrate
from ogive_engine.schema.banks import Gate, ItemRule

RASCH = {"type": "rasch"}


def sit(platform, n_persons, when, mean=0.0):
    platform.test_at_random(platform.random.normal(mean, 1, n_persons), len(platform.in_use), when)


@pytest.fixture
def platform():
    platform = Platform("rasch", 20, seed=1)
    sit(platform, 2_000, 0)
    platform.first = platform.recalibrate()
    return platform


def codes(notices):
    return [notice.code for notice in notices]


def test_much_drift_is_published_since_the_old_values_are_the_worse(platform):
    platform.difficulty[:7] -= 0.7
    sit(platform, 2_000, 1)
    strict, _ = recalibrate(platform.log(), RASCH, platform.scale, gate=Gate(strict=True))
    second = platform.recalibrate(1)
    assert [(r.code, r.items) for r in strict.held] == [("much_drift", list("0123456"))]
    assert second.published
    assert "much_drift" in codes(second.warnings)
    assert second.trial.candidate < second.trial.published - 0.005
    assert second.populations[0].mean == pytest.approx(platform.first.prior.mean, abs=0.08)


@pytest.mark.parametrize("n_common", [0, 2])
def test_a_weak_link_is_a_warning(platform, n_common):
    platform.in_use = np.append(platform.in_use[:n_common], platform.add_items(10))
    sit(platform, 1_000, 1)
    second = platform.recalibrate(1)
    assert (second.published, second.link.n_items) == (True, n_common)
    assert "weak_link" in codes(second.warnings)


def test_new_items_that_nobody_links_are_named(platform):
    sit(platform, 500, 1)
    platform.in_use = platform.add_items(5)
    sit(platform, 500, 1, mean=1)
    warnings = platform.recalibrate(1).warnings
    assert [len(w.items) for w in warnings if w.code == "not_linked"] == [5]


def test_a_first_version_that_did_not_converge_is_held(platform):
    result, _ = recalibrate(platform.log(), {"type": "2pl", "max_iterations": 2})
    assert codes(result.held) == ["not_converged"]


def test_a_fit_gone_wrong_is_held_but_does_not_block_a_retirement(platform, monkeypatch):
    def gone_wrong(*given, sound=update.fit_fresh):
        fit = sound(*given)
        return replace(fit, values=fit.values * [1, 0.3])

    monkeypatch.setattr(update, "fit_fresh", gone_wrong)
    sit(platform, 500, 1)
    held, _ = recalibrate(platform.log(), RASCH, platform.scale)
    assert (held.published, codes(held.held)[0]) == (False, "predicts_worse")

    rules = {"0": ItemRule(state="retired")}
    result, scale = recalibrate(platform.log(), RASCH, platform.scale, rules=rules)
    assert (result.published, result.items[0].change) == (True, "retired")
    assert "only_retired" in codes(result.warnings)
    assert (column(result, "difficulty")[1:] == column(platform.first, "difficulty")[1:]).all()
    monkeypatch.undo()
    after, _ = recalibrate(platform.log(), RASCH, scale, rules=rules)
    assert (after.published, after.items[1].n_fresh) == (True, 500)
