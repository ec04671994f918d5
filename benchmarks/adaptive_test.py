"""How many items a test needs, chosen by `next-items` or at random.

python -m benchmarks.adaptive_test

500 2PL items with log slopes of SD 0.3. The error is the RMSE of the abilities against the truth.
"""

import numpy as np
from scipy.special import expit

from ogive_engine.banks.criteria import SelectionCriteria
from ogive_engine.banks.live import LiveVersion
from ogive_engine.banks.selection import Chooser
from ogive_engine.schema.banks import AbilityPrior, BankItem, Parameters


def stocked(n_items, random):
    slopes, difficulties = random.lognormal(0, 0.3, n_items), random.normal(size=n_items)
    items = [
        BankItem(
            id=str(at),
            status="estimated",
            n=5_000,
            discrimination=a,
            difficulty=b,
            intercept=-a * b,
        )
        for at, (a, b) in enumerate(zip(slopes, difficulties, strict=True))
    ]
    version = Parameters(
        version=1, model={"type": "2pl"}, prior=AbilityPrior(), link=None, held=[], items=items
    )
    live = LiveVersion(version, {})
    ids = list(live.estimates)
    return live, Chooser(live.predictor, ids, live.estimates, {}, np.ones(n_items, bool))


def errors(criteria, length, n_persons, seed=0):
    """The RMSE after each answer. Without a `criteria`, the items are drawn at random."""
    random = np.random.default_rng(seed)
    live, chooser = stocked(500, random)
    predictor, misses = live.predictor, np.empty((n_persons, length))
    for person, ability in enumerate(random.normal(size=n_persons)):
        state, seen = predictor.start(), random.permutation(500)[:length]
        for step in range(length):
            if criteria:
                seen[step] = int(chooser.choose(str(person), state, seen[:step], criteria)[0].id)
            item = live.estimates[str(seen[step])]
            is_right = random.random() < expit(item.discrimination * (ability - item.difficulty))
            state = predictor.advance(state, [{"item": str(seen[step]), "score": int(is_right)}])
            misses[person, step] = predictor.ability(state).ability - ability
    return np.sqrt(np.mean(misses**2, axis=0))


def main():
    at_random = errors(None, 80, 500)
    for criteria in SelectionCriteria(), SelectionCriteria(max_exposure=0.25):
        chosen = errors(criteria, 35, 500)
        for goal in 0.5, 0.4, 0.3:
            own, other = (1 + np.flatnonzero(rmse <= goal)[0] for rmse in (chosen, at_random))
            print(
                f"exposure up to {criteria.max_exposure:.0%}, error {goal}: {own} items against "
                f"{other} at random, {own / other:.0%} (goal 60%)"
            )


if __name__ == "__main__":
    main()
