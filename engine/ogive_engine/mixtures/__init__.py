"""Latent classes, logistic mixtures and the modality of mixed item curves."""
