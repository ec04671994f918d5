"""Finds the items that run against the others, so that they do not cancel in the rest score."""

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.responses import Responses
from ogive_engine.diagnose.workings.rest_scores import RestScores

CLEARLY = 1.645  # standard errors
_MOST_ROUNDS = 20
# The best signs for pure noise give a mean z of about 1.5, and more with many items per person.
_ABOVE_NOISE = 2.0


def directed_rest_scores(
    responses: Responses, plain: RestScores, slopes: Floats, scale: Ints
) -> RestScores:
    """With the clearly reversed items turned round, and rising with ability as `slopes` have it."""
    rest = plain
    for _ in range(_MOST_ROUNDS):
        agreement = rest.sign * rest.z
        against = np.flatnonzero(agreement < 0)
        if not len(against):
            break
        # Only the worse half: where half the items are reversed, every item disagrees at first.
        turned = against[np.argsort(agreement[against])[: (len(against) + 1) // 2]]
        sign = rest.sign.copy()
        sign[turned] *= -1
        rest = RestScores.of(responses, sign)
    if rest is plain:
        return plain
    n = rest.n[rest.z != 0]
    if np.abs(rest.z).sum() < len(n) * _ABOVE_NOISE + np.sqrt(responses.lengths.mean() / n).sum():
        return plain
    # Each item has one vote at most. Under equal slopes the majority wins, then the stronger set.
    votes = np.clip(slopes, -0.5, 0.5) + 1e-6 * np.abs(rest.z)
    upward = np.where(np.bincount(scale, rest.sign * votes) >= 0, 1, -1)[scale]
    return RestScores.of(responses, np.where(upward * rest.z < -CLEARLY, -1, 1).astype(np.int8))
