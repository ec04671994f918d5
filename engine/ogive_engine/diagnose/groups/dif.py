"""The model-based test: each group's own item parameters against the reference group's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data.subsets import only_persons
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, Suspicion, records
from ogive_engine.diagnose.groups.linking import Comparison, compare
from ogive_engine.diagnose.groups.records import by_item_and_group
from ogive_engine.diagnose.workings.parts import members
from ogive_engine.errors import quoted
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import GaussianPrior
from ogive_engine.items.specification import Specification, specify
from ogive_engine.solve.clusters import LEAST_CLUSTERS
from ogive_engine.solve.em import Effort
from ogive_engine.solve.estimate import Estimate
from ogive_engine.solve.fit import fit
from ogive_engine.solve.model import Model

_LEAST_PERSONS = 20  # of each group, on an item
_LEAST_ITEMS = 3
_TOO_FEW = "No group has estimates of three items in common with the reference group."
_MATERIAL = 0.43  # logits; one unit of the ETS delta scale
# SDs around the pooled estimates, wide enough to matter only where a group has no finite one.
_SLOPE_PRIOR, _INTERCEPT_PRIOR = 2.0, 4.0


def dif(case: Case) -> Finding:
    groups, rows_of = case.require_groups(), members(case.groups)
    case.require_cheap(len(groups.labels) * len(case.items), 50_000)
    is_large = groups.heads >= _LEAST_PERSONS
    if not is_large[0] or is_large.sum() < 2:
        raise Skipped(f"It needs {_LEAST_PERSONS} persons in the reference group and in another.")
    if (cluster := case.responses.cluster) is not None:
        is_large &= [len(np.unique(cluster[own])) >= LEAST_CLUSTERS for own in rows_of]
    if not is_large[0] or is_large.sum() < 2:
        raise Skipped(f"It needs {LEAST_CLUSTERS} clusters in the reference group and in another.")
    population, populations = case.group_populations
    if case.is_conditioned:
        pooled = case.by_raw_score.pooled
        given, positions = pooled.specification, pooled.coding.fitted
        fits = _conditional_fits(case, is_large)
    else:
        given, positions = _unanchored(case), case.positions
        fits = _marginal_fits(
            case, {at: own for at, own in enumerate(rows_of) if is_large[at]}, given
        )
    (first, reference, in_reference), rows = next(fits), {}
    for at, focal, in_focal in fits:
        usable = in_reference & in_focal
        if first == 0 and usable.sum() >= _LEAST_ITEMS:
            found = compare(reference, focal, given.start, given.constraints.own, usable)
            own = rows_of[at]
            sizes = np.bincount(
                population[own], case.responses.mass[own], len(populations.mean)
            ).astype(np.float64)
            rows[at] = _described(case, found, given.start, usable, *populations.pooled(sizes))
    if not rows:
        raise Skipped(_TOO_FEW)
    by_item = by_item_and_group(rows, groups.labels)
    return Finding(None, positions, {"dif": by_item}, [_suspicion(case, positions, by_item)])


def _conditional_fits(case: Case, is_large: Mask) -> Iterator[tuple[int, Estimate, Mask]]:
    for at, part in case.group_fits.items():
        if is_large[at]:
            answered = part.fit.groups.totals.sum(axis=1)
            yield at, part.with_covariance(), part.is_finite & (answered >= _LEAST_PERSONS - 1e-6)


def _unanchored(case: Case) -> Specification:
    """Every item is free, since anchors may differ between groups too. Asymptotes are held."""
    responses, items = case.responses, case.items
    free = specify(case.unanchored_model, responses.item_ids, items.n_categories, responses.totals)
    own = free.constraints.own.copy()
    own[:, items.steps.stop :] = 0
    return replace(free, start=items, constraints=Constraints(own, free.constraints.shared))


def _marginal_fits(
    case: Case, rows_of: dict[int, Ints], given: Specification
) -> Iterator[tuple[int, Estimate, Mask]]:
    """Each on the scale of the group's own population, and then brought back to the common one."""
    spread = np.full(given.start.values.shape[1], _INTERCEPT_PRIOR)
    spread[SLOPE] = _SLOPE_PRIOR
    precision = (given.constraints.own.any(axis=2) / spread**2)[:, None] * np.eye(len(spread))
    population, populations = case.group_populations
    for at, rows in rows_of.items():
        responses = only_persons(case.responses, rows)
        if np.count_nonzero(responses.answered >= _LEAST_PERSONS) < _LEAST_ITEMS:
            if at == 0:
                raise Skipped(_TOO_FEW)
            continue  # its fit would be slow, and of no use
        present, number = np.unique(population[rows], return_inverse=True)
        origin, unit = populations.mean[present[0]], populations.sd[present[0]]
        unit = 1.0 if given.unit_is_fixed else unit
        items = given.start.rescaled(origin, unit)
        own = Populations(populations.mean[present], populations.sd[present]).rescaled(origin, unit)
        prior = GaussianPrior(items.values, precision)
        model = Model.of_groups(given.starting_at(items), number, [prior], own)
        estimate = fit(model, responses, Effort(max_iterations=200)).with_covariance()
        usable = (responses.answered >= _LEAST_PERSONS) & ~estimate.unbounded
        yield at, estimate.rescaled(-origin / unit, 1 / unit), usable


def _described(
    case: Case, found: Comparison, items: Items, usable: Mask, mean: float, sd: float
) -> list[dict[str, Any] | None]:
    """With effects in logits, over the focal group's abilities."""
    share = items.has_step / items.has_step.sum(axis=1, keepdims=True)
    contrast: Floats = np.zeros(found.gap.shape)
    contrast[:, SLOPE], contrast[:, items.steps] = -mean * case.to_logit, -share * case.to_logit
    slope = found.gap[:, SLOPE]
    at_mean = (share * (found.gap[:, items.steps] + mean * slope[:, None]) ** 2).sum(axis=1)
    return records(
        usable,
        statistic=found.statistic,
        df=found.df,
        p_value=chdtrc(found.df, found.statistic),
        shift=(contrast * found.gap).sum(axis=1),
        se=np.sqrt(np.einsum("ja,jab,jb->j", contrast, found.covariance, contrast)),
        effect_size=case.to_logit * np.sqrt(at_mean + (sd * slope) ** 2),
        is_anchor=found.is_anchor,
    )


def _suspicion(
    case: Case, positions: Ints, by_item: list[list[dict[str, Any]] | None]
) -> Suspicion:
    checks = [row for own in by_item for row in own or ()]
    item, reference = positions.repeat([len(own or ()) for own in by_item]), case.groups.labels[0]
    p_value, size = (np.array([row[name] for row in checks]) for name in ("p_value", "effect_size"))

    def message(at: int) -> str:
        group, shift = quoted(checks[at]["group"]), checks[at]["shift"]
        other = quoted(str(reference))
        if abs(shift) < 0.6 * size[at]:
            return f"At equal ability, it works differently in group {group} than in {other}."
        return (
            f"At equal ability, it is {'harder' if shift > 0 else 'easier'} for group {group} "
            f"than for {other}, by {abs(shift):.2f} logits. Check it for bias."
        )

    return Suspicion("dif", item, p_value, size >= _MATERIAL, message)
