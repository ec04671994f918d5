"""Raters' fit, and how often they agree with one another."""

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, finite_or_none
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, NotApplicable
from ogive_engine.diagnose.flags import raise_flags, shown_flags
from ogive_engine.diagnose.items.fit import under_and_overfit
from ogive_engine.diagnose.workings.answers import Answers

# Gauss and Hermite's rule for a posterior taken as normal: SDs from the mean, and weights.
_RULE = (-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6)


def rater_fit(case: Case) -> Finding:
    if not case.responses.ratings:
        raise NotApplicable("It needs a `rater` column.")
    pairs, answers = case.fitted.pairs, case.answers
    n_raters, size = len(pairs.fitted_raters), case.items.steps.stop
    # A severity moves the log odds of each category in proportion to its score.
    severity = np.tile(np.arange(float(size))[:, None], (n_raters, 1, 1))
    (infit, outfit), z = case.answered_residuals.joined(pairs.rater).mean_squares(severity)
    if case.responses.cluster is not None:
        z = z / np.sqrt(answers.design_effects(answers.residual, pairs.rater[answers.column]))

    def erratic(at: int) -> str:
        return (
            f"Their scores follow the persons' ability less closely than the model expects (infit "
            f"{infit[at]:.2f}). Have some of their work marked again."
        )

    def cautious(at: int) -> str:
        return (
            f"Their scores vary less than the model expects (infit {infit[at]:.2f}). They may keep "
            "to the middle of the scale, or give one impression on every item."
        )

    raised = raise_flags(under_and_overfit(np.arange(n_raters), infit, z[0], erratic, cautious))
    names = "infit", "outfit", "agreement", "expected_agreement"
    rows = np.transpose([infit, outfit, *_agreement(answers)]).tolist()
    return Finding(
        raters={
            place: dict(zip(names, map(finite_or_none, rows[at]), strict=True))
            | {"flags": shown_flags(raised[at]) if at in raised else []}
            for at, place in enumerate(pairs.fitted_raters.tolist())
        }
    )


def _agreement(answers: Answers) -> tuple[Floats, Floats]:
    """Each score is compared with every other rater's of the same person and item."""
    responses, rater = answers.responses, answers.fitted.pairs.rater[answers.column]
    keys = answers.person.astype(np.int64) * (int(answers.item.max()) + 1) + answers.item
    work = np.unique(keys, return_inverse=True)[1]
    by_work, mass = csr_array((np.ones(len(work)), (work, np.arange(len(work))))), responses.mass

    def matches(chances: Floats) -> Floats:
        same = (chances * (np.asarray(by_work @ chances)[work] - chances)).sum(axis=1)
        return np.bincount(rater, mass[answers.person] * same)  # type: ignore[return-value]

    compared = matches(np.ones((len(work), 1)))
    observed = matches(np.eye(int(responses.scores.max()) + 1)[responses.scores]) / compared
    mean, sd = answers.posterior
    if np.isnan(sd).any():
        return observed, np.full(len(observed), np.nan)
    expected = sum(weight * matches(answers.chances(mean + step * sd)) for step, weight in _RULE)
    return observed, expected / compared
