"""Small simulated data sets, in the forms that the API takes."""

import numpy as np


def matrix(n_persons=200, n_items=6, seed=0):
    """Rows of 0 and 1 from a Rasch model whose difficulties run evenly from −1.5 to 1.5."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(n_persons, 1)) - np.linspace(-1.5, 1.5, n_items)
    return (rng.logistic(size=logits.shape) < logits).astype(int).tolist()


def wide_csv(rows, prefix="p"):
    """Persons p0, p1, … and items q0, q1, …"""
    lines = [["person", *(f"q{item}" for item in range(len(rows[0])))]]
    lines += [[f"{prefix}{person}", *row] for person, row in enumerate(rows)]
    return "\n".join(",".join(map(str, line)) for line in lines).encode()


def records(rows, prefix="p"):
    return [
        {"person": f"{prefix}{person}", "item": f"q{item}", "score": score}
        for person, row in enumerate(rows)
        for item, score in enumerate(row)
    ]
