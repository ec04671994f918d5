"""How often each test rejects at 5%: its size where the model is true, and else its power."""

from collections import defaultdict

import numpy as np
from scipy.special import ndtr

from benchmarks.accuracy.scenarios import FAULTY, Scenario
from ogive_engine import calibrate

CELLS = {
    "rasch": Scenario("rasch", 500, groups=True),
    "rasch, 100 persons": Scenario("rasch", 100, 10, groups=True),
    "rasch, 10,000 persons": Scenario("rasch", 10_000, 10, groups=True),
    "rasch, weights": Scenario("rasch", 1_000, 12, groups=True, weights=True),
    "rasch, gaps": Scenario("rasch", 1_000, 12, design="gaps", groups=True),
    "rasch, two-stage": Scenario("rasch", 1_000, 30, design="two-stage", groups=True),
    "rasch, log": Scenario("rasch", 1_000, 300, design="log", groups=True),
    "pcm": Scenario("pcm", 1_000, 8, groups=True),
    "2pl": Scenario("2pl", groups=True),
    "2pl, weights": Scenario("2pl", groups=True, weights=True),
    "2pl, booklets and anchors": Scenario(
        "2pl", 2_000, design="booklets", groups=True, anchors=True
    ),
    "3pl": Scenario("3pl", 2_000, 15, groups=True),
    "grm": Scenario("grm", 1_000, 10, groups=True),
    **{
        f"rasch: {violation}": Scenario(
            "rasch", 500, groups=violation == "dif", violation=violation
        )
        for violation in ("slopes", "dimensions", "dif", "weak item")
    },
    "rasch, 100 persons: slopes": Scenario("rasch", 100, 10, violation="slopes"),
    **{
        f"2pl: {violation}": Scenario("2pl", groups=violation == "dif", violation=violation)
        for violation in ("dimensions", "dif", "dip", "dependence", "guessers")
    },
    "2pl, 40 persons": Scenario("2pl", 40),
    "2pl, 40 persons: reversed item": Scenario("2pl", 40, violation="reversed item"),
    "2pl, 100 persons: reversed item": Scenario("2pl", 100, violation="reversed item"),
}
_OF_ONE_ITEM = "dif", "weak item", "dip", "dependence", "reversed item"


def run(name, replications):
    """Percentages. Those of items are over all items, or the faulty one where there is one."""
    scenario, rejections = CELLS[name], defaultdict(list)
    for seed in range(replications):
        responses, _ = scenario.draw(np.random.default_rng(seed))
        result = calibrate(responses, scenario.options, seed=seed)
        items = result.items
        if scenario.violation in _OF_ONE_ITEM:
            items = [items[FAULTY]]
        for test, p_values in _p_values(scenario, result, items):
            rejections[test].extend(np.atleast_1d(p_values) <= 0.05)
        rejections["any flag"].append(any(item.flags for item in items))
        rejections["failed"].append(any("failed on" in why for why in result.skipped.values()))
    return [f"{test} {100 * np.mean(rejected):.1f}" for test, rejected in rejections.items()]


def _p_values(scenario, result, items):
    for name, test in result.tests.items():
        yield name, test.best_p_value
        if test.bootstrap_p_value is not None:
            yield "bootstrap", test.bootstrap_p_value
    for item in items:
        tests = {"item wald": [item.wald], "s_x2": [item.s_x2]}
        for name, own in (
            tests | {"dif": item.dif, "mantel_haenszel": item.mantel_haenszel}
        ).items():
            yield from (
                (name, getattr(test, "best_p_value", test.p_value)) for test in own or () if test
            )
        for name in "conditional_infit_z", "conditional_outfit_z":
            if (z := getattr(item, name)) is not None:
                yield name, 2 * ndtr(-abs(z))
    lz = result.persons["lz"][
        scenario.guessers if scenario.violation == "guessers" else slice(None)
    ]
    yield "lz", ndtr(lz.drop_nulls().to_numpy())
