"""Reads files and inline data into a `Dataset`."""
