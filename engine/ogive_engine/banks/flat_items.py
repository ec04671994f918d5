"""Keeps the difficulty −intercept/slope finite where a slope is near 0."""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Mask
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.window import Window

# In SDs from the mean ability. Only a slope near 0 puts a difficulty farther out.
_FARTHEST = 8.0


def with_least_slopes(window: Window, scale: Scale, chosen: Mask) -> Scale:
    """Steepens a curve so flat that its difficulty would be absurd. The chances at the mean
    ability stay as they are."""
    items, (mean, sd) = window.items.at(scale.current.values), scale.newcomers
    logits = (items.intercepts + mean * items.slopes[:, None]) * items.has_step
    least = np.minimum(np.abs(logits).max(axis=1) / _FARTHEST, 0.5) / sd
    flat = chosen & window.directions[:, 0].any(axis=1) & (np.abs(items.slopes) < least)
    values = items.values.copy()
    values[flat, 0] = np.copysign(least, items.slopes)[flat]
    values[flat, items.steps] = ((logits - mean * values[:, :1]) * items.has_step)[flat]
    return replace(scale, current=replace(scale.current, values=values))
