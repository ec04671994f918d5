"""Marginal maximum likelihood, by EM, for every item model."""
