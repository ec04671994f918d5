"""An item bank's versions: their scale, drift and gate. `link.recalibration` is the entry.

A recalibration goes from `log` through `intake` and `window` to a fit: `whole_fit` for a first
version or a refit, and `update` for a night, which runs `drift`, `fresh_fit` and `linking`. The
`gate` judges the new `scale`, and `description` words it. `live`, `selection`, `prediction` and
`scoring` use a finished version.
"""
