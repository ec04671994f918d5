"""Latent classes of respondents, each with its own Rasch or 2PL items."""
