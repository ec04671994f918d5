"""Estimates abilities, given the items."""
