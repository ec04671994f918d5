"""Thin items given to the learners whom they suit. What is expected is the simulated truth."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.bank_simulations import Learners, Platform, answers, column, log_of, practise
from ogive_engine.banks import update
from ogive_engine.banks.scale import Debuts, Scale
from ogive_engine.link.recalibration import recalibrate

N_OLD = 300


def with_new_items(model, is_targeted, seed=0):
    """As many new items as old ones, each with about 20 answers from learners who are abler."""
    platform = Platform(model, N_OLD, seed)
    platform.test_at_random(platform.random.normal(size=3_000), 30, 0)
    platform.recalibrate()
    platform.in_use = np.append(platform.in_use, platform.add_items(N_OLD))
    ability = platform.random.normal(0.7, 1, 400)
    if is_targeted:
        platform.test_adaptively(Learners(platform, ability, 2 * N_OLD), 30, 1)
    else:
        platform.test_at_random(ability, 30, 1)
    return platform


def errors_of_new_items(platform):
    error = column(platform.recalibrate(since_day=1), "difficulty") - platform.difficulty
    return error[N_OLD:] - error[:N_OLD].mean()


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_a_new_items_takers_help_to_place_it(model):
    """One run's mean has an SD of 0.045. Twenty answers alone leave an item an error of 0.45."""
    errors = [errors_of_new_items(with_new_items(model, True, seed)) for seed in range(8)]
    assert np.nanmean(errors) == pytest.approx(0, abs=0.05)
    assert np.nanstd(errors) < 0.3


@pytest.mark.parametrize("kind", ["pcm", "grm", "3pl"])
def test_they_do_under_other_models(kind):
    """Each learner gets the 30 items nearest to them, of which half are new. A prior that is the
    same for all of those leaves errors of 0.58 to 0.79."""
    random, model = np.random.default_rng(0), {"type": kind}
    place, slope = random.normal(size=200), np.ones(200)
    first = answers(model, random.normal(size=600), slope[:100], place[:100], random)
    ability = random.normal(size=100)
    later = answers(model, ability, slope, place, random)
    distance = np.abs(ability[:, None] + random.normal(0, 0.3, later.shape) - place)
    later[distance.argsort(axis=1).argsort(axis=1) >= 30] = -1
    _, scale = recalibrate(log_of(first), model)
    result, _ = recalibrate(log_of(first, later), model, scale)
    assert result.published
    assert np.std((column(result, "difficulty") - place)[100:]) < 0.5


def test_new_items_with_one_answer_each_do_not_seem_all_alike():
    """They are harder than the old ones, which is evidence for a prior of their own."""
    platform = Platform("rasch", N_OLD, seed=0)
    platform.test_at_random(platform.random.normal(size=1_500), 30, 0)
    platform.recalibrate()
    new = platform.add_items(900)
    platform.difficulty[new] += 0.6
    old = platform.random.permuted(np.tile(platform.in_use, (180, 1)), axis=1)[:, :20]
    items = np.column_stack([old, new.reshape(180, 5)])
    platform.answer(platform.enrol(180), platform.random.normal(size=180), items, 1)
    result = platform.recalibrate(since_day=1)
    error = column(result, "difficulty") - platform.difficulty
    se = np.array([item.se.difficulty for item in result.items])
    assert np.mean((np.abs(error - error[:N_OLD].mean()) < 1.96 * se)[new]) > 0.92


def test_a_stored_scale_remembers_how_new_items_were_given_out():
    platform = with_new_items("rasch", is_targeted=True)
    platform.recalibrate(since_day=1)
    platform.in_use = np.append(platform.in_use, platform.add_items(6))
    ability = platform.random.normal(0.7, 1, 200)
    platform.test_adaptively(Learners(platform, ability, len(platform.slope)), 30, 2)

    def errors(scale):
        result, _ = recalibrate(platform.log(), {"type": "rasch"}, scale)
        return (column(result, "difficulty") - platform.difficulty)[-6:]

    remembering = errors(Scale.from_bytes(platform.scale.to_bytes()))
    assert remembering.tolist() == errors(platform.scale).tolist()
    forgetting = errors(replace(platform.scale, debuts=Debuts.none()))
    assert np.linalg.norm(remembering) < np.linalg.norm(forgetting) / 2


def test_new_items_do_not_depend_on_where_their_fit_starts(monkeypatch):
    usual, first_look = errors_of_new_items(with_new_items("rasch", False)), update.first_look

    def from_the_middle(window, progress):
        values = window.items.values.copy()
        values[N_OLD:, 1] = 0
        return first_look(replace(window, items=window.items.at(values)), progress)

    monkeypatch.setattr(update, "first_look", from_the_middle)
    assert errors_of_new_items(with_new_items("rasch", False)) == pytest.approx(usual, abs=0.02)


def test_a_refit_does_not_spread_learners_whose_items_were_chosen_by_their_estimates():
    ratios = []
    for seed in range(4):
        platform = Platform("rasch", 400, seed)
        start = platform.random.normal(size=400)
        learners = Learners(platform, start, 400)
        for day in 0, 30, 60:
            practise(platform, learners, day)
            result = platform.recalibrate()
        ratios.append(result.newcomers.sd / start.std())
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)


def adaptive_bank(n_days):
    platform = Platform("2pl", 1_000, seed=0)
    for day in range(n_days):
        ability = platform.random.normal(size=1_000)
        platform.test_adaptively(Learners(platform, ability, 1_000), 30, day)
        result = platform.recalibrate(since_day=day)
    return platform, result


def test_a_first_fit_of_targeted_items_uses_what_their_takers_say():
    """Thirty answers alone leave an error of 0.33."""
    platform, result = adaptive_bank(1)
    assert np.nanstd(column(result, "difficulty") - platform.difficulty) < 0.155


def test_extreme_items_are_not_made_steeper_where_items_are_targeted():
    platform, result = adaptive_bank(2)
    ratio = column(result, "discrimination") / platform.slope
    is_extreme = np.abs(platform.difficulty) > 1.5
    assert np.nanmean(ratio[is_extreme]) == pytest.approx(np.nanmean(ratio[~is_extreme]), rel=0.06)
