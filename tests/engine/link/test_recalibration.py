"""Expected values are simulated truth, or an ordinary calibration of the same responses."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from scipy.stats import kstest

from benchmarks.bank_simulations import START, Learners, Platform, answers, column, flags, log_of
from benchmarks.workloads import Truth
from ogive_engine import InputError, Responses, calibrate
from ogive_engine.banks.given import start_from
from ogive_engine.banks.scale import Scale
from ogive_engine.link.recalibration import recalibrate
from ogive_engine.schema.banks import AbilityPrior, GivenItem, ItemRule
from ogive_engine.schema.models import BinaryModel

RASCH = {"type": "rasch"}


def day(number):
    return START + timedelta(number)


def sit(platform, n_persons, when, mean=0.0):
    platform.test_at_random(platform.random.normal(mean, 1, n_persons), len(platform.in_use), when)


def started(model="rasch", n_items=20, n_persons=2_000):
    platform = Platform(model, n_items, seed=1)
    sit(platform, n_persons, 0)
    return platform, platform.recalibrate()


@pytest.mark.parametrize(
    "model",
    [{"type": kind} for kind in ("rasch", "pcm", "rsm", "1pl", "2pl", "3pl", "4pl", "gpcm", "grm")]
    + [{"type": "2pl", "link": "probit"}],
    ids=str,
)
def test_every_model_follows_the_population_and_not_the_drifted_item(model):
    random, place = np.random.default_rng(2), np.append(np.linspace(-1.5, 1.5, 20), 0.5)
    slope = {"rasch": 1, "pcm": 1, "rsm": 1, "1pl": 1.4}.get(model["type"])
    slope = slope or random.uniform(1.1, 1.7, 21)
    early = answers(model, random.normal(0, 1, 2_500), slope, place, random)[:, :20]
    place[10] -= 0.7
    late = answers(model, random.normal(0.5, 1.2, 2_500), slope, place, random)
    first, scale = recalibrate(log_of(early), model)
    stored = Scale.from_bytes(scale.to_bytes())
    second, _ = recalibrate(log_of(early, late), model, stored, since=day(2))

    assert (first.published, second.published) == (True, True)
    assert np.flatnonzero(flags(second)).tolist() == [10]
    # The 4PL's asymptotes take up part of a shift, and hardly a response tells them apart.
    assert second.items[10].drift.shift == pytest.approx(
        -0.7, abs=0.3 if model["type"] == "4pl" else 0.2
    )
    assert (second.items[20].drift, second.items[20].change) == (None, "new")
    assert second.items[20].difficulty == pytest.approx(
        0.5, abs=max(0.2, 2 * second.items[20].se.difficulty)
    )
    before, after = first.populations[0], second.populations[0]
    assert after.mean - before.mean == pytest.approx(0.5, abs=0.1)
    assert after.sd / before.sd == pytest.approx(1.2, abs=0.1)
    assert second.prior == first.prior
    if model["type"] in ("1pl", "rsm"):
        shared = [
            (item.discrimination, *np.diff(item.thresholds or [0]))
            for item in first.items + second.items
        ]
        assert np.ptp(shared, axis=0).max() < 1e-6


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_overlapping_windows_use_each_response_once(model):
    platform, first = started(model, n_persons=1_000)
    for night in range(1, 6):
        sit(platform, 200, night)
        last = platform.recalibrate()
    log = platform.log()
    whole = calibrate(
        Responses.from_records(log.person, log.item, log.score), {"type": model, "method": "mml"}
    )
    pooled = {item.id: item.difficulty for item in whole.items}
    found, wanted = column(last, "difficulty"), [pooled[item.id] for item in last.items]

    assert {(item.n, item.n_fresh) for item in last.items} == {(2_000, 200)}
    # The two differ in origin and unit, by the sampling of persons.
    assert np.abs(np.polyval(np.polyfit(wanted, found, 1), wanted) - found).max() < 0.03
    shrinkage = [
        new.se.intercept / old.se.intercept
        for old, new in zip(first.items, last.items, strict=True)
    ]
    assert np.mean(shrinkage) == pytest.approx(0.5**0.5, abs=0.03)

    again = platform.recalibrate()
    assert (again.published, again.link) == (True, None)
    assert [(i.difficulty, i.se, i.change) for i in again.items] == [
        (i.difficulty, i.se, "kept") for i in last.items
    ]


def test_a_few_odd_responses_do_not_replace_thousands():
    platform, first = started()
    platform.difficulty[0] += 3
    platform.in_use = platform.in_use[:-1]
    sit(platform, 30, 1)
    second = platform.recalibrate(since_day=1)
    assert np.abs(column(second, "difficulty") - column(first, "difficulty")).max() < 0.08
    assert not flags(second).any()
    assert (second.items[-1].change, second.items[-1].difficulty) == (
        "kept",
        first.items[-1].difficulty,
    )


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_without_drift_the_tests_and_the_link_error_are_calibrated(model):
    p_values, misses = [], []
    for seed in range(12):
        platform = Platform(model, 25, seed)
        abilities = platform.random.normal(0, 1, 500)
        platform.test_at_random(abilities, 25, 0)
        first = platform.recalibrate()
        # The same abilities, so that sampling persons adds nothing to the link's error.
        platform.test_at_random(abilities, 25, 1)
        second = platform.recalibrate(since_day=1)
        p_values += [item.drift.p_value for item in second.items]
        misses.append((second.link.intercept - first.prior.mean) / second.link.se_intercept)
    p_values = np.array(p_values)
    assert 0.015 < np.mean(p_values < 0.05) < 0.085
    assert model == "2pl" or kstest(p_values, "uniform").pvalue > 0.01
    assert 0.5 < np.sqrt(np.mean(np.square(misses))) < 1.6


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_thin_items_chosen_adaptively_do_not_narrow_the_first_scale(model):
    platform = Platform(model, 300, seed=0)
    platform.test_adaptively(Learners(platform, platform.random.normal(size=2_000), 300), 20, 0)
    found = column(platform.recalibrate(), "difficulty")
    used = ~np.isnan(found)
    assert np.polyfit(platform.difficulty[used], found[used], 1)[0] == pytest.approx(1, abs=0.1)


def test_evidence_that_adds_up_over_nights_stays_calibrated():
    platform, _ = started(n_items=150, n_persons=1_000)
    for night in range(1, 13):
        sit(platform, 150, night)
        last = platform.recalibrate(night)
    never_flagged = [item.drift for item in last.items if item.drift.baseline_n == 1_000]
    assert len(never_flagged) >= 0.98 * 150
    assert min(drift.n for drift in never_flagged) > 1_000
    assert kstest([drift.p_value for drift in never_flagged], "uniform").pvalue > 0.01


def test_thin_slopes_do_not_make_the_unit_creep():
    platform, slopes = Platform("2pl", 600, seed=0), []
    for night in range(6):
        platform.test_at_random(platform.random.normal(size=600), 25, night)
        slopes.append(column(platform.recalibrate(night), "discrimination").mean())
    assert slopes[-1] / slopes[0] == pytest.approx(1, abs=0.025)


def test_a_changed_slope_is_drift_too():
    platform, _ = started("2pl")
    middle = int(np.abs(platform.difficulty).argmin())
    platform.slope[middle] *= 0.4
    sit(platform, 2_000, 1)
    assert np.flatnonzero(flags(platform.recalibrate(1))).tolist() == [middle]


def test_a_first_attempt_is_the_first_ever():
    platform, _ = started()
    everyone = np.tile(platform.in_use, (2_000, 1))
    platform.answer(np.arange(2_000), np.full(2_000, 5.0), everyone, 1)
    with pytest.raises(InputError, match="no first attempts"):
        platform.recalibrate(1)
    # Earlier attempts that arrive late are not further evidence either.
    platform.answer(np.arange(2_000), np.zeros(2_000), everyone, -1)
    sit(platform, 300, 1)
    assert {item.n_fresh for item in platform.recalibrate().items} == {300}


def test_pinned_retired_and_edited_items():
    platform, first = started()
    platform.difficulty[:3] += 1
    sit(platform, 1_500, 2)
    rules = {"0": ItemRule(state="pinned"), "1": ItemRule(state="retired")}
    rules["2"] = ItemRule(edited_at=day(1))
    second, scale = recalibrate(platform.log(), RASCH, platform.scale, rules=rules)
    pinned, retired, edited = second.items[:3]
    assert (pinned.difficulty, pinned.drift.flagged) == (first.items[0].difficulty, True)
    assert (retired.status, retired.difficulty) == ("excluded", None)
    assert (edited.n, edited.drift) == (1_500, None)
    assert edited.difficulty == pytest.approx(first.items[2].difficulty + 1, abs=0.25)
    assert (second.published, second.link.n_items) == (True, 17)

    sit(platform, 200, 3)
    del rules["1"]
    third, _ = recalibrate(platform.log(), RASCH, scale, rules=rules)
    assert (third.items[1].change, third.items[2].n) == ("replaced", 1_700)


def test_a_score_that_appears_late_joins_a_young_item_and_not_an_established_one():
    random, model = np.random.default_rng(0), {"type": "pcm"}
    early, late = (
        answers(model, random.normal(size=n), 1, np.zeros(8), random) for n in (900, 300)
    )
    early[:, :2] = early[:, :2].clip(max=1)
    early[20:, 0] = -1
    _, scale = recalibrate(log_of(early), model)
    second, _ = recalibrate(log_of(early, late), model, scale, since=day(2))
    assert [item.categories for item in second.items[:2]] == [[0, 1, 2], [0, 1]]
    assert [w.items for w in second.warnings if w.code == "unknown_scores"] == [["1"]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["pcm", "gpcm", "grm"])
@pytest.mark.parametrize("priors", ["auto", "none"])
def test_an_unused_middle_score_stays_finite_until_it_appears(kind, priors):
    random, model = np.random.default_rng(0), {"type": kind, "priors": priors}
    truth = Truth.random(kind, 8, random)
    batches = [truth.matrix(random.normal(size=400), random) for _ in range(4)]
    for batch in batches[:3]:
        batch[:, :2][batch[:, :2] == 2] = 1
    batches[0][:, 1] = -1  # an item that joins later
    scale = None
    for n in range(1, 5):
        result, scale = recalibrate(log_of(*batches[:n]), model, scale, since=day(n))
        assert result.converged
        for item in result.items[: min(n, 2)]:
            assert item.categories == [0, 1, 2, 3]
            # Half a person in 1,200 is 7.8 logits; a runaway ends at 40.
            assert np.abs(item.thresholds).max() * item.discrimination < 10
            assert abs(item.thresholds[2] - item.thresholds[1]) > 1e-3
    assert "unknown_scores" not in [warning.code for warning in result.warnings]


def test_a_stray_code_in_the_log_is_refused_with_a_remedy_that_works_in_a_bank():
    model = {"type": "pcm"}
    random = np.random.default_rng(0)
    scores = answers(model, random.normal(size=300), 1, np.zeros(6), random)
    scores[7, 0] = 99
    with pytest.raises(InputError, match=r"99 at .* \(0 to 2\)\. Set `max_score` in the bank"):
        recalibrate(log_of(scores), model)
    result, _ = recalibrate(log_of(scores), model | {"max_score": 2})
    assert (result.items[0].n, result.warnings[0].code) == (299, "unknown_scores")


def test_a_night_without_the_item_that_has_most_categories():
    random, model = np.random.default_rng(0), {"type": "gpcm"}
    early, late = (answers(model, random.normal(size=400), 1, np.zeros(8), random) for _ in "ab")
    early[:, 1:], late = early[:, 1:].clip(max=1), late.clip(max=1)
    late[:, 0] = -1
    first, scale = recalibrate(log_of(early), model)
    second, _ = recalibrate(log_of(early, late), model, scale, since=day(2))
    assert second.items[0].thresholds == first.items[0].thresholds
    assert [item.n for item in second.items] == [400] + [800] * 7


def test_given_parameters_set_the_scale_whatever_its_unit():
    platform = Platform("2pl", 20, seed=0)
    given = {
        str(at): GivenItem(discrimination=slope / 100, difficulty=500 + 100 * place, n=5_000)
        for at, (slope, place) in enumerate(zip(platform.slope, platform.difficulty, strict=True))
    }
    first, scale = start_from(BinaryModel(type="2pl"), given, AbilityPrior(mean=500, sd=100))
    assert column(first, "difficulty") == pytest.approx(500 + 100 * platform.difficulty)
    platform.in_use = np.append(platform.in_use, platform.add_items(3))
    sit(platform, 3_000, 1, mean=0.5)
    second, _ = recalibrate(platform.log(), {"type": "2pl"}, scale)
    assert (second.published, flags(second).any()) == (True, False)
    assert second.populations[0].mean == pytest.approx(550, abs=6)
    assert column(second, "difficulty")[20:] == pytest.approx(
        500 + 100 * platform.difficulty[20:], abs=25
    )


def test_results_do_not_depend_on_the_order_in_which_items_are_listed():
    platform, _ = started("2pl", n_persons=500)
    sit(platform, 500, 1)
    log = platform.log()
    turned = replace(log, item_ids=log.item_ids[::-1], item=19 - log.item)
    one, other = (recalibrate(each, {"type": "2pl"}, platform.scale)[0] for each in (log, turned))
    assert column(one, "difficulty") == pytest.approx(column(other, "difficulty"), abs=1e-6)
