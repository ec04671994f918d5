"""Yen's Q3: the correlations of the items' residuals."""

import numpy as np
from scipy.special import ndtr

from ogive_engine.arrays import Floats
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped
from ogive_engine.diagnose.flags import significant
from ogive_engine.diagnose.pairs.sums import pair_sizes, pair_sums
from ogive_engine.schema.diagnostics import ItemPair
from ogive_engine.solve.clusters import squared_mass

_MOST_ITEMS = 5_000
_N_SHOWN, _LEAST_PERSONS = 10, 20
# Above the mean, and above 0: in a short test, weak items stand out from a mean far below 0.
_MATERIAL_ADJUSTED, _MATERIAL_RAW = 0.2, 0.1
_PERSONS_AT_ONCE = 256


def q3(case: Case) -> Finding:
    case.require_fixed_design()
    responses, place = case.responses, case.ability_places[1]
    if responses.n_items > _MOST_ITEMS:
        raise Skipped(f"It is limited to {_MOST_ITEMS:,} items.")
    # A form of its own costs a person far more than a share in a matrix product does.
    scatter = float((np.diff(responses.form_start) ** 2.0).sum()) + 20.0 * responses.n_items**2
    case.require_cheap(scatter, 5e6 + 3 * len(responses.scores))
    mass = responses.mass * np.isfinite(place)
    n = pair_sizes(responses, mass)
    first, second = np.nonzero(np.triu(n >= _LEAST_PERSONS, 1))
    if not len(first):
        raise Skipped(f"No two items were answered by the same {_LEAST_PERSONS} persons.")
    products, sums = _residual_sums(case, 1, mass)
    mean = sums / n.diagonal()
    covariance = products / n - np.outer(mean, mean)
    sd = np.sqrt(covariance.diagonal())
    value = np.nan_to_num(covariance / np.outer(sd, sd))[first, second].clip(-1, 1)
    adjusted, size = value - value.mean(), n[first, second]

    names, ties = responses.item_ids, {}
    large = np.flatnonzero((adjusted > _MATERIAL_ADJUSTED) & (value > _MATERIAL_RAW))
    if len(large):
        # From the products themselves, so that one person's two slips cannot be significant.
        spread = _residual_sums(case, 2, squared_mass(responses) * np.isfinite(place))[0]
        spread *= np.sqrt(np.outer(case.design_effects, case.design_effects))
        z = (products / np.sqrt(spread))[first, second]
        tied = large[significant(ndtr(-z[large]), n_checks=len(value))]
        pairs = case.positions[np.column_stack([first[tied], second[tied]])].tolist()
        ties = {(a, b): own for (a, b), own in zip(pairs, value[tied].tolist(), strict=True)}
    shown = np.flatnonzero(value >= np.sort(value)[-_N_SHOWN:][0])
    largest = [
        ItemPair(
            items=(min(pair_ids := (names[first[at]], names[second[at]])), max(pair_ids)),
            n=round(size[at]),
            q3=value[at],
            adjusted=adjusted[at],
        )
        for at in shown[np.argsort(-value[shown], kind="stable")][:_N_SHOWN].tolist()
    ]
    return Finding(ties=ties, result={"q3": largest})


def _residual_sums(case: Case, power: int, mass: Floats) -> tuple[Floats, Floats]:
    """`pair_sums` of a power of the residuals, each at the ability that its item measures."""
    if case.fitted.estimate.ability.item_dimension is None:
        (nodes, place), categories = case.ability_places, np.arange(case.items.steps.stop)
        residual = categories - (categories @ case.items.curves(nodes).p).T[:, :, None]
        return pair_sums(case.responses, residual**power, place, mass)
    answers, products = case.answers, np.zeros((len(case.items),) * 2)
    rows = answers.by_person(answers.residual**power, answers.item)
    for first in range(0, len(mass), _PERSONS_AT_ONCE):
        some = slice(first, first + _PERSONS_AT_ONCE)
        dense = rows[some].toarray() * np.sqrt(mass[some, None])
        products += dense.T @ dense
    return products, mass @ rows
