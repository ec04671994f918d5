"""Forms of the same data must give the same result."""

import numpy as np
import pytest

from benchmarks.workloads import simulate
from ogive_engine import Responses, calibrate
from tests.support import naive

MODELS = [{"type": kind} for kind in ("1pl", "2pl", "3pl", "gpcm", "grm")]
MODELS += [{"type": t, "method": m} for t in ("rasch", "pcm", "rsm") for m in ("cml", "jml", "mml")]
MODELS += [{"type": "2pl", "method": "mcem"}]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: "-".join(model.values()))


def table(model, seed):
    matrix = simulate((350, 9, "complete"), model["type"], seed, categories=3).matrix()
    matrix[150:, 0] = -1  # a thin item
    return naive.with_gaps(matrix, 0.03, seed)


def numbers(responses, model):
    result = calibrate(responses, model, diagnostics=[])
    items = sorted(result.items, key=lambda item: item.id)
    values = [(i.discrimination, i.difficulty, i.se.difficulty, i.n) for i in items]
    return np.append(values, [result.log_likelihood, result.bic]), result.persons.sort("id")


@every_model
@pytest.mark.parametrize("seed", [1, 2])
def test_order_and_layout_change_nothing(model, seed):
    matrix, rng = table(model, seed), np.random.default_rng(seed)
    persons, items = np.char.add("p", np.arange(350).astype(str)), np.array(list("abcdefghi"))
    rows, columns = rng.permutation(350), rng.permutation(9)
    person, item = rng.permutation(np.argwhere(matrix >= 0)).T
    plain = numbers(Responses.from_matrix(matrix, items=items, persons=persons), model)
    shuffled = Responses.from_matrix(
        matrix[rows][:, columns], items=items[columns], persons=persons[rows]
    )
    for other in (
        shuffled,
        Responses.from_records(persons[person], items[item], matrix[person, item]),
    ):
        values, scores = numbers(other, model)
        np.testing.assert_allclose(values, plain[0], atol=2e-5, rtol=1e-7)
        np.testing.assert_allclose(scores["ability"], plain[1]["ability"], atol=2e-5)


@pytest.mark.parametrize("model", MODELS[:-1], ids=lambda model: "-".join(model.values()))
def test_a_count_of_two_equals_a_doubled_row(model):
    matrix, counts = table(model, 3), 1 + np.arange(350) % 2
    counted = numbers(Responses.from_matrix(matrix, count=counts), model)[0]
    doubled = numbers(Responses.from_matrix(matrix.repeat(counts, axis=0)), model)[0]
    np.testing.assert_allclose(counted, doubled, atol=1e-4, rtol=1e-7)


@every_model
def test_the_size_of_weights_changes_nothing(model):
    matrix, weights = table(model, 4), np.random.default_rng(4).gamma(4, 0.25, 350)
    one, thirty = (
        numbers(Responses.from_matrix(matrix, weight=w), model)[0] for w in (weights, 30 * weights)
    )
    np.testing.assert_allclose(one, thirty, atol=1e-6)


@pytest.mark.parametrize("kind", ["2pl", "rasch", "3pl"])
@pytest.mark.parametrize("shape", [(17_000, 30, "complete"), (3_000, 100, "log")])
def test_the_number_of_threads_changes_no_bit(monkeypatch, kind, shape):
    sample, results = simulate(shape, kind), []
    for threads in "1", "2":
        monkeypatch.setenv("OGIVE_THREADS", threads)
        results.append(calibrate(sample.responses(), {"type": kind}, diagnostics=[]).model_dump())
    assert results[0] == results[1]
