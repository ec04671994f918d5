"""Whether each item's answers go with ability. The evidence adds up from version to version."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Mask
from ogive_engine.banks.by_item import FitSums
from ogive_engine.banks.following import Follower
from ogive_engine.banks.scale import Scale
from ogive_engine.diagnose.findings import Suspicion
from ogive_engine.diagnose.flags import Raised, raise_flags
from ogive_engine.diagnose.items.classical import weak_slopes
from ogive_engine.learning.standing import foresee

# How many answers each set of sums holds. The short one sees a key that has just broken.
_LONG_RUN, _LATEST = 2_000, 100
# As a share of the typical slope. A test with a larger error could only weaken the others.
_LARGEST_ERROR = 0.7
_FAR_OFF = 0.5  # in logits. Smaller changes are left to the drift test.
_LEAST_ITEMS, _LEAST_ANSWERS = 3, 10
# A job's advice names the option `reverse`, which a bank does not have.
WRONG_KEY = "Abler persons score lower. Check its key; `corrections` mends the logged scores."


def with_fit_sums(follower: Follower, chosen: Mask) -> Scale:
    """The follower's scale, with the `chosen` answers of its window taken in."""
    scale, bank, run = follower.scale, follower.bank, follower.likelihood.log.run
    sums, n_items = np.zeros((11, len(bank.values))), len(bank.values)
    scores = np.arange(follower.window.items.layout.n_steps + 1.0)
    for part in follower.parts_in_hindsight():
        at = np.flatnonzero(chosen[part.answers])
        steps, item, score = part.steps[at], run.item[part.answers][at], run.score[part.answers][at]
        chances = np.zeros((len(at), len(scores)))
        foresee(bank, item, steps, follower.tables.unit[0], 1.0, chances)
        x = scale.newcomers[0] + scale.newcomers[1] * steps["mean"]
        y, expected = score.astype(np.float64), chances @ scores
        r, w = y - expected, np.maximum(chances @ scores**2 - expected**2, 1e-6)
        terms = None, x, y, x * x, x * y, y * y, r, r * r, w, r * r / w, w
        for total, term in zip(sums, terms, strict=True):
            total += np.bincount(item, term, n_items)
    fresh = FitSums(*sums).without(~scale.known)
    return replace(
        scale,
        fit_sums=scale.fit_sums.followed_by(fresh, _LONG_RUN),
        latest_fit_sums=scale.latest_fit_sums.followed_by(fresh, _LATEST),
    )


def mean_squares(sums: FitSums) -> tuple[Floats, Floats]:
    """Infit Σr²/ΣW and outfit Σ(r²/W)/n. NaN where the answers are too few."""
    n = np.where(sums.n >= _LEAST_ANSWERS, sums.n, np.nan)
    return sums.rr / (sums.w + 0 * n), sums.rr_by_w / n


def fit_flags(scale: Scale) -> Raised:
    active = ~scale.marks.retired
    long_run, latest = scale.fit_sums, scale.latest_fit_sums
    return raise_flags(
        [*_slopes(long_run, active), *_slopes(latest, active), _level_test(latest, active)]
    )


def _level_test(sums: FitSums, active: Mask) -> Suspicion:
    """A score test of the latest answers' level. Where learners get the items that suit them, they
    are too alike to show a slope, and the drift test's longer run is slow to see a broken key."""
    at = np.flatnonzero(active & (sums.n >= _LEAST_ANSWERS))
    r, w, n = sums.r[at], sums.w[at], sums.n[at]

    def message(check: int) -> str:
        return (
            f"Its latest answers score {abs(r[check]) / n[check]:.2f} "
            f"{'more' if r[check] > 0 else 'less'} on average than its parameters foresee. Check "
            "whether its key or wording was changed."
        )

    p_value = chdtrc(1, r * r / sums.r_variance[at])
    return Suspicion("misfit", at, p_value, np.abs(r) > _FAR_OFF * w, message)


def _slopes(sums: FitSums, active: Mask) -> tuple[Suspicion, ...]:
    """From the first Newton step of a logistic regression on ability, which starts at a slope of 0.

    It owes nothing to the item's parameters, which may well have adapted to a wrong key.
    """
    n = np.maximum(sums.n, 1)
    information = (sums.xx - sums.x**2 / n) * (sums.yy - sums.y**2 / n) / n
    at = np.flatnonzero(active & (sums.n >= _LEAST_ANSWERS) & (information > 1e-9))
    if len(at) < _LEAST_ITEMS:
        return ()
    slope = (sums.xy - sums.x * sums.y / n)[at] / information[at]
    typical = np.quantile(slope, 0.5, weights=n[at], method="inverted_cdf")
    if typical <= 0:
        return ()
    se = information[at] ** -0.5 / typical
    kept = se < _LARGEST_ERROR
    negative, low = weak_slopes(at[kept], slope[kept] / typical, se[kept])
    return negative._replace(message=lambda _: WRONG_KEY), low
