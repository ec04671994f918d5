"""Writes the example files beside this script. All their people and answers are simulated.

quiz.csv holds scores, quiz_choices.csv the options that were chosen, quiz_key.json the key.
Four of the twenty items are faulty on purpose:

    q07  is scored against the wrong option
    q12  has nothing to do with ability
    q15  is much harder in the evening class than in the day class, at equal ability
    q19  is passed by nearly everybody
"""

import json
from pathlib import Path

import numpy as np
import polars as pl

N_PERSONS, N_ITEMS = 500, 20
OPTIONS = np.array(list("ABCD"))
MISKEYED, UNRELATED, BIASED, TRIVIAL = 6, 11, 14, 18


def simulate() -> tuple[pl.DataFrame, dict[str, str]]:
    """Each student's class and choices, and the key that the teacher believes in."""
    random = np.random.default_rng(2027)
    ability = random.normal(size=(N_PERSONS, 1))
    in_evening = random.random(N_PERSONS) < 0.5
    slope = random.uniform(1.1, 1.6, N_ITEMS)
    difficulty = np.tile(random.permutation(np.linspace(-1.6, 1.4, N_ITEMS)), (N_PERSONS, 1))
    slope[UNRELATED] = 0
    difficulty[:, MISKEYED] = -0.2
    difficulty[:, BIASED] = np.where(in_evening, 0.6, -0.7)
    difficulty[:, TRIVIAL] = -4
    knows = random.logistic(size=difficulty.shape) < slope * (ability - difficulty)

    right = random.integers(len(OPTIONS), size=N_ITEMS)
    slip = random.integers(1, len(OPTIONS), size=knows.shape)
    chosen = OPTIONS[(right + np.where(knows, 0, slip)) % len(OPTIONS)]
    keyed = OPTIONS[(right + (np.arange(N_ITEMS) == MISKEYED)) % len(OPTIONS)]
    items = [f"q{n + 1:02}" for n in range(N_ITEMS)]
    columns = {
        "student": [f"s{n + 1:03}" for n in range(N_PERSONS)],
        "class": np.where(in_evening, "evening", "day"),
        **dict(zip(items, chosen.T, strict=True)),
    }
    return pl.DataFrame(columns), dict(zip(items, keyed.tolist(), strict=True))


def write(folder: Path) -> None:
    choices, key = simulate()
    scores = [(pl.col(item) == answer).cast(pl.Int8) for item, answer in key.items()]
    choices.write_csv(folder / "quiz_choices.csv")
    choices.with_columns(scores).write_csv(folder / "quiz.csv")
    (folder / "quiz_key.json").write_text(json.dumps(key) + "\n")


if __name__ == "__main__":
    write(Path(__file__).parent)
