"""Expected values come from the simulator's formulas and from finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from benchmarks.workloads import Truth
from ogive_engine.integrate.scores import ScoreTable
from ogive_engine.items import parameters
from ogive_engine.items.families.base import EXPECTED, OBSERVED, Family
from ogive_engine.items.parameters import ItemErrors
from ogive_engine.items.priors import log_prior, named_priors
from ogive_engine.items.raters import Raters
from ogive_engine.items.reporting import items_from_estimates
from ogive_engine.schema.request import Model
from ogive_engine.schema.results import ItemEstimate
from tests.support import naive

MODELS = [("2pl", "logit"), ("2pl", "probit"), ("3pl", "logit"), ("4pl", "probit")]
MODELS += [("gpcm", None), ("grm", None)]
NODES = np.linspace(-3, 3, 13)


def items_and_truth(kind, link, **options):
    truth = Truth.random(kind, 5, np.random.default_rng(3), link=link or "logit")
    truth.thresholds[0, 1:] = np.inf  # a binary item among the ordered ones
    model = TypeAdapter(Model).validate_python(
        {"type": kind, **options} | ({"link": link} if link else {})
    )
    estimates = [
        ItemEstimate(
            id=str(at),
            status="estimated",
            n=1,
            discrimination=truth.discrimination[at],
            thresholds=[b for b in truth.thresholds[at] if np.isfinite(b)],
            guessing=truth.guessing[at],
            upper=truth.upper[at],
        )
        for at in range(5)
    ]
    return items_from_estimates(model, estimates), truth, model


def by_column(function, items):
    """Derivatives by each column; items do not interact, so all can be nudged at once."""
    return naive.jacobian(
        lambda way: function(items.at(items.values + way)), 0 * items.values[0], 1e-5
    )


@pytest.mark.parametrize(("kind", "link"), MODELS)
def test_curves_are_the_documented_ones(kind, link):
    items, truth, _ = items_and_truth(kind, link)
    curves = items.curves(NODES)
    np.testing.assert_allclose(
        curves.p, naive.probabilities(truth, NODES).transpose(0, 2, 1), atol=1e-12
    )
    np.testing.assert_allclose(
        np.exp(curves.log_p)[curves.p > 0], curves.p[curves.p > 0], rtol=1e-10
    )


@pytest.mark.parametrize(("kind", "link"), MODELS)
def test_gradients_match_finite_differences(kind, link):
    items = items_and_truth(kind, link)[0]
    expected = by_column(lambda near: near.curves(NODES).log_p, items).transpose(0, 1, 3, 2)
    np.testing.assert_allclose(items.curves(NODES).gradient, expected, atol=1e-7)


@pytest.mark.parametrize("is_thin", [False, True])
@pytest.mark.parametrize(("kind", "link"), [*MODELS, ("4pl", "logit")])
def test_the_fits_kernels_match_the_curves_and_their_finite_differences(kind, link, is_thin):
    items, rng, nodes = items_and_truth(kind, link)[0], np.random.default_rng(0), NODES[2:10].copy()
    if is_thin:
        items = replace(items, errors=ItemErrors(*rng.random((4, 5))))
    counts, layout, curves = rng.random((items.layout.n_rows, 8)), items.layout, items.curves(nodes)
    by_item = layout.by_item([block.of_table(counts) for block in layout.blocks])
    np.testing.assert_allclose(curves.table, layout.as_table([c.log_p for _, c in curves.pieces()]))

    def gradient_of(near):
        return np.einsum("jkq,jkaq->ja", by_item, near.curves(nodes).gradient)

    gradient, information = items.derivatives(counts, nodes)
    value = by_column(lambda near: (by_item * near.curves(nodes).log_p).sum(axis=(1, 2)), items)
    np.testing.assert_allclose(gradient, value, atol=1e-6)
    np.testing.assert_allclose(information[:, OBSERVED], -by_column(gradient_of, items), atol=1e-6)
    # Fisher's information is the observed one, were the counts as the model expects.
    by_item = by_item.sum(axis=1, keepdims=True) * curves.p
    np.testing.assert_allclose(information[:, EXPECTED], -by_column(gradient_of, items), atol=1e-6)


@pytest.mark.parametrize(("kind", "link"), MODELS)
def test_a_family_that_gives_only_its_curves_gets_the_same_derivatives(kind, link):
    items, nodes = items_and_truth(kind, link)[0], NODES[2:10].copy()
    block = items.layout.blocks[-1]
    values = np.ascontiguousarray(items.values[block.items][:, block.columns])
    counts = np.random.default_rng(0).random((len(values), block.n_categories, 8))
    own = block.family.derivatives(values, nodes, counts)
    for one, other in zip(
        own, Family.derivatives(block.family, values, nodes, counts), strict=True
    ):
        np.testing.assert_allclose(one, other, atol=1e-6)


@pytest.mark.parametrize(
    "priors",
    [
        {"guessing": {"alpha": 5, "beta": 17}, "upper": {"alpha": 9, "beta": 2}},
        {"discrimination": {"meanlog": 0, "sdlog": 0.5}, "difficulty": {"mean": 0.3, "sd": 2}},
        {"discrimination": {"mean": 1, "sd": 0.5}, "intercept": {"mean": 0.3, "sd": 2}},
    ],
)
def test_prior_gradients_match_finite_differences(priors):
    items, _, model = items_and_truth("4pl", "logit", priors=priors)
    terms = named_priors(model, items.layout.extras)
    expected = by_column(lambda near: log_prior(terms, near).value, items)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(log_prior(terms, items).gradient, expected, atol=1e-7)


@pytest.mark.parametrize("is_rated", [False, True])
@pytest.mark.parametrize(("kind", "link"), MODELS)
def test_the_score_table_in_pieces_matches_finite_differences(kind, link, is_rated, monkeypatch):
    monkeypatch.setattr(parameters, "_ENTRIES_AT_ONCE", 300)
    items, raters = items_and_truth(kind, link)[0], None
    if is_rated:
        raters = Raters.of(items, *np.divmod(np.arange(10), 2)).at(np.array([0.4, -0.7]))
    size, width = items.values.size, items.layout.width

    def curves(change):
        near = items.at(items.values + change[:size].reshape(-1, width))
        if raters:
            near = raters.at(raters.severity + change[size::width]).pairs(near)
        return near.curves(NODES)

    still = np.zeros(size + 2 * width * is_rated)
    table = ScoreTable.of(items, raters, curves(still), items.layout.exists)
    expected = naive.jacobian(lambda change: curves(change).log_p, still, 1e-5)
    for item, n_categories in enumerate(curves(still).layout.n_categories):
        for x, k in np.ndindex(n_categories, table.n_columns[item]):
            place, (level, rise) = (table.block[item], x, k), table.line[item, k]
            found = table.statistic[place] * (level + rise * NODES)
            if table.row[place] >= 0:
                found += table.gradient[table.first_row[item] + table.row[place]]
            wanted = expected[item, x, :, table.columns[item, k]]
            np.testing.assert_allclose(found, wanted, atol=1e-7)
