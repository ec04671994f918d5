"""Learns whether a bank's very easy and very hard items are steeper, and lets thin ones follow.

The items' prior takes slope and intercept to be independent. Where slope and difficulty are, a far
intercept is the sign of a steep slope, and that prior puts thin items' difficulties too far out.
Real banks lie on either side of it. So with a slope y and a level z, both standardised, the log
prior gains β·y·(z² − 1), and β is estimated from all the items.
"""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.banks.by_item import SlopePrior, slope_and_level
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.window import Window
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# The SD of β before any data, and its bound. Log slopes with an SD of 0.25 that are independent
# of the difficulties give 0.2.
_USUAL, _MOST = 0.2, 0.3
_FARTHEST = 3.0  # in SDs; a miskeyed item must not decide
_LEAST_ITEMS = 30


def with_slope_prior(window: Window, scale: Scale, chosen: Mask) -> Scale:
    """With the present β in the priors of the `chosen` items.

    A change g in the gradient of its log prior moves an item's mode by covariance · g.
    """
    current, examples = scale.current, scale.known & ~scale.marks.retired
    chosen = chosen & ((current.n < LEAST_UNSHRUNK) | (scale.slope_prior.slope != 0))
    is_learned = window.model.priors == "auto" and window.directions[:, 0].any()
    if not (is_learned and chosen.any()) or examples.sum() < _LEAST_ITEMS:
        return scale
    items, (*parts, focus) = window.items, scale.slope_prior
    old = np.column_stack(parts)
    values, covariance = slope_and_level(current, items.has_step)
    plain = values - np.einsum("jab,jb->ja", covariance, old)
    if plain[examples, 0].mean() <= 0:
        return scale
    new = np.where(chosen[:, None], _prior_gradients(plain, covariance, focus, examples), old)

    gradient, shares = (
        np.zeros_like(current.values),
        items.has_step / items.has_step.sum(1)[:, None],
    )
    gradient[:, 0], gradient[:, items.steps] = (new - old)[:, 0], (new - old)[:, 1:] * shares
    moved = items.at(current.values + np.einsum("jab,jb->ja", current.covariance, gradient))
    current = current.replaced(chosen, replace(current, values=moved.admissible().values))
    baseline = scale.baseline.replaced(chosen & (scale.baseline.n == current.n), current)
    added = SlopePrior(new[:, 0], new[:, 1], focus)
    return replace(scale, current=current, baseline=baseline, slope_prior=added)


def about_takers(scale: Scale, chosen: Mask) -> Scale:
    """Notes where a whole fit has just centred the priors of the `chosen` items."""
    sums = scale.fit_sums
    takers = np.divide(
        sums.x, sums.n, out=np.full(len(sums.n), scale.newcomers[0]), where=sums.n > 0
    )
    return replace(scale, slope_prior=scale.slope_prior.about(takers, chosen))


def under_slope_prior(window: Window) -> Window:
    """For a night's fit, whose scale rests on the priors of the items with fresh responses."""
    known = window.scale.known
    scale = with_slope_prior(window, window.scale, known & (window.n_fresh > 0) & ~window.pinned)
    if scale is window.scale:
        return window
    values = np.where(known[:, None], scale.current.values, window.items.values)
    return replace(window, scale=scale, items=window.items.at(values))


def _prior_gradients(values: Floats, covariance: Floats, focus: Floats, examples: Mask) -> Floats:
    """The gradient of that term by slope and mean intercept, over each item's posterior.

    `values` and the result are (items, 2), and `covariance` is (items, 2, 2).
    """
    onto = np.tile(np.eye(2), (len(values), 1, 1))
    onto[:, 1, 0] = focus
    traits = np.einsum("jab,jb->ja", onto, values)
    deviation = traits - traits[examples].mean(axis=0)
    # Where items are targeted, the level follows a trend in the focus.
    apart = focus - focus[examples].mean()
    deviation[:, 1] -= apart * (apart @ (deviation[:, 1] * examples)) / (apart**2 @ examples + 1)
    errors = np.einsum("jab,jbc,jac->ja", onto, covariance, onto)
    sd = np.sqrt((deviation**2 + errors)[examples].mean(axis=0))
    onto, (y, z) = onto / sd[:, None], (deviation / sd).clip(-_FARTHEST, _FARTHEST).T
    standard = onto @ covariance @ onto.transpose(0, 2, 1)
    _, (of_both, of_level) = standard.clip(-1, 1).transpose(1, 2, 0)
    farness = z * z + of_level - 1
    # One scoring step from β = 0 on the items' marginal likelihood.
    scores = (y * farness + 2 * z * of_both)[examples]
    beta = np.clip(scores.sum() / (scores @ scores + _USUAL**-2), -_MOST, _MOST)
    return beta * np.einsum("aj,jab->jb", [farness, 2 * (y * z + of_both)], onto)  # type: ignore[no-any-return]
