"""Martin-Löf's test that the harder and the easier items measure one ability."""

from dataclasses import astuple, replace

import numpy as np
from scipy.special import chdtrc, xlogy

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.data.responses import Responses
from ogive_engine.data.subsets import only_persons
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, chi_square_test
from ogive_engine.diagnose.workings.parts import PartFit, fit_part
from ogive_engine.diagnose.workings.score_distribution import quadrature, score_given_ability
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import Specification
from ogive_engine.schema.diagnostics import Part

_LEAST_COMPLETE = 0.5  # share of the persons
_N_TABLES = 200


def martin_loef(case: Case) -> Finding:
    case.require_conditioning()
    if case.responses.weight is not None:
        raise Skipped("Its sparse table of scores cannot be adjusted for sampling weights.")
    case.require_cheap(len(case.responses.scores), 2_000_000 * case.is_conditioned)
    case.require_cheap(float(case.items.n_categories.sum()) ** 2, 1e9)  # of `_split_chances`
    pooled = case.by_raw_score.pooled
    given, responses = pooled.specification, pooled.groups.responses
    notes = ["The adjusted p-value allows for the sparse table of the two scores."]
    is_complete = responses.lengths == responses.n_items
    if responses.heads @ is_complete < _LEAST_COMPLETE * responses.heads.sum():
        raise Skipped("It needs complete rows, and fewer than half of the persons have one.")
    if responses.heads @ ~is_complete:
        responses = only_persons(responses, np.flatnonzero(is_complete))
        notes.append("Over the persons who answered every item.")
    totals = (responses.totals @ np.arange(responses.totals.shape[1])).round(6)
    is_hard = totals <= np.median(totals)
    if min(is_hard.sum(), (~is_hard).sum()) < 2:
        raise Skipped("It needs at least two items on either side of the median total.")

    whole, raw = pooled.whole, responses.raw_scores
    if responses is not pooled.groups.responses:
        whole = fit_part(ScoreGroups.of(responses, given.start.n_categories), given)
    (hard, on_hard), (easy, _) = (_fit_items(responses, given, own) for own in (is_hard, ~is_hard))
    points = [int((given.start.n_categories - 1) @ own) for own in (is_hard, ~is_hard)]
    scores, row = np.unique(raw, return_inverse=True)
    width = points[0] + 1  # the table is by total score and score on the hard half
    table = np.bincount(row * width + on_hard, responses.heads, len(scores) * width)
    table = table.reshape(-1, width)
    sizes = table.sum(axis=1)
    gain = hard.log_likelihood + easy.log_likelihood - whole.log_likelihood
    statistic = 2 * (gain + xlogy(table, table).sum() - xlogy(sizes, sizes).sum())
    fitted_away = whole.n_parameters - hard.n_parameters - easy.n_parameters

    shares = _split_chances(whole.fit.estimate.items, is_hard, points, scores)
    mean, variance = _deviance_moments(sizes.round().astype(np.int64), shares)
    mean, variance = mean - fitted_away, variance - 2 * fitted_away
    if min(mean, variance) <= 0:
        raise Skipped("There are too few persons with scores between the extremes.")
    test = chi_square_test(
        statistic,
        points[0] * points[1] - fitted_away,
        sizes.sum(),
        adjusted_p_value=chdtrc(2 * mean**2 / variance, max(statistic, 0.0) * 2 * mean / variance),
        parts=[
            Part(label="harder items", n=is_hard.sum()),
            Part(label="easier items", n=(~is_hard).sum()),
        ],
        note=" ".join(notes),
    )
    return Finding(test)


def _fit_items(responses: Responses, given: Specification, kept: Mask) -> tuple[PartFit, Ints]:
    """The conditional fit of these items alone, from complete rows, and each raw score on them."""
    takers = responses.lengths > 0
    form = responses.items_of(responses.person_form[takers.argmax()])
    matrix = responses.scores.reshape(-1, len(form)).take(np.argsort(form)[kept], axis=1)
    own = replace(Responses.from_matrix(matrix), count=responses.heads[takers])
    groups = ScoreGroups.of(own, given.start.n_categories[kept])
    start = given.start.take(kept).trimmed()
    width, (directions, shared) = start.values.shape[1], astuple(given.constraints.take(kept))
    narrow = Constraints(directions[:, :width, :width].copy(), shared[:, :width].copy())
    free = np.zeros(len(start), np.bool_)
    raw = np.zeros(responses.n_persons, np.int64)
    raw[takers] = groups.raw_score
    return fit_part(groups, Specification(start, narrow, free, free, True)), raw


def _split_chances(items: Items, is_hard: Mask, points: list[int], scores: Ints) -> Floats:
    """P(score on the hard half | each of these totals). Any population gives the same, so a wide
    one serves to make every total likely."""
    wide = Populations.normal(items.location_and_unit()[0], 2.0)
    nodes, weights = quadrature(items, wide, length=1)
    p = items.curves(nodes).p
    hard, easy = map(score_given_ability, (p[is_hard], p[~is_hard]), points)
    hard, chances = hard * weights.T, np.zeros((len(scores), points[0] + 1))
    for own, total in zip(chances, scores.tolist(), strict=True):
        on_hard = np.arange(max(total - points[1], 0), min(total, points[0]) + 1)
        own[on_hard] = (hard[:, on_hard] * easy[:, total - on_hard]).sum(axis=0) + 1e-300
    return chances / chances.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


def _deviance_moments(sizes: Ints, shares: Floats) -> tuple[float, float]:
    """The mean and variance of G² in tables drawn with these row sizes and true shares.

    Most cells of the table are all but empty, so G² falls far short of its degrees of freedom,
    and the plain χ² test would hardly ever reject. The rows are independent.
    """
    shares = shares.round(4)  # so that noise in the estimates cannot change the draws
    shares /= shares.sum(axis=1, keepdims=True)
    rng, deviances = np.random.default_rng(0), []
    for size, own in zip(sizes[sizes > 0].tolist(), shares[sizes > 0], strict=True):
        chances = own[own > 0]
        if size < 2 * len(chances):  # quicker to draw each person than each cell
            deviance = _deviances(rng.random((_N_TABLES, size)), chances)
        else:
            rows = rng.multinomial(size, chances, _N_TABLES)
            deviance = 2 * np.einsum("tc,tc->t", rows, np.log(rows.clip(1) / (size * chances)))
        deviances.append(deviance)
    return float(np.mean(deviances, axis=1).sum()), float(np.var(deviances, axis=1, ddof=1).sum())


@kernel
def _deviances(uniform: Floats, chances: Floats) -> Floats:
    """G² of each row of persons, whom these uniform numbers put in cells."""
    size, ends = uniform.shape[1], np.cumsum(chances)[:-1]
    log_expected, log_count = np.log(size * chances), np.log(np.arange(1, size + 1))
    deviance, cell = np.zeros(len(uniform)), np.empty(size, np.int64)
    counts = np.zeros(len(chances), np.int64)
    for row in range(len(uniform)):
        for person in range(size):
            below = 0
            for at in range(len(ends)):
                below += ends[at] <= uniform[row, person]
            cell[person] = below
            counts[below] += 1
        for own in cell:
            deviance[row] += 2 * (log_count[counts[own] - 1] - log_expected[own])
        for own in cell:
            counts[own] = 0
    return deviance
