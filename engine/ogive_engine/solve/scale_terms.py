"""How priors, anchors and thin items resist a move of the scales."""

from collections.abc import Sequence

import numpy as np

from ogive_engine.ability.base import ScaleTerms
from ogive_engine.arrays import Floats
from ogive_engine.compiled import kernel
from ogive_engine.integrate.expectation import Expectation
from ogive_engine.items.parameters import ItemErrors, Items
from ogive_engine.items.priors import Prior, Quadratic, log_prior
from ogive_engine.solve.model import Model

# Per person. Such a force moves the origin by this much, and the unit by half of it.
_SLIGHT = 0.005


def scale_terms(
    model: Model, priors: Sequence[Prior], items: Items, step: Floats, likelihood: Quadratic
) -> ScaleTerms | None:
    """What it costs the `items`, which have taken their `step`, if the scales move under them.

    Free items follow, at the cost of their priors. Held ones stay, at that of their likelihood.
    """
    if not (priors or model.has_ties):
        return None
    wanted = model.scale_directions(items)
    moved, terms = model.free_part(wanted), []
    if model.has_ties:
        after = likelihood.gradient - np.einsum("jab,jb->ja", likelihood.information, step)
        terms.append((moved - wanted, after, likelihood.information))
    if priors:
        prior = log_prior(priors, items)
        terms.append((moved, prior.gradient, prior.information))
    size = len(wanted)
    gradient, information = np.zeros(size), np.zeros((size, size))
    for directions, *own in terms:
        own_gradient, own_information = map(np.ascontiguousarray, own)
        _add_along(directions, own_gradient, own_information, gradient, information)
    return ScaleTerms(gradient.reshape(2, -1), information.reshape(2, size // 2, 2, -1))


@kernel
def _add_along(
    directions: Floats, gradient: Floats, information: Floats, slope: Floats, curvature: Floats
) -> None:
    """A quadratic in each item's values, along some `directions`: (n, items, columns)."""
    size, n_items, width = directions.shape
    for one in range(size):
        for item in range(n_items):
            for row in range(width):
                along = directions[one, item, row]
                slope[one] += along * gradient[item, row]
                for other in range(size if along else 0):
                    for column in range(width):
                        joint = information[item, row, column] * directions[other, item, column]
                        curvature[one, other] += along * joint


def cost_of_errors(model: Model, found: Expectation, errors: ItemErrors) -> ScaleTerms:
    """Σ −precision·(θ − center)²/2 over each item's takers, as the scales move their θ."""
    size, first, second = found.takers * errors.precision
    by_item = first - errors.center * size, second - errors.center * first, size, first, second
    by_shift, by_stretch, size, first, second = by_item @ model.scale_items.T
    information = np.array([[size, first], [first, second + by_stretch]])
    own = np.einsum("abs,st->asbt", information, np.eye(len(size)))
    return ScaleTerms(np.stack([by_shift, by_stretch]), own)


def balanced(model: Model, found: Expectation, items: Items) -> Model:
    """With learned priors that leave the scales where they are, at these `items`; itself, if
    they all but do.

    Such a prior was centred on all the items, but holds only for the thin ones. Were those the
    steepest, it would shrink the whole scale with them. So an equal and opposite cost is spread
    over all the answers, where it changes no item's own equations.
    """
    errors = model.specification.start.errors
    if model.learned is None or errors is None or not model.stretchable.any():
        return model
    moved = model.free_part(model.scale_directions(items))
    gradient = np.tensordot(moved, log_prior(model.of_thin_items, items).gradient, 2)
    by_shift, by_stretch = gradient.reshape(2, -1) + cost_of_errors(model, found, errors).gradient
    size, first, second = found.takers @ model.scale_items.T
    if (
        np.hypot(by_shift, by_stretch) * model.stretchable < _SLIGHT * found.moments.size.sum()
    ).all():
        return model
    # The cost is precision·θ²/2 − linear·θ.
    precision = (by_shift * first / size - by_stretch) / (second - first**2 / size)
    linear = (by_shift + precision * first) / size
    precision, linear = (np.stack([precision, linear]) * model.stretchable) @ model.scale_items
    total = errors.precision + precision
    total[np.abs(total) < 1e-9] = 1e-9
    center = (errors.precision * errors.center + linear) / total
    variance = model.raters.variance if model.raters else None
    return model.averaging_over(errors._replace(precision=total, center=center), variance)
