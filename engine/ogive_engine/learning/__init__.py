"""Ability that changes: a filter follows each learner from answer to answer."""
