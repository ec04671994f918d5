"""How well the test measures: reliability and information."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats
from ogive_engine.data.responses import Responses
from ogive_engine.models.fitting import Fitted
from ogive_engine.schema.results import InformationPoint, Precision, Scoring
from ogive_engine.score.prior import ScoringPrior
from ogive_engine.solve.clusters import squared_mass


def precision(
    fitted: Fitted, prior: ScoringPrior, persons: pl.DataFrame, scoring: Scoring
) -> Precision:
    """With dimensions or testlets, the items' information does not add up, and is left out."""
    responses, items = fitted.partition.responses, fitted.estimate.parameters.answered
    points: Iterable[tuple[float, float]] = ()
    if not prior.structure.sets:
        mean, sd = prior.scales
        nodes = mean + max(sd[0], items.location_and_unit()[1]) * np.linspace(-4, 4, 41)
        exposure = responses.totals.sum(axis=1) / responses.mass.sum()
        information = exposure @ items.information(items.curves(nodes))
        points = zip(nodes.tolist(), information.tolist(), strict=True)
    ability, se = persons["ability"].to_numpy(), persons["se"].to_numpy()
    reliability = reliability_of(ability, se, responses.mass, scoring)
    sheets = fitted.submitted  # with raters, alpha is that of one rater's scores
    alpha = _alpha(sheets, fitted.responses.mass) if fitted.model.design == "fixed" else None
    if reliability:
        reliability = _without_overfit(reliability, alpha, fitted)
    return Precision(
        reliability=reliability,
        alpha=alpha,
        separation=None if reliability is None else np.sqrt(reliability / (1 - reliability)),
        information=[InformationPoint(ability=at, information=value) for at, value in points],
    )


def reliability_of(ability: Floats, se: Floats, mass: Floats, scoring: Scoring) -> float | None:
    """The share of true variance. Shrunk scores vary less than abilities do; the others, more."""
    scored = np.isfinite(ability) & (mass > 0)
    if scored.sum() < 2:
        return None
    share, ability = mass[scored] / mass[scored].sum(), ability[scored]
    observed, error = share @ (ability - share @ ability) ** 2, share @ se[scored] ** 2
    if scoring in ("eap", "map"):
        return float(observed / (observed + error))
    return float(1 - error / max(observed, error))


def _without_overfit(reliability: float, alpha: float | None, fitted: Fitted) -> float:
    """Slopes fitted to these same persons find a common factor even in coin flips.

    With γ slopes per person and a signal-to-noise ratio s, the factor that is found has the
    eigenvalue (1 + s)(1 + γ/s), and a squared cosine of (1 − γ/s²)/(1 + γ/s) with the true one
    (the spiked covariance model). This solves for s. Shrunk slopes overfit less than that supposes,
    so the result is never below what equal weights reach, which learn nothing from the persons.
    """
    responses, slopes = fitted.responses, fitted.estimate.items.slopes
    is_free = ~np.isin(responses.item_ids, list(fitted.model.anchors))
    if np.ptp(slopes) < 1e-12 or not is_free.any():
        return reliability
    mass, squares = responses.mass, squared_mass(responses).sum()
    gamma, apparent = is_free.sum() * squares / mass.sum() ** 2, reliability / (1 - reliability)
    half, weighted = (apparent - gamma) / 2, 0.0
    if half > 2 * np.sqrt(gamma):  # noise reaches √γ in theory, and more where a slope runs away
        s = half + np.sqrt(half**2 - gamma)
        weighted = s / (1 + s) * (1 - gamma / s**2) / (1 + gamma / s)
    if alpha is None:  # then the model must tell what equal weights would reach
        share = responses.answered / responses.answered.sum()
        equal = apparent * (share @ slopes) ** 2 / (share @ slopes**2)
        alpha = equal / (1 + equal)
    return float(min(reliability, max(weighted, alpha)))


def _alpha(responses: Responses, mass: Floats) -> float | None:
    """From the items' mean variance and mean covariance, so that it also exists with gaps."""
    totals = responses.totals if mass is responses.mass else responses.tally(mass)
    lengths = responses.lengths.astype(np.float64)
    scores = np.arange(totals.shape[1])
    mean = totals @ scores / np.maximum(totals.sum(axis=1), 1e-300)
    squares = (totals * (scores - mean[:, None]) ** 2).sum()
    by_form = np.diff(np.append(0, np.cumsum(mean[responses.form_items]))[responses.form_start])
    products = mass @ (responses.raw_scores - by_form[responses.person_form]) ** 2 - squares
    n_pairs, n_answers = mass @ (lengths * (lengths - 1)), mass @ lengths
    if not n_pairs:
        return None
    covariance, length = products / n_pairs, n_answers / mass.sum()
    spread = squares / n_answers + (length - 1) * covariance
    return float(length * covariance / spread) if spread > 1e-12 else None
