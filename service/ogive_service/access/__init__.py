"""Decides whose request this is, before any of its body is read."""
