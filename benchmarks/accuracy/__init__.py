"""The simulation study that docs/accuracy.md reports."""
