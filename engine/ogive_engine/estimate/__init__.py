"""Estimates item parameters and their standard errors."""
