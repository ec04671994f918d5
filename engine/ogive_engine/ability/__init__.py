"""Models of how ability is distributed: groups, regression, dimensions and testlets."""
