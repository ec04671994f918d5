"""An item bank's versions: their scale, drift and gate. `link.recalibration` is the entry."""
