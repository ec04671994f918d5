"""Conditional and joint maximum likelihood, which need only raw scores and item totals."""
