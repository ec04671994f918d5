"""The response container, and the checks of scores and design that precede a fit."""
