"""Equated marks, their errors, and drift. The truth is simulated, or known by construction."""

import numpy as np
import pytest

from benchmarks.exam_office import equated_cuts
from ogive_engine import InputError, Responses, calibrate, link_calibrations
from ogive_engine.export.calibrations import read_calibration
from ogive_engine.export.tables import export_items
from ogive_engine.link.common import common_items
from ogive_engine.link.forms import Form
from ogive_engine.link.transformations import Methods

METHODS = "mean_mean", "mean_sigma", "haebara", "stocking_lord"


def sitting(model, seed, drift=0.0, steps=(0,), **options):
    random = np.random.default_rng(seed)
    place = np.linspace(-1, 1, 10) + drift * (np.arange(10) == 4)
    logits = 1.3 * (random.normal(0.3 * seed, size=(1_500, 1)) - place)
    noise = random.logistic(size=logits.shape)
    scores = Responses.from_matrix(sum(1 * (noise < logits - step) for step in steps))
    return calibrate(
        scores, model, diagnostics="none", scale={"intercept": 50, "slope": 10}, **options
    )


@pytest.mark.parametrize("kind", ["rasch", "1pl", "2pl", "3pl", "rsm", "grm"])
def test_a_form_equals_itself_and_drift_is_found(kind, tmp_path):
    steps = (-1, 1) if kind in ("rsm", "grm") else (0,)
    old = sitting({"type": kind}, 0, steps=steps, cuts={"pass": 50})
    for row in link_calibrations(old, old).marks:
        assert (row.true_score, row.observed_score) == pytest.approx([row.reference_mark] * 2)

    new = sitting({"type": kind}, 1, drift=0.8, steps=steps)
    kept, dropped = (link_calibrations(new, old, drop_drifted=drop) for drop in (False, True))
    assert [*kept.drifted] == dropped.dropped
    unit = (old.items[-1].difficulty - old.items[0].difficulty) / 2  # of the true scale
    assert kept.drifted["item5"] / unit == pytest.approx(0.8, abs=0.25)
    assert len(kept.drifted) <= 2  # one link in fifty has a false alarm, as that of `grm` here does
    assert (kept.n_items, [w.code for w in kept.warnings]) == (10, ["drift"])
    assert (dropped.n_items, dropped.warnings) == (10 - len(kept.drifted), [])
    # A form with one harder item needs fewer marks, which the drifted item itself would hide.
    mark = dropped.cuts["pass"]
    assert mark.true_score < mark.reference_mark - 2 * mark.se_true_score

    for name, result in ("new.csv", new), ("old.csv", old):
        (tmp_path / name).write_bytes(b"".join(export_items(result.model_dump(mode="json"), "csv")))
    exported = (read_calibration(tmp_path / name) for name in ("new.csv", "old.csv"))
    again = link_calibrations(*exported, drop_drifted=True)
    assert dict(again.marks[mark.reference_mark]) == pytest.approx(dict(mark))
    assert again.scale == old.scale


@pytest.mark.parametrize("method", METHODS)
def test_a_method_takes_up_a_change_as_its_sensitivity_says(method):
    """Against finite differences of the method itself."""
    old = sitting({"type": "2pl"}, 0)
    steps = np.random.default_rng(0).normal(size=(10, 2)) * 1e-4
    nudged = [
        item.model_copy(
            update={"discrimination": item.discrimination + a, "difficulty": item.difficulty + b}
        )
        for item, (a, b) in zip(old.items, steps, strict=True)
    ]
    new = old.model_copy(update={"items": nudged})
    methods = Methods.of(Form(new), Form(old), common_items(new, old, set()))
    change = Form(new).items(nudged).values - methods.target.values
    slope, intercept = methods.constants(method)
    taken_up = np.tensordot(methods.sensitivity(method), change, 2)
    assert taken_up == pytest.approx([intercept, slope - 1], rel=0.01)


def test_equated_cuts_are_unbiased_and_their_errors_honest_when_three_anchors_drift():
    error, se = np.array([equated_cuts("rasch", 0.6, seed) for seed in range(40)]).T
    assert np.abs(error.mean(axis=-1)).max() < 0.07  # three standard errors; undropped, it is 1
    assert np.std(error / se) == pytest.approx(1, abs=0.25)


def test_testlets_are_linked_but_neither_equated_nor_tested_for_drift():
    model = {"type": "rasch", "testlets": {"passage": ["item1", "item2", "item3"]}}
    old, new = sitting(model, 0), sitting(model, 1)
    linking = link_calibrations(new, old)
    assert (linking.marks, [w.code for w in linking.warnings]) == ([], ["marks_not_equated"])
    with pytest.raises(InputError, match="cannot be tested with `testlets`"):
        link_calibrations(new, old, drop_drifted=True)
