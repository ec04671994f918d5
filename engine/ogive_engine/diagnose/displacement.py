"""How far each anchor has moved from the value held, and what that leaves uncertain of the scale.

One E-step gives each anchor's gradient and information as if abilities were known. What is not
known of them is, to first order, their origin and unit. So those two are estimated afresh from the
other anchors, which comes close to a refit with that one anchor's place set free.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from ogive_engine.ability.catalog import structure_of
from ogive_engine.arrays import Floats, Mask
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.flags import FALSE_DISCOVERY_RATE, shown_flags
from ogive_engine.diagnose.validity import is_valid
from ogive_engine.items.parameters import Items
from ogive_engine.schema.diagnostics import Flag
from ogive_engine.schema.results import Population

# In logits of a typical item. A drift of 0.3 is commonly taken to matter, and should be found.
MATERIAL_DRIFT = 0.25
_SYMPTOMS = "misfit", "underfit", "overfit"
_NEWTON_STEPS, _LONGEST_STEP = 8, 1.0  # the second in logits
_NO_INFORMATION = 1e-6  # as a share of what there would be with abilities known


@dataclass(frozen=True, eq=False)
class Evidence:
    """Of each anchor, along its own place and then along the scale's origin and unit."""

    gradient: Floats  # (anchors, 3)
    information: Floats  # (anchors, 3, 3)
    inflation: Floats  # of the gradient's variance, by sampling weights and clusters
    is_placed: Mask  # whether its place is held, and has a finite estimate of its own

    def displacements(self, link: Mask) -> tuple[Floats, Floats]:
        """Of each anchor, where the others in `link` set the scale; and the standard errors."""
        gradient, information = self.gradient[:, 1:], self.information[:, 1:, 1:]
        pull = gradient[link].sum(axis=0) + gradient * ~link[:, None]
        stiffness = information[link].sum(axis=0) + information * ~link[:, None, None]
        own, shared = self.information[:, 0, 0], self.information[:, 0, 1:]
        absorbed = np.einsum("ja,jab->jb", shared, np.linalg.pinv(stiffness, 1e-9))
        left = own - (absorbed * shared).sum(axis=1)
        left = np.where(self.is_placed & (left > _NO_INFORMATION * own), left, np.nan)
        shift = (self.gradient[:, 0] - (absorbed * pull).sum(axis=1)) / left
        return shift, np.sqrt(self.inflation / left)

    def link_covariance(self) -> Floats:
        """The jackknife over anchors of the origin and unit, less what sampling explains of it."""
        gradient, information = self.gradient[:, 1:], self.information[:, 1:, 1:]
        whole, size = information.sum(axis=0), len(gradient)
        inverse = np.linalg.pinv(whole, 1e-9)
        gradient = gradient - information @ inverse @ gradient.sum(axis=0)
        by_chance = information - information @ inverse @ information
        excess = (
            gradient[:, :, None] * gradient[:, None] - by_chance * self.inflation[:, None, None]
        )
        without = np.linalg.pinv(whole - information, 1e-9)
        return (without @ excess @ without).sum(axis=0) * (size - 1) / size  # type: ignore[no-any-return]


def with_displacements(fields: dict[str, Any], case: Case) -> dict[str, Any]:
    """The fields of a `Calibration`, whose `items` are filled in where they are."""
    if not is_valid("displacement", case):
        return fields
    for scale in range(case.fitted.estimate.ability.n_scales):
        anchored = case.specification.anchored & (case.item_scale == scale)
        if anchored.sum() > 1:  # a single anchor sets the scale, and so cannot move on it
            fields = _on_one_scale(fields, case, anchored, scale)
    return fields


def _on_one_scale(fields: dict[str, Any], case: Case, anchored: Mask, scale: int) -> dict[str, Any]:
    evidence = _evidence(case, anchored)
    shift, se = evidence.displacements(np.ones(anchored.sum(), np.bool_))
    items = [fields["items"][at] for at in case.positions[anchored]]
    for at in np.flatnonzero(np.isfinite(shift)).tolist():
        items[at]["displacement"], items[at]["se"]["displacement"] = shift[at], se[at]
    if case.names is None or "item_fit" in case.names:
        logits = case.to_logit * float(np.median(np.abs(case.items.slopes)))
        # The value held is an estimate too, whose variance goes by how many responses it rests on.
        anchors = case.fitted.model.anchors
        doubt = np.array([item["n"] / (anchors[item["id"]].n or np.inf) for item in items])
        both = replace(evidence, inflation=evidence.inflation * (1 + doubt))
        for at, drift in drifted(both, MATERIAL_DRIFT / logits).items():
            items[at]["flags"] = _with_drift(items[at].get("flags", []), drift, logits)
    covariance = evidence.link_covariance()
    dimension = structure_of(case.fitted.model).scale_names[scale]
    linked = [
        _with_link_error(population, covariance)
        if population.dimension == dimension
        else population
        for population in fields["populations"]
    ]
    return fields | {"populations": linked}


def _evidence(case: Case, anchored: Mask) -> Evidence:
    items, cells = case.items.take(anchored), case.posterior_residuals
    nodes, node = np.unique(cells.ability, return_inverse=True)
    own = anchored[cells.item]
    row = (anchored.cumsum() - 1)[cells.item[own]]
    counts = np.zeros((len(items), cells.counts.shape[1], len(nodes)))
    counts[row, :, node[own]] = cells.counts[own]
    mass = cells.counts[own].sum(axis=1)
    inflation = np.bincount(row, mass * cells.inflation[own]) / np.bincount(row, mass)
    inflation *= case.design_effects[anchored]

    origin, unit = items.scale_directions()
    ways = np.stack([-origin, origin, unit * (not case.is_rasch)], 2)
    gradient, information = _derivatives(items, counts, nodes)
    # One Newton step would misjudge a large drift, so the gradient is set to give the full way.
    place, totals = ways[:, :, 0], counts.sum(axis=2)
    top = totals[np.arange(len(items)), items.n_categories - 1]
    is_finite = np.maximum(totals[:, 0], top) < (1 - 1e-6) * totals.sum(axis=1)
    shortfall = _best_shift(items, counts, nodes, place) - _step(gradient, information, place)
    gradient += np.einsum("jab,jb,j->ja", information, place, shortfall * is_finite)
    # What an item's free parameters could take up says nothing of its anchored ones.
    taken = information @ case.specification.constraints.take(anchored).own_covariance(information)
    gradient -= np.einsum("jab,jb->ja", taken, gradient)
    information -= taken @ information
    return Evidence(
        np.einsum("jab,ja->jb", ways, gradient),
        ways.transpose(0, 2, 1) @ information @ ways,
        inflation,
        case.specification.located[anchored] & is_finite,
    )


def _derivatives(items: Items, counts: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """The gradient and Fisher's information of `counts`: (items, categories, nodes)."""
    gradient = np.zeros(items.values.shape)
    information = np.zeros((*gradient.shape, items.layout.width))
    for piece, (p, _, scores) in items.curves(nodes).pieces():
        own, columns = counts[piece.items, : piece.n_categories], piece.columns
        weighted = scores * (p * own.sum(axis=1, keepdims=True))[:, :, None]
        gradient[np.ix_(piece.items, columns)] = np.einsum("jkq,jkaq->ja", own, scores)
        information[np.ix_(piece.items, columns, columns)] = (weighted @ scores.swapaxes(2, 3)).sum(
            1
        )
    return gradient, information


def _step(gradient: Floats, information: Floats, way: Floats) -> Floats:
    curvature = np.einsum("ja,jab,jb->j", way, information, way)
    return (gradient * way).sum(axis=1) / np.maximum(curvature, 1e-12)  # type: ignore[no-any-return]


def _best_shift(items: Items, counts: Floats, nodes: Floats, way: Floats) -> Floats:
    shift, longest = np.zeros(len(items)), _LONGEST_STEP / (np.abs(items.slopes) + 1e-9)
    for _ in range(_NEWTON_STEPS):
        moved = items.at(items.values + shift[:, None] * way)
        shift += _step(*_derivatives(moved, counts, nodes), way).clip(-longest, longest)
    return shift


def drifted(evidence: Evidence, least: float) -> dict[int, float]:
    """Drifted anchors displace the sound ones the other way, so they leave the link one by one."""
    size = len(evidence.gradient)
    link = np.ones(size, np.bool_)
    while True:
        shift, se = evidence.displacements(link)
        z = np.nan_to_num(np.abs(shift) / se)
        has_drifted = (np.abs(shift) > least) & (2 * ndtr(-z) < FALSE_DISCOVERY_RATE / size)
        # Only a majority can say where the scale is.
        if not (has_drifted & link).any() or 2 * (link.sum() - 1) <= size:
            return {at: shift[at] for at in np.flatnonzero(has_drifted).tolist()}
        link[(z * (has_drifted & link)).argmax()] = False


def _with_drift(flags: list[Flag], drift: float, logits: float) -> list[Flag]:
    """Drift explains the item's misfit, so it takes the place of those flags."""
    message = (
        f"Against the other anchors it is {abs(drift):.2f} {'harder' if drift > 0 else 'easier'} "
        f"than the value held ({abs(drift) * logits:.2f} logits), which shifts everybody's score. "
        "Take it out of the anchors."
    )
    kept = {flag.code: flag.message for flag in flags if flag.code not in _SYMPTOMS}
    return shown_flags(kept | {"drift": message})


def _with_link_error(population: Population, covariance: Floats) -> Population:
    """`covariance` is of the scale's origin and unit. What was assumed has no error to add to."""
    changes = {}
    ways = {"se_mean": np.array([1, population.mean]), "se_sd": np.array([0, population.sd])}
    for name, way in ways.items():
        if (sampling := getattr(population, name)) is not None:
            error = float(np.sqrt(max(way @ covariance @ way, 0.0)))
            changes[name] = float(np.hypot(sampling, error))
            if name == "se_mean":
                changes["link_error"] = error
    return population.model_copy(update=changes)
