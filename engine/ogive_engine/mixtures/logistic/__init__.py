"""Mixtures of Malik–Abraham logistic distributions, for tables of real numbers."""
