"""Bias, RMSE and the coverage of 95% intervals, for each estimator."""

import numpy as np

from benchmarks.accuracy.scenarios import Scenario
from ogive_engine import calibrate

_RASCH_METHODS = "cml", "jml", "mml"
CELLS = {
    **{f"rasch {m}": Scenario("rasch", method=m) for m in _RASCH_METHODS},
    **{
        f"{t} {m}": Scenario(t, n_items=10, method=m)
        for t in ("pcm", "rsm")
        for m in _RASCH_METHODS
    },
    "1pl": Scenario("1pl"),
    "2pl": Scenario("2pl"),
    "2pl probit": Scenario("2pl", link="probit"),
    "2pl mcem": Scenario("2pl", method="mcem"),
    "3pl": Scenario("3pl", 2_000),
    "4pl": Scenario("4pl", 2_000),
    "gpcm": Scenario("gpcm", n_items=10),
    "grm": Scenario("grm", n_items=10),
    **{f"rasch {m}, weights": Scenario("rasch", method=m, weights=True) for m in _RASCH_METHODS},
    "pcm cml, weights": Scenario("pcm", n_items=10, weights=True),
    "2pl, weights": Scenario("2pl", weights=True),
    "3pl, weights": Scenario("3pl", 2_000, weights=True),
    "gpcm, weights": Scenario("gpcm", n_items=10, weights=True),
    "grm, weights": Scenario("grm", n_items=10, weights=True),
    "rasch cml, gaps": Scenario("rasch", design="gaps"),
    "rasch, two-stage": Scenario("rasch", 2_000, 30, design="two-stage"),
    "2pl, two-stage": Scenario("2pl", 2_000, 30, design="two-stage"),
    "2pl, booklets": Scenario("2pl", design="booklets"),
    "2pl, two groups": Scenario("2pl", groups=True),
    "2pl, anchors": Scenario("2pl", anchors=True),
    "2pl, 150 persons": Scenario("2pl", 150),
    "2pl, log": Scenario("2pl", 1_500, 300, design="log"),
    **{f"{scoring} scores": Scenario("2pl") for scoring in ("eap", "map", "wle", "ml")},
}
_PARAMETERS = "discrimination", "thresholds", "guessing", "upper"


def run(name, replications):
    """Lines for a table: each kind of parameter's mean absolute bias, RMSE and coverage."""
    scenario = CELLS[name]
    if name.endswith("scores"):
        return [_persons(scenario, name.split()[0], replications)]
    results = [_fitted(scenario, seed)[0] for seed in range(replications)]
    truth, lines = scenario.truth, []
    for parameter in _PARAMETERS:
        value, se = np.array([_read(result, parameter) for result in results]).swapaxes(0, 1)
        is_free = np.isfinite(se).any(axis=0)
        if is_free.any():
            error = (value - getattr(truth, parameter).ravel())[:, is_free]
            bias = np.abs(np.nanmean(error, axis=0)).mean()
            lines.append(_line(parameter, bias, error, se[:, is_free]))
    return [*lines, f"not converged {sum(not result.converged for result in results)}"]


def _fitted(scenario, seed, **options):
    responses, ability = scenario.draw(np.random.default_rng(seed))
    return calibrate(responses, scenario.options, diagnostics=[], seed=seed, **options), ability


def _read(result, parameter):
    """Values and standard errors, item after item. A difficulty is a binary item's threshold."""
    if parameter == "thresholds" and result.items[0].thresholds is None:
        parameter = "difficulty"
    pairs = [(getattr(item, parameter), getattr(item.se, parameter, None)) for item in result.items]
    if parameter != "thresholds":
        return np.array(pairs, float).T
    size = max(len(values) for values, _ in pairs)
    whole = [pair if len(pair[0]) == size else [[np.nan] * size] * 2 for pair in pairs]
    return np.hstack(np.array(whole, float))


def _persons(scenario, scoring, replications):
    runs = (_fitted(scenario, seed, scoring=scoring) for seed in range(replications))
    error, se = np.hstack(
        [
            [result.persons["ability"].to_numpy() - ability, result.persons["se"].to_numpy()]
            for result, ability in runs
        ]
    )
    return _line("ability", abs(np.nanmean(error)), error, se)


def _line(parameter, bias, error, se):
    covered = (np.abs(error) <= 1.96 * se)[np.isfinite(error)].mean()
    rmse = np.sqrt(np.nanmean(error**2))
    return f"{parameter} bias {bias:.3f} rmse {rmse:.3f} coverage {100 * covered:.1f}"
