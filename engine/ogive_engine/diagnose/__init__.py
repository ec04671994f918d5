"""Evidence of whether the model fits."""
