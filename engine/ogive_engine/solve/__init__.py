"""Maximises a marginal likelihood, and gives the covariance of the estimates."""
