"""The model-based test: each group's own item parameters against the reference group's."""

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, Suspicion
from ogive_engine.diagnose.groups.linking import compare
from ogive_engine.diagnose.groups.own_items import LEAST_PERSONS, GroupedItems, OwnItems
from ogive_engine.diagnose.groups.records import Columns, by_item_and_group, joined
from ogive_engine.errors import quoted
from ogive_engine.items.families.base import SLOPE
from ogive_engine.solve.clusters import LEAST_CLUSTERS

_LEAST_ITEMS = 3
_MATERIAL = 0.43  # logits; one unit of the ETS delta scale
# Groups are taken together up to about so many answers and entries of their items' blocks.
_AT_ONCE = 400_000


def dif(case: Case) -> Finding:
    groups = case.require_groups()
    case.require_cheap(len(groups.labels) * len(case.items), 200_000)
    grouped = GroupedItems.of(case)
    is_large = groups.heads >= LEAST_PERSONS
    if not is_large[0] or is_large.sum() < 2:
        raise Skipped(f"It needs {LEAST_PERSONS} persons in the reference group and in another.")
    inflation = np.ones((len(is_large), len(grouped.items)))
    if (cluster := case.responses.cluster) is not None:
        n_clusters = np.array([len(np.unique(cluster[own])) for own in grouped.rows_of])
        is_large &= n_clusters >= LEAST_CLUSTERS
        if not is_large[0] or is_large.sum() < 2:
            raise Skipped(
                f"It needs {LEAST_CLUSTERS} clusters in the reference group and in another."
            )
        inflation = _design_effects(case, n_clusters)[:, np.isin(case.positions, grouped.positions)]
    usable = grouped.usable & grouped.usable[0]
    focals = np.flatnonzero(is_large & (usable.sum(axis=1) >= _LEAST_ITEMS))[1:]
    if not len(focals):
        raise Skipped("No group has estimates of three items in common with the reference group.")

    reference, usable = grouped.own_items(np.array([0]), inflation[:1]), usable[focals]
    work = np.bincount(groups.population, case.responses.lengths) + grouped.constraints.own.size
    batch = work[focals].cumsum() // _AT_ONCE
    columns = joined(
        [
            _compared(grouped, some, grouped.own_items(some, inflation[some]), reference)
            for some in np.split(focals, np.flatnonzero(np.diff(batch)) + 1)
        ]
    )
    by_item = by_item_and_group(usable, columns, groups.labels, focals)
    suspicion = _suspicion(groups.labels, focals, grouped.positions, usable, columns)
    return Finding(None, grouped.positions, {"dif": by_item}, [suspicion])


def _design_effects(case: Case, n_clusters: Ints) -> Floats:
    """Of each group on each item. A group's clusters lose a degree of freedom to its mean."""
    answers, shape = case.answers, (len(n_clusters), len(case.items))
    cell = case.groups.population[answers.person] * np.int64(shape[1]) + answers.item
    found = answers.design_effects(answers.contrast, cell)
    found = np.append(found, np.ones(shape[0] * shape[1] - len(found))).reshape(shape)
    return found * (n_clusters / (n_clusters - 1).clip(1))[:, None]  # type: ignore[no-any-return]


def _compared(grouped: GroupedItems, groups: Ints, focal: OwnItems, reference: OwnItems) -> Columns:
    """With effects in logits, over the focal group's abilities."""
    items, usable = grouped.items, grouped.usable[groups] & grouped.usable[0]
    gaps = focal.departure - reference.departure, focal.covariance + reference.covariance
    copies = items.take(np.tile(np.arange(len(items)), len(groups)))
    copies.slopes[:] = focal.slopes.ravel()  # since large DIF bends the pooled ones
    ways = copies.scale_directions().transpose(1, 2, 0).reshape(*focal.departure.shape, 2)
    found = compare(*gaps, usable, ways, grouped.constraints)
    (mean, sd), to_logit = (own[groups, None] for own in grouped.scales), grouped.case.to_logit
    share, slope = items.has_step / items.has_step.sum(axis=1, keepdims=True), found.gap[..., SLOPE]
    contrast = np.zeros(found.gap.shape)
    contrast[..., SLOPE], contrast[..., items.steps] = -mean * to_logit, -share * to_logit
    at_mean = (share * (found.gap[..., items.steps] + (mean * slope)[..., None]) ** 2).sum(axis=2)
    return {
        "statistic": found.statistic,
        "df": np.broadcast_to(grouped.constraints.n_own, usable.shape),
        "p_value": found.p_value,
        "shift": (contrast * found.gap).sum(axis=2),
        "se": np.sqrt(np.einsum("gja,gjab,gjb->gj", contrast, found.covariance, contrast)),
        "effect_size": to_logit * np.sqrt(at_mean + (sd * slope) ** 2),
        "is_anchor": found.is_anchor,
    }


def _suspicion(
    labels: list[str | None], focals: Ints, positions: Ints, usable: Mask, columns: Columns
) -> Suspicion:
    focal, item = np.nonzero(usable)
    p_value, size, shifts = (columns[name][usable] for name in ("p_value", "effect_size", "shift"))

    def message(at: int) -> str:
        group, other, shift = (
            quoted(str(labels[focals[focal[at]]])),
            quoted(str(labels[0])),
            shifts[at],
        )
        if abs(shift) < 0.6 * size[at]:
            return f"At equal ability, it works differently in group {group} than in {other}."
        return (
            f"At equal ability, it is {'harder' if shift > 0 else 'easier'} for group {group} "
            f"than for {other}, by {abs(shift):.2f} logits. Check it for bias."
        )

    return Suspicion("dif", positions[item], p_value, size >= _MATERIAL, message)
