"""Predicts answers from a finished calibration and a learner's earlier answers."""
