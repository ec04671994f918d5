"""Rival models, and fairness by covariates. The truth is simulated."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp

from ogive_engine import InputError, Responses, calibrate, render_report
from ogive_engine.decide.compare import _held_out
from tests.support.structures import marked

PLACES = np.linspace(-1.2, 1.2, 10)
NAMES = [f"item{n + 1}" for n in range(10)]


def answers(slopes=1.0, shift=0.0, n=1_000, mean=0.0):
    random = np.random.default_rng(3)
    logits = slopes * (random.normal(size=(n, 1)) + mean - PLACES - shift)
    return 1 * (random.logistic(size=logits.shape) < logits)


def compared(data, kind, *rivals):
    rivals = [{"type": rival} if isinstance(rival, str) else rival for rival in rivals]
    return calibrate(data, {"type": kind}, compare=rivals, diagnostics="none").comparison


@pytest.mark.parametrize(("slopes", "truth"), [(1.0, "rasch"), (np.tile([0.5, 2], 5), "2pl")])
def test_the_true_model_is_recommended(slopes, truth):
    data = answers(slopes)
    found = compared(data, "rasch", "2pl", "3pl", {"type": "2pl", "link": "probit"})
    assert found.recommended.startswith(truth)
    rasch, two, three, probit = found.models
    alone = calibrate(data, {"type": "rasch", "method": "mml"}, diagnostics="none")
    assert (rasch.log_likelihood, rasch.bic) == pytest.approx((alone.log_likelihood, alone.bic))
    ratio = two.likelihood_ratio
    assert (ratio.against, ratio.df, ratio.is_approximate) == ("rasch", 9, False)
    assert ratio.statistic == pytest.approx(2 * (two.log_likelihood - rasch.log_likelihood))
    assert (three.likelihood_ratio.against, three.likelihood_ratio.is_approximate) == ("2pl", True)
    assert rasch.likelihood_ratio is probit.likelihood_ratio is None


def test_the_held_out_loss_is_that_of_plain_refits():
    data, nodes, total = answers(n=400), np.linspace(-6, 6, 121), 0.0
    for held in _held_out(Responses.from_matrix(data), 0) > 0:
        items = calibrate(data[~held], {"type": "2pl"}, diagnostics="none").items
        p = np.array([expit(item.discrimination * (nodes - item.difficulty)) for item in items])
        given = data[held] @ np.log(p) + (1 - data[held]) @ np.log(1 - p) - nodes**2 / 2
        total -= np.sum(logsumexp(given, axis=1) - logsumexp(-(nodes**2) / 2))
    found = compared(data, "2pl", "rasch").models[0]
    assert found.held_out_log_loss == pytest.approx(total / data.size, abs=1e-5)


def test_structures_and_raters_are_compared_and_the_rest_refused():
    data = Responses.from_matrix(answers(n=300), covariates={"hours": np.arange(300) % 5})
    halves = {"a": NAMES[::2], "b": NAMES[1::2]}
    options = {"regression": ["hours"]}, {"dimensions": halves}, {"testlets": halves}
    found = compared(data, "rasch", *({"type": "rasch"} | option for option in options))
    assert [row.likelihood_ratio.against for row in found.models[1:]] == ["rasch"] * 3
    assert found.recommended == "rasch"
    person, item, rater, score = zip(*(record.values() for record in marked()), strict=True)
    rated = compared(Responses.from_records(person, item, score, rater=rater), "rsm", "pcm", "grm")
    assert [row.likelihood_ratio is None for row in rated.models] == [True, False, True]
    assert np.ptp([row.held_out_log_loss for row in rated.models]) < 0.02
    for rival, words in (
        ({"type": "rasch", "method": "cml"}, "only marginal"),
        ({"type": "rasch", "ability": "changing"}, "changing ability"),
        ({"type": "2pl", "regression": ["age"]}, "In `compare`, '2pl . regression'"),
    ):
        with pytest.raises(InputError, match=words):
            compared(data, "rasch", rival)


@pytest.mark.parametrize(
    "model",
    [
        {"type": "rasch"},
        {"type": "2pl", "regression": ["age"]},
        {"type": "rasch", "testlets": {"passage": NAMES[:3]}},
        {"type": "1pl", "reverse": ["item1"]},
        {"type": "rasch", "dimensions": {"a": NAMES[:5], "b": NAMES[5:]}},
    ],
)
def test_a_biased_item_is_found_by_its_covariate_alone_and_no_score_changes(model):
    n = 4_000
    is_other = (np.arange(n) % 3 == 0)[:, None]
    scores = answers(shift=1.0 * is_other * (np.arange(10) == 4), n=n, mean=-0.5 * is_other)
    scores[:, 0] ^= "reverse" in model
    language = np.where(is_other[:, 0], "another", "english").astype(object)
    language[:10] = None
    data = Responses.from_matrix(
        scores, covariates={"language": language, "age": np.arange(n) % 41}
    )
    result = calibrate(data, model, dif=["language", "age"], diagnostics=[])
    assert result.persons.equals(calibrate(data, model, diagnostics=[]).persons)
    assert "By 'language'" in result.items[4].flags[0].message
    by_language, by_age = result.fairness
    assert [item.id for item in by_language.items if item.flag] == ["item5"]
    assert [group.group for group in by_language.groups] == ["english", "another"]
    assert sum(group.n for group in by_language.groups) == n - 10
    ability = np.random.default_rng(0).normal(-0.5, size=100_000) - PLACES[4]
    true_effect = np.mean(expit(ability - 1) - expit(ability))
    assert by_language.groups[1].effect_on_total == pytest.approx(true_effect, abs=0.04)
    curves = by_language.items[4].curves
    assert curves["another"][12] < curves["english"][12] - 0.15
    assert [(g.group, g.effect_on_total) for g in by_age.groups] == [
        ("up to 20", None),
        ("over 20", 0),
    ]
    if model == {"type": "rasch"}:
        assert "Fairness by language" in render_report(result)


def test_dif_names_a_covariate_that_forms_groups():
    data = Responses.from_matrix(answers(n=100), covariates={"same": ["x"] * 100})
    for name, words in ("sex", "which the data lack"), ("same", "forms 1"):
        with pytest.raises(InputError, match=words):
            calibrate(data, {"type": "rasch"}, dif=[name])


def test_essays_stay_ordered_under_a_rival_for_right_or_wrong_answers():
    data = answers(n=300)
    data = np.column_stack([data[:, :3].sum(axis=1), data[:, 3:]])
    rivals = [{"type": "rasch"}, {"type": "3pl"}]
    model = {"type": "2pl", "item_types": {"item1": "gpcm"}}
    two, rasch, three = calibrate(data, model, compare=rivals, diagnostics="none").comparison.models
    alone = calibrate(data, {"type": "pcm", "method": "mml"}, diagnostics="none")
    assert rasch.log_likelihood == pytest.approx(alone.log_likelihood)
    assert three.n_parameters == two.n_parameters + 7
