"""Diagnostics beyond one ability. Expected values are the simulated truth, or counted naively."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.structures import CELLS, Design
from benchmarks.workloads import Truth
from ogive_engine import InputError, Responses, calibrate
from ogive_engine.diagnose.run import DIAGNOSTICS
from tests.support.naive import column

SETS = Design().sets


def flagged(things):
    return {one.id: [flag.code for flag in one.flags] for one in things if one.flags}


def strands(correlation, rng, n=2_000):
    """Abilities for each person and item, on three dimensions of six items."""
    covariance = correlation + (1 - correlation) * np.eye(3)
    return rng.multivariate_normal(np.zeros(3), covariance, n).repeat(6, axis=1)


def answered(acting, rng, kind="2pl"):
    item = np.tile(np.arange(acting.shape[1]), len(acting))
    truth = Design(kind, n_items=acting.shape[1]).truth
    return truth.answer(item, acting.ravel(), rng).reshape(acting.shape)


@pytest.mark.parametrize(
    "design",
    [
        *(CELLS[name] for name in ("regression", "20 clusters", "cml, 20 clusters", "raters")),
        *(design for name, design in CELLS.items() if "untidy" in name),
        Design("pcm", "raters", regression=True, n_clusters=25, n_items=3),
    ],
    ids=str,
)
def test_every_diagnostic_runs_or_says_why_and_flags_nothing_sound(design):
    responses = design.draw(np.random.default_rng(1))[0]
    group = (responses.covariates["own"].to_numpy() > 0).astype(np.int32)
    responses = replace(responses, group=group, group_labels=["x", "y"])
    result = calibrate(responses, design.options, diagnostics=list(DIAGNOSTICS))
    assert not {"classical", "item_fit", "flags"} & result.skipped.keys()
    assert not flagged(result.items) | flagged(result.raters or ())
    assert np.abs(column(result, "infit") - 1).mean() < 0.1
    assert result.curves["item"].n_unique() == design.n_items
    assert "m2" in result.skipped
    assert ("rater_fit" in result.skipped) != bool(result.raters)


def test_a_reversed_item_is_found_within_its_own_dimension():
    rng = np.random.default_rng(2)
    matrix = answered(strands(0, rng) * np.repeat([1, 1, -1], 6), rng, "rasch")
    matrix[:, 7] = 1 - matrix[:, 7]
    result = calibrate(matrix, {"type": "rasch", "dimensions": SETS})
    rest = matrix[:, 1:6].sum(axis=1)
    found = result.items[0].item_rest_correlation
    assert found == pytest.approx(np.corrcoef(matrix[:, 0], rest)[0, 1])
    assert list(flagged(result.items)) == ["item8"]
    assert flagged(result.items)["item8"][0] == "negative_discrimination"
    assert "dif" not in result.skipped  # there are no groups


def test_groups_that_differ_on_one_dimension_show_dif_only_where_it_is():
    rng = np.random.default_rng(3)
    acting, group = strands(0.6, rng, 4_000), np.arange(4_000) % 2
    acting[:, :6] += group[:, None]
    acting[:, 8] -= group
    responses = Responses.from_matrix(answered(acting, rng, "rasch"), group=group)
    result = calibrate(responses, {"type": "rasch", "dimensions": SETS})
    assert [name for name, own in flagged(result.items).items() if "dif" in own] == ["item9"]
    assert result.items[8].dif[0].shift == pytest.approx(1, abs=0.25)
    assert [item.id for item in result.items if item.mantel_haenszel[0].ets_class == "C"] == [
        "item9"
    ]


def test_dif_is_found_under_a_regression():
    rng = np.random.default_rng(4)
    x, group = rng.normal(size=3_000), np.arange(3_000) % 2
    acting = (0.5 * x + 0.5 * group + rng.normal(0, 0.8, 3_000))[:, None].repeat(12, axis=1)
    acting[:, 4] -= group
    responses = Responses.from_matrix(answered(acting, rng), group=group, covariates={"x": x})
    assert flagged(calibrate(responses, {"type": "2pl", "regression": ["x"]}).items) == {
        "item5": ["dif"]
    }


def test_ties_are_found_beside_named_testlets():
    rng = np.random.default_rng(5)
    acting = rng.normal(size=(2_000, 1)) + 1.5 * strands(0, rng) * (np.arange(18) < 12)
    acting[:, 14:16] += 2.5 * rng.normal(size=(2_000, 1))
    sets = {name: SETS[name] for name in "ab"}
    result = calibrate(answered(acting, rng), {"type": "2pl", "testlets": sets})
    assert [tied.items for tied in result.tied_sets] == [["item15", "item16"]]
    assert "`testlets`" in result.items[14].flags[-1].message


def test_an_anchors_displacement_is_on_its_own_dimension_and_null_in_a_testlet():
    rng = np.random.default_rng(6)
    acting, truth = strands(0.6, rng, 6_000) + np.repeat([0, 1, -0.5], 6), Design("rasch").truth
    acting[:, 7] -= 0.6
    anchors = {f"item{at + 1}": {"difficulty": own} for at, own in enumerate(truth.difficulty)}
    matrix, model = answered(acting, rng, "rasch"), {"type": "rasch", "anchors": anchors}
    result = calibrate(matrix, model | {"dimensions": SETS})
    assert result.items[7].displacement == pytest.approx(0.6, abs=0.1)
    assert np.abs(np.delete(column(result, "displacement"), range(6, 12))).max() < 0.12
    assert flagged(result.items) == {"item8": ["drift"]}
    assert np.argmax([one.link_error for one in result.populations]) == 1
    tied = calibrate(matrix[:500], model | {"testlets": SETS}, diagnostics=[])
    assert {item.displacement for item in tied.items} == {None}


def test_an_erratic_rater_is_flagged_and_agrees_less_than_expected():
    rng = np.random.default_rng(7)
    first = rng.integers(12, size=3_000)
    rater = np.c_[first, (first + rng.integers(1, 12, 3_000)) % 12]
    acting = rng.normal(0, 1.5, (3_000, 1)) - np.linspace(-1, 1, 12)[rater]
    scores = Truth.random("pcm", 4, rng).matrix(acting.ravel(), rng).reshape(3_000, 2, 4)
    scores[rater == 3] = rng.integers(4, size=((rater == 3).sum(), 4))
    records = np.arange(3_000).repeat(8), np.tile(list("abcd"), 6_000), scores.ravel()
    result = calibrate(Responses.from_records(*records, rater=rater.repeat(4)), {"type": "pcm"})
    assert flagged(result.raters) == {"3": ["underfit"]}
    for one in result.raters:
        both = scores[(rater == int(one.id)).any(axis=1)]
        assert one.agreement == pytest.approx(np.mean(both[:, 0] == both[:, 1]))
        assert (one.agreement < one.expected_agreement - 0.05) == (one.id == "3")


@pytest.mark.parametrize("cell", ["raters", "200 raters"])
def test_sound_raters_agree_as_expected(cell):
    design = CELLS[cell]
    result = calibrate(design.draw(np.random.default_rng(8))[0], design.options)
    # Fitting the severity takes one of a rater's n degrees of freedom.
    rows = [
        (one.agreement - one.expected_agreement, one.infit - 1 + 1 / one.n) for one in result.raters
    ]
    assert np.abs(np.mean(rows, axis=0)).max() < 0.03
    assert not flagged(result.raters)


@pytest.mark.parametrize("method", ["cml", "mml"])
def test_what_clusters_were_taught_is_not_taken_for_dif(method):
    rng = np.random.default_rng(9)
    cluster = np.arange(4_000) % 24
    acting = rng.normal(size=(4_000, 1)) + rng.normal(0, 0.8, (24, 18))[cluster]
    matrix, model = answered(acting, rng, "rasch"), {"type": "rasch", "method": method}
    plain, allowed = (
        calibrate(Responses.from_matrix(matrix, group=cluster % 2, cluster=own), model)
        for own in (None, cluster)
    )
    assert flagged(plain.items)
    assert not flagged(allowed.items)
    assert "independent persons" in allowed.skipped["andersen"]


@pytest.mark.parametrize("option", ["dimensions", "testlets"])
def test_raters_are_examined_beside_sets_of_items(option):
    design = Design("pcm", "raters", n_items=6, n_persons=400)
    result = calibrate(
        design.draw(np.random.default_rng(11))[0], {"type": "pcm", option: design.sets}
    )
    assert not flagged(result.items) | flagged(result.raters)
    assert all(0.8 < one.infit < 1.2 and one.agreement for one in result.raters)


def test_too_few_clusters_and_priors_on_an_unknown_unit_are_refused():
    design = CELLS["regression, 2pl"]
    responses = design.draw(np.random.default_rng(10))[0]
    with pytest.raises(InputError, match="at least 10 clusters"):
        calibrate(replace(responses, cluster=np.arange(1_000) % 9), {"type": "2pl"})
    with pytest.raises(InputError, match="a prior on `discrimination`"):
        calibrate(responses, design.options | {"priors": {"difficulty": {"mean": 0, "sd": 2}}})
