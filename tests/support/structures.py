"""Small simulated data sets with dimensions, covariates, raters and mixed items."""

import numpy as np

ITEMS = [f"q{n}" for n in range(18)]
# `verbal` is an ability of its own, and the other two are one and the same.
STRANDS = {"verbal": ITEMS[:8], "sums": ITEMS[8:16], "shapes": ITEMS[16:]}
SEVERITY = {"ann": -0.8, "=bob": 0.0, "cy": 0.8}


def strands(n_persons=600):
    """Rows of 0 and 1 by `STRANDS`, and the covariates. An hour adds 0.5 to `verbal` alone."""
    rng = np.random.default_rng(0)
    hours = rng.normal(size=n_persons).round(2)
    ability = 1.5 * rng.normal(size=(n_persons, 2)) + hours[:, None] * [0.5, 0]
    logits = ability.repeat([8, 10], axis=1) - np.tile([-1, 0, 1], 6)
    rows = (rng.logistic(size=logits.shape) < logits).astype(int)
    return rows.tolist(), {"hours": hours.tolist(), "school": ["east", "west"] * (n_persons // 2)}


def marked(n_persons=200):
    """Records of three criteria scored 0 to 3, each by two of the raters in `SEVERITY`."""
    rng, raters = np.random.default_rng(1), [*SEVERITY] * 2
    return [
        {
            "person": f"p{n}",
            "item": item,
            "rater": rater,
            "score": int(rng.binomial(3, 1 / (1 + np.exp(SEVERITY[rater] - ability)))),
        }
        for n, ability in enumerate(rng.normal(size=n_persons))
        for rater in raters[n % 3 : n % 3 + 2]
        for item in ITEMS[:3]
    ]


def mixed(n_persons=400):
    """Rows, and their model. `q4` is on a scale from 1 to 5, reversed, and shows no 5."""
    rng = np.random.default_rng(2)
    chance = 1 / (1 + np.exp(-rng.normal(size=(n_persons, 1))))
    rows = rng.binomial([1] * 4 + [4] * 3, chance) + np.repeat([0, 1], [4, 3])
    rows[:, 4] = 6 - rows[:, 4].clip(2, None)
    types = dict.fromkeys(ITEMS[:4], "2pl") | {"q6": "grm"}
    return rows.tolist(), {"type": "gpcm", "item_types": types, "reverse": ["q4"]}
