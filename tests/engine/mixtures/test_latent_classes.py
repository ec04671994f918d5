"""Whole fits, against the classes that the data were drawn from."""

import json

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import expit

from benchmarks.workloads import simulate
from ogive_engine import InputError, Responses, calibrate
from ogive_engine.mixtures import search
from ogive_engine.mixtures.classes import fit as fitting
from ogive_engine.mixtures.classes import information

KINDS = ["rasch", "2pl"]


class Classes:
    """The second class finds the first four items far harder, and the next four far easier."""

    def __init__(self, kind, n=2_000, n_items=16, weights=(0.6, 0.4), seed=0):
        rng = np.random.default_rng(seed)
        self.weights, shape = weights, (len(weights), n_items)
        shifts = np.zeros((3, n_items))
        shifts[1, :4], shifts[1, 4:8], shifts[2, 8:12], shifts[2, 12:16] = 2.5, -2.5, 2.5, -2.5
        common = rng.uniform(-0.5, 0.5, n_items) - shifts[: len(weights)].mean(axis=0)
        self.difficulty = common - common.mean() + shifts[: len(weights)]
        self.slope = np.ones(shape) if kind == "rasch" else rng.uniform(0.9, 1.6, shape)
        self.member, self.ability = rng.choice(len(weights), n, p=weights), rng.normal(size=n)
        logits = self.slope[self.member] * (self.ability[:, None] - self.difficulty[self.member])
        self.scores = (rng.random(logits.shape) < expit(logits)).astype(np.int8)

    def errors_in_se(self, result):
        fields = {"difficulty": self.difficulty, "discrimination": self.slope}
        names = list(fields)[: 1 + (result.model.type == "2pl-mixture")]
        return np.array(
            [(table(result, name) - fields[name]) / table(result, name, se=True) for name in names]
        )


def fit(data, kind, classes=2, starts=3, **options):
    model = {"type": f"{kind}-mixture", "classes": classes, "starts": starts}
    return calibrate(data, model, **options)


def table(result, name, se=False):
    rows = [[getattr(item.se if se else item, name) for item in c.items] for c in result.classes]
    return np.array(rows, float)


def codes(result):
    return {warning.code for warning in result.warnings}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [(1.0,), (0.6, 0.4), (0.5, 0.3, 0.2)])
def test_the_number_of_classes_and_their_items_are_recovered(kind, weights, monkeypatch):
    monkeypatch.setattr(search, "_RACE_BUDGET", 200_000)  # The spare class would use it all.
    truth, size = Classes(kind, weights=weights), len(weights)
    result = fit(truth.scores, kind, [max(size - 1, 1), size, size + 1])
    assert (len(result.classes), result.converged, codes(result)) == (size, True, set())
    assert [one.weight for one in result.classes] == pytest.approx(weights, abs=0.04)
    z = truth.errors_in_se(result)
    assert np.abs(z).max() < 4
    assert z.std() == pytest.approx(1, abs=0.3)


def test_2pl_classes_are_found_when_one_class_takes_them_for_ability():
    rng = np.random.default_rng(0)
    difficulty = np.tile(rng.normal(size=(2, 14))[0], (2, 1))
    difficulty[0, :3] += 2
    difficulty[1, :6] += [-2, -2, -2, 2.5, 2.5, 2.5]
    member = (rng.random(2_000) < 0.4).astype(int)
    scores = rng.random((2_000, 14)) < expit(rng.normal(size=(2_000, 1)) - difficulty[member])
    result = fit(scores.astype(int), "2pl")
    assert table(result, "discrimination").min() > 0.3
    assert (result.persons["class"].to_numpy() == member + 1).mean() > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_persons_and_items_are_told_apart(kind):
    truth = Classes(kind)
    result = fit(truth.scores, kind)
    assert set(result.separating_items[:8]) == {f"item{j}" for j in range(1, 9)}
    assert result.candidates[0].reached_best == result.candidates[0].continued == 3

    known = result.persons["class"].is_not_null().to_numpy()
    persons = result.persons.filter(known)
    chances = persons.select("probability_1", "probability_2").to_numpy()
    accuracy = (persons["class"].to_numpy() == truth.member[known] + 1).mean()
    assert accuracy == pytest.approx(chances.max(axis=1).mean(), abs=0.02)
    assert accuracy > 0.9
    assert result.entropy == pytest.approx(1 + (chances * np.log2(chances)).sum(axis=1).mean())
    assert np.corrcoef(persons["ability"], truth.ability[known])[0, 1] > 0.8

    shifted, plain = result.items[0].modality, result.items[-1].modality
    assert plain.bimodal_interval is None
    assert shifted.separation > 2
    assert shifted.effective_weight == pytest.approx(result.classes[0].weight)


@pytest.mark.parametrize("kind", KINDS)
def test_one_class_is_the_plain_model(kind):
    scores = Classes(kind, weights=(1.0,)).scores
    mixture, plain = fit(scores, kind, 1), calibrate(scores, {"type": kind})
    for one, other in zip(mixture.classes[0].items, plain.items, strict=True):
        assert one.difficulty == pytest.approx(other.difficulty, abs=1e-4)
        assert one.se.difficulty == pytest.approx(other.se.difficulty, rel=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sampled", [False, True])
def test_seed_and_order_change_nothing_even_with_a_spare_class(kind, sampled, monkeypatch):
    monkeypatch.setattr(fitting, "_SAMPLED_RESPONSES", 60 if sampled else 1e9)
    scores, rng = Classes(kind, n=500).scores, np.random.default_rng(0)
    rows, columns = rng.permutation(500), rng.permutation(16)
    result, again = (fit(scores, kind, 3, starts=1) for _ in range(2))
    assert again.model_dump() == result.model_dump()
    other = fit(scores[rows][:, columns], kind, 3, starts=1)
    assert other.log_likelihood == pytest.approx(result.log_likelihood, abs=1e-4)
    expected = table(result, "difficulty")[:, columns]
    assert table(other, "difficulty") == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("design", ["booklets", "gaps"])
def test_incomplete_data(kind, design):
    truth = Classes(kind, n=3_000 if design == "booklets" else 1_200, n_items=20)
    if design == "booklets":
        truth.scores[::2, 8:14] = truth.scores[1::2, 14:] = -1
    else:
        truth.scores[np.random.default_rng(0).random(truth.scores.shape) < 0.1] = -1
    result = fit(truth.scores, kind, [1, 2])
    assert [one.weight for one in result.classes] == pytest.approx(truth.weights, abs=0.04)
    assert np.abs(truth.errors_in_se(result)).max() < 4


def test_a_log_gets_2pl_classes_and_no_rasch_ones():
    truth = Classes("2pl", n=3_000, n_items=40)
    rng = np.random.default_rng(0)
    seen = rng.beta(1.5, 2, (3_000, 1)) * np.linspace(1.3, 0.1, 40) > rng.random((3_000, 40))
    truth.scores[~seen] = -1
    result = fit(truth.scores, "2pl", [1, 2])
    assert result.classes[0].weight == pytest.approx(0.6, abs=0.05)
    assert np.abs(truth.errors_in_se(result)).max() < 4
    assert [item.status == "shrunk" for item in result.classes[0].items] == [*(seen.sum(0) < 400)]
    with pytest.raises(InputError, match='Use "2pl-mixture"'):
        fit(truth.scores, "rasch")


def test_only_a_size_that_bic_could_choose_races_on_all_the_data(monkeypatch):
    monkeypatch.setattr(fitting, "_SAMPLED_RESPONSES", 100)
    monkeypatch.setattr(search, "_HEAVY_PENALTY", 0)
    monkeypatch.setattr(search, "_RACE_BUDGET", 0)
    result = fit(Classes("rasch").scores, "rasch", [1, 2, 3], diagnostics="none")
    assert [(one.chosen, one.continued) for one in result.candidates[1:]] == [(True, 3), (False, 1)]


def test_classes_that_unequal_slopes_explain_are_called_out():
    false = fit(simulate((6_000, 30, "complete"), "2pl").responses(), "rasch", [1, 2])
    assert len(false.classes) == 2
    assert "slopes_explain_classes" in codes(false)
    assert not fit(Classes("rasch").scores, "rasch").one_class_2pl.explains_as_well


def test_extreme_scores_belong_to_no_rasch_class():
    scores = Classes("rasch", n=600).scores
    inner = scores[scores.sum(axis=1) % 16 > 0]
    n, plain = len(inner), fit(inner, "rasch")
    result = fit(np.vstack([inner, np.zeros((30, 16)), np.ones((10, 16))]), "rasch", scoring="eap")
    counts = np.array([n, 30, 10])
    added = counts @ np.log(counts / counts.sum())
    assert result.log_likelihood == pytest.approx(plain.log_likelihood + added)
    assert (plain.n_parameters, result.n_parameters) == (2 * 17 + 1, 2 * 17 + 3)
    last = result.persons.select("status", "class", "probability_1")
    assert [last.row(n), last.row(-1)] == [("all_lowest", None, None), ("all_highest", None, None)]
    assert 0.3 < result.persons["ability"].std() < plain.persons["ability"].std()


@pytest.mark.parametrize("kind", KINDS)
def test_a_count_is_that_many_rows_and_weights_widen_errors(kind):
    scores, counts = Classes(kind, n=1_500).scores, np.random.default_rng(0).choice([1, 5], 1_500)
    counted = fit(Responses.from_matrix(scores, count=counts), kind)
    repeated = fit(scores.repeat(counts, axis=0), kind)
    assert counted.bic == pytest.approx(repeated.bic)
    errors = table(repeated, "intercept", se=True)
    assert table(counted, "intercept", se=True) == pytest.approx(errors, rel=1e-3)

    weighted = fit(Responses.from_matrix(scores, weight=30.0 * counts), kind)
    assert table(weighted, "intercept") == pytest.approx(table(counted, "intercept"), abs=1e-3)
    inflation = np.sqrt((counts**2).sum() / counts.sum())
    assert (table(weighted, "intercept", se=True) / errors).mean() == pytest.approx(inflation, 0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_blockwise_errors_are_near_the_full_ones_on_a_long_test(kind, monkeypatch):
    scores = Classes(kind, n_items=60).scores
    full = fit(scores, kind)
    monkeypatch.setattr(information, "MOST_DENSE", 0)
    blockwise = fit(scores, kind)
    assert (full.standard_errors, blockwise.standard_errors) == ("full", "blockwise")
    ratio = table(blockwise, "intercept", se=True) / table(full, "intercept", se=True)
    assert ratio == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_item_and_person_comes_back(kind):
    truth = Classes(kind, n=1_000)
    scores = np.column_stack([truth.scores, np.full(1_000, -1), np.ones(1_000, int)])
    scores[truth.member == 1, 4], scores[0] = 1, -1
    result = fit(scores, kind, exclude_items=["item9"], exclude_persons=["2"])
    statuses = [item.status for item in result.classes[1].items]
    assert (statuses[8], statuses[16]) == ("excluded", "no_responses")
    assert statuses[17] == {"rasch": "all_highest", "2pl": "shrunk"}[kind]
    assert result.classes[1].items[4].proportion_correct > 0.99
    assert result.persons["status"][:2].to_list() == ["no_responses", "excluded"]
    assert result.persons["class"][:2].is_null().all()
    json.dumps(result.model_dump(), allow_nan=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_an_emptied_class_is_reported(kind, monkeypatch):
    def starved(problem, size, rng, start=fitting.ClassProblem.start):
        parameters = start(problem, size, rng)
        parameters[-1, 0] = -40
        return parameters

    monkeypatch.setattr(fitting.ClassProblem, "start", starved)
    # Given more iterations, the class would find a few odd persons to live on.
    model = {"type": f"{kind}-mixture", "classes": 2, "starts": 1, "max_iterations": 2}
    result = calibrate(Classes(kind, n=500, weights=(1.0,)).scores, model)
    assert "emptied" in codes(result)
    assert result.classes[1].n < 1e-3
    assert result.persons["class"].drop_nulls().unique().to_list() == [1]
    json.dumps(result.model_dump(), allow_nan=False)


def test_what_cannot_be_fitted_is_refused():
    scores = Classes("rasch", n=300).scores
    with pytest.raises(InputError, match="is not 0 or 1, as the model 'rasch-mixture'"):
        fit(2 * scores, "rasch")
    with pytest.raises(InputError, match="at least 4 items"):
        fit(scores[:, :3], "rasch")
    with pytest.raises(InputError, match="17 parameters, but these data can identify at most 15"):
        fit(scores[:, :4], "2pl")
    with pytest.raises(ValidationError, match="no plausible values"):
        fit(scores, "2pl", plausible_values=3)
    assert "sizes_skipped" in codes(fit(scores[:, :4], "2pl", [1, 2]))
