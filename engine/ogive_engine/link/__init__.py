"""Keeps item parameters on one scale: across two calibrations, and through a bank's versions."""
