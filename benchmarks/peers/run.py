"""Times a Python peer, in its own environment: run.py PACKAGE TASK SCORES N_ITEMS ANSWER."""

import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np


def prepare(package, task, scores):
    """The call to time, and how to read slopes and difficulties from what it gives."""
    module, model = importlib.import_module(package), "1PL" if task == "rasch-mml" else task.upper()
    if package == "theta":
        table = np.where(scores >= 0, scores, np.nan)
        return lambda: module.fit(table, model), lambda fit: (fit.a, fit.b)
    if package == "mirt":
        table = scores.astype(int)
        return (
            lambda: module.fit_mirt(table, model=model, compute_standard_errors=False),
            lambda fit: map(fit.model.parameters.get, ["discrimination", "difficulty"]),
        )
    table = np.where(scores >= 0, scores.astype(int), module.INVALID_RESPONSE).T
    estimator = module.twopl_mml if task == "2pl" else module.rasch_mml
    return lambda: estimator(table), lambda fit: map(fit.get, ["Discrimination", "Difficulty"])


def main(package, task, scores, n_items, answer):
    call, read = prepare(package, task, np.fromfile(scores, np.int8).reshape(-1, int(n_items)))
    times = []
    while len(times) < 4 and sum(times) < 15:  # the first run may compile
        began = time.perf_counter()
        fit = call()
        times.append(time.perf_counter() - began)
        found = {"seconds": min(times)}
        if task == "2pl":
            slopes, difficulties = map(np.ravel, read(fit))
            found |= {"slopes": slopes.tolist(), "intercepts": (-slopes * difficulties).tolist()}
        Path(answer).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
