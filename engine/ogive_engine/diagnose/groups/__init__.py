"""Differential item functioning between the groups of the `group` column."""
