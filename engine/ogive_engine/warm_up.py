"""Compiles the kernels, or loads them from the cache, before a user has to wait for that."""

from pathlib import Path

import numpy as np

from ogive_engine.calibration import calibrate
from ogive_engine.data.responses import Responses
from ogive_engine.kernel_cache import KEY
from ogive_engine.predict import runs
from ogive_engine.predict.predictor import Predictor
from ogive_engine.read import inline
from ogive_engine.schema.models import BinaryModel
from ogive_engine.schema.results import Calibration, ItemEstimate
from ogive_engine.score.scorer import Scorer


def is_compiled() -> bool:
    """Whether a `warm_up` has left its kernels in the cache."""
    cache = Path(runs.masteries.stats.cache_path)  # type: ignore[attr-defined]
    return any(cache.glob(f"runs.masteries*-{KEY}.nbi"))


def warm_up_scoring() -> None:
    """Only what scoring new records needs."""
    item = ItemEstimate(id="a", status="estimated", n=1, discrimination=1.0, difficulty=0.0)
    scorer = Scorer.of_items(BinaryModel(type="2pl"), [item])
    scorer.score(Responses.from_records(["p"], ["a"], np.ones(1, np.int8)), "eap")
    scorer.score(Responses.from_records(["p"], ["a"], np.ones(1)), "wle")


def warm_up() -> None:
    """Runs small calibrations that between them reach every kernel."""
    warm_up_scoring()
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(400, 1)) + generator.logistic(size=(400, 6))
    scores = (logits > np.linspace(-1, 1, 6)).astype(np.int8)
    # As a job's data, whose read-only arrays numba compiles for apart.
    calibrate(inline.from_matrix(scores.tolist()), {"type": "2pl"})
    calibrate(Responses.from_matrix(scores[:100]), {"type": "2pl"})  # too few for a cohort
    calibrate(Responses.from_matrix(scores, group=np.arange(400) % 2), {"type": "rasch"})
    calibrate(np.tile(scores[:20], 160), {"type": "rasch"}, diagnostics="none")  # a very long test
    calibrate(scores[:, :3] + scores[:, 3:], {"type": "pcm"}, diagnostics=[])
    calibrate(inline.from_matrix(np.tile(scores, (9, 1)).tolist()), {"type": "2pl"})  # one cohort
    calibrate(np.tile(scores[:70], 50), {"type": "2pl", "max_iterations": 2})  # and a knot each
    calibrate(scores[:60], {"type": "rasch"})  # few enough for the bootstrap
    calibrate(scores, {"type": "2pl-mixture", "classes": 1})
    calibrate(scores, {"type": "2pl", "testlets": {"set": ["item1", "item2"]}})
    calibrate(logits[:, :2], {"type": "logistic-mixture", "components": 1})
    gaps = np.where(generator.random((700, 36)) < 0.2, -1, np.tile(scores, (2, 6))[:700])
    calibrate(gaps, {"type": "3pl", "max_iterations": 2}, diagnostics="none")
    few = np.where(generator.random(gaps.shape) < 0.9, -1, gaps)  # whose products are sparse
    calibrate(few, {"type": "rasch", "method": "mml", "max_iterations": 2}, diagnostics=[])
    calibrate(few, {"type": "3pl", "max_iterations": 2}, diagnostics=[])
    calibrate(gaps[:, :8], {"type": "2pl-mixture", "classes": 1}, diagnostics="none")
    essay, criterion = np.divmod(np.arange(600), 3)
    marks = Responses.from_records(essay // 2, criterion, scores.ravel()[:600], rater=essay % 5)
    calibrate(marks, {"type": "rasch"}, diagnostics=[])
    cells = np.arange(4_200)  # a log of very many items
    log = Responses.from_records(cells % 11, cells // 2, scores.ravel()[cells % scores.size])
    calibrate(log, {"type": "2pl", "max_iterations": 2}, diagnostics="none")
    for kind in "grm", "gpcm":
        calibrate(scores + scores[:, ::-1] + scores[::-1], {"type": kind}, diagnostics=[])
    twins = np.tile(scores, (13, 1))
    calibrate(twins, {"type": "3pl", "max_iterations": 2}, diagnostics="none")
    scores[:200, 0] = scores[200:, 1] = -1  # two booklets
    weighted = Responses.from_matrix(scores, weight=1 + np.arange(400) % 3)
    calibrate(weighted, {"type": "rasch"})
    _warm_up_learning()


def _warm_up_learning() -> None:
    """A log in which learners gain so much that `auto` sees it, and predictions from it."""
    generator = np.random.default_rng(0)
    person, time = np.divmod(np.arange(3_000), 30)
    item = generator.integers(20, size=len(person))
    score = generator.logistic(size=len(person)) < (time - 15) / 8 + person % 3 - 1
    columns = {"person": person, "item": item, "score": score * 1, "time": time, "skill": item % 2}
    result = calibrate(Responses.from_records(**columns), {"type": "rasch", "method": "mml"})
    assert isinstance(result, Calibration)
    predictor = Predictor(result)
    predictor.predict(columns)
    predictor.paths(columns)
    state = predictor.advance(predictor.start(), [{"item": "0", "score": 1}])
    predictor.ability(state)
    predictor.mastery(state)
