"""The prior of an item without responses of its own: that it is like the others of its skill."""

from dataclasses import dataclass, replace

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.banks.by_item import ItemPosterior, logit_errors, slope_and_level
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.window import Window
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.distribution import LEVEL, ItemDistribution
from ogive_engine.items.families.base import SLOPE, family_of
from ogive_engine.items.layout import Layout
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import GaussianPrior
from ogive_engine.learning.filter import BY_SLOPE, CENTER, LEAST
from ogive_engine.predict.catalog import of_kinds

_LEAST_EXAMPLES = 5
# In vague SDs. Items whose estimates happen to agree must not tie the next one down.
_LEAST_SPREAD = 0.2


@dataclass(frozen=True, eq=False)
class NewItems:
    """What is expected of every item, as if it were new."""

    items: Items
    vague: ItemDistribution
    traits: Floats  # as in an `ItemDistribution`,
    spread: Floats  # but each item has SDs of its own
    focus: Floats

    @classmethod
    def of(cls, window: Window, scale: Scale, provisional: Floats | None) -> "NewItems":
        """A `provisional` difficulty replaces its skill's mean."""
        items, (mean, sd) = window.items, scale.newcomers
        examples = scale.known & ~scale.marks.retired
        items = items.at(np.where(examples[:, None], scale.current.values, items.values))
        focus = np.full(len(items), mean)
        vague = ItemDistribution.vague(items, sd, focus)
        traits, spread = vague.mean.copy(), np.tile(vague.sd, (len(items), 1))
        if examples.sum() >= _LEAST_EXAMPLES:
            values, errors = _by_skill(scale, examples, items.has_step)
            focus = errors[:, CENTER]
            traits[:, SLOPE], traits[:, LEVEL] = values[:, 0], values[:, 1] + focus * values[:, 0]
            spread[:, [SLOPE, LEVEL]] = np.sqrt(errors[:, [BY_SLOPE, LEAST]])
            spread = np.maximum(spread, _LEAST_SPREAD * vague.sd)
        if provisional is not None:
            given = ~np.isnan(provisional)
            traits[given, LEVEL] = (traits[:, SLOPE] * (focus - provisional))[given]
        return cls(items, vague, traits, spread, focus)

    def logits_at(self, ability: Floats | float) -> Floats:
        return self.traits[:, LEVEL] + self.traits[:, SLOPE] * (ability - self.focus)

    def prior(self) -> GaussianPrior:
        applies = self.items.layout.exists.copy()
        applies[:, self.items.steps.stop :] = False
        distribution = self.vague._replace(mean=self.traits, focus=self.focus)
        return distribution.prior(self.items, applies * (self.vague.sd / self.spread) ** 2)


def with_new_items(window: Window, scale: Scale) -> ItemPosterior:
    """The scale's parameters and, for an item that has none, those that are to be expected."""
    if scale.known.all():
        return scale.current
    prior, start = NewItems.of(window, scale, window.intake.provisional).prior(), window.items
    # Asymptotes stay at their starting values.
    extras = np.diag(np.arange(start.values.shape[1]) >= start.steps.stop)
    free = Constraints(window.directions, window.directions[:, :, :0].copy())
    covariance = free.own_covariance(prior.precision + extras)
    step = np.einsum("jab,jb->ja", covariance @ prior.precision, prior.mean - start.values)
    values = start.at(start.values + step).admissible().values
    expected = replace(scale.current, values=values, covariance=covariance)
    return scale.current.replaced(~scale.known, expected)


def toward_provisional(window: Window, scale: Scale, chosen: Mask) -> Scale:
    """Moves items that were shrunk toward their skill, as if it had been toward their own value."""
    provisional = np.where(chosen, window.intake.provisional, np.nan)
    if np.isnan(provisional).all():
        return scale
    plain, own = (NewItems.of(window, scale, given).prior() for given in (None, provisional))
    step = np.einsum("jab,jb->ja", scale.current.covariance @ own.precision, own.mean - plain.mean)
    current, baseline = (
        replace(k, values=k.values + step) for k in (scale.current, scale.baseline)
    )
    return replace(scale, current=current, baseline=baseline)


def _by_skill(scale: Scale, examples: Mask, has_step: Mask) -> tuple[Floats, Floats]:
    """For each item, what a prediction assumes of an unknown one of its skill."""
    values = slope_and_level(scale.current, has_step)[0][examples]
    binary = Items(Layout.of(family_of("2pl"), np.full(len(values), 2), 1), values)
    members: dict[str, list[int]] = {}
    for place, at in enumerate(np.flatnonzero(examples).tolist()):
        for name in scale.skills[at]:
            members.setdefault(name, []).append(place)
    errors = logit_errors(scale.current, has_step)[examples]
    means, spreads = of_kinds(binary, errors, list(members.values()), *scale.newcomers)
    row = {name: at for at, name in enumerate(members)}
    rows = [next((row[name] for name in own if name in row), -1) for own in scale.skills]
    return means[rows], spreads[rows]
