"""Writes the example files beside this script. All their people and answers are simulated.

quiz.csv holds scores, quiz_choices.csv the options that were chosen, quiz_key.json the key.
Four of the twenty items are faulty on purpose:

    q07  is scored against the wrong option
    q12  has nothing to do with ability
    q15  is much harder in the evening class than in the day class, at equal ability
    q19  is passed by nearly everybody

exam_2026.csv and exam_2027.csv are two years' answer sheets, and exam_2026_items.csv and
exam_2027_items.csv their item sheets. Each paper has 24 questions and two essays marked 0 to 4, and
ten questions are on both. The second paper is harder, and its candidates are abler.

    q17  has become known, and is much easier in 2027
    q30  is harder for candidates with another first language, at equal ability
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


def simulate_exam(year: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A year's answer sheets and its item sheet."""
    pool, random, n = np.random.default_rng(1), np.random.default_rng(year), 800
    slope, difficulty = pool.uniform(0.8, 1.8, 38), pool.uniform(-1.6, 1.0, 38)
    difficulty[24:] += 0.7
    right, is_later = pool.integers(len(OPTIONS), size=38), year == 2027
    ability = random.normal(0.2 * is_later, size=n)
    is_other = random.random(n) < 0.35
    sheets = {
        "candidate": [f"{year}-{at + 1:03}" for at in range(n)],
        "language": np.where(is_other, "other", "english"),
        "sex": random.choice(["f", "m"], n),
    }
    items: list[dict[str, object]] = []
    for at in range(14 * is_later, 24 + 14 * is_later):
        name = f"q{at + 1:02}"
        place = difficulty[at] - (name == "q17") * is_later + 0.9 * (name == "q30") * is_other
        knows = random.logistic(size=n) < slope[at] * (ability - place)
        slip = random.integers(1, len(OPTIONS), size=n)
        sheets[name] = OPTIONS[(right[at] + np.where(knows, 0, slip)) % len(OPTIONS)]
        items.append({"item": name, "key": str(OPTIONS[right[at]]), "type": None, "maximum": 1})
    for name in f"essay_{year}a", f"essay_{year}b":
        steps = np.cumsum(0.8 * (ability[:, None] - [0, -1.8, -0.6, 0.5, 1.7]), axis=1)
        sheets[name] = (steps + random.gumbel(size=steps.shape)).argmax(axis=1)
        items.append({"item": name, "key": None, "type": "gpcm", "maximum": 4})
    return pl.DataFrame(sheets), pl.DataFrame(items)


def write(folder: Path) -> None:
    for year in 2026, 2027:
        sheets, items = simulate_exam(year)
        sheets.write_csv(folder / f"exam_{year}.csv")
        items.write_csv(folder / f"exam_{year}_items.csv")
    choices, key = simulate()
    scores = [(pl.col(item) == answer).cast(pl.Int8) for item, answer in key.items()]
    choices.write_csv(folder / "quiz_choices.csv")
    choices.with_columns(scores).write_csv(folder / "quiz.csv")
    (folder / "quiz_key.json").write_text(json.dumps(key) + "\n")


if __name__ == "__main__":
    write(Path(__file__).parent)
