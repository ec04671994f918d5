"""What a sum of marks says of ability, under any model: the summed-score EAP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.items.parameters import Items
from ogive_engine.schema.results import ItemEstimate
from ogive_engine.score.prior import ScoringPrior

MOST_MARKS = 2_000
_MOST_FORM_ITEMS = 500_000  # about ten seconds
_REACH = 7  # SDs of ability
_N_PROFILES = 128


def marks_of(estimates: Sequence[ItemEstimate]) -> Ints:
    """The mark of each category: (items, categories). An item's highest fills its row."""
    rows = [item.categories or [*range(len(item.thresholds or [0]) + 1)] for item in estimates]
    width = max(map(len, rows), default=2)
    return np.array([row + row[-1:] * (width - len(row)) for row in rows], np.int64)


def total_given_ability(p: Floats, marks: Ints) -> Floats:
    """Lord and Wingersky's recursion, from (items, categories, nodes) to (totals, nodes).

    It only adds and multiplies chances, so that even the rarest total keeps its digits.
    """
    chances = np.ones((1, p.shape[2]))
    for own, worth in zip(p, marks.tolist(), strict=True):
        wider = np.zeros((len(chances) + worth[-1], p.shape[2]))
        for chance, mark in zip(own, worth, strict=False):
            wider[mark : mark + len(chances)] += chances * chance
        chances = wider
    return chances


def ability_nodes(items: Items, mean: float, sd: float, length: int) -> tuple[Floats, Floats]:
    """Nodes as close as the error of a score on `length` items, and their normal weights."""
    information = np.mean(items.slopes**2 * (items.n_categories - 1) ** 2) * length / 3
    n_nodes = np.clip(2 * _REACH * sd * np.sqrt(information), 49, 401)
    z = np.linspace(-_REACH, _REACH, int(n_nodes))
    density = np.exp(-(z**2) / 2)
    return mean + sd * z, density / density.sum()


def posterior_moments(joint: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """The mean and SD of each row; NaN for a total that cannot occur."""
    with np.errstate(invalid="ignore"):
        posterior = joint / joint.sum(axis=1, keepdims=True)
    mean = posterior @ nodes
    return mean, np.sqrt((posterior * (nodes - mean[:, None]) ** 2).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Paper:
    """Items, and the marks that they give."""

    items: Items
    marks: Ints

    def summed_abilities(self, responses: Responses, prior: ScoringPrior) -> tuple[Floats, Floats]:
        """From each person's total on the items that they answered. Scores are categories."""
        forms, lengths = np.unique(responses.person_form), np.diff(responses.form_start)
        longest = int(lengths[forms].max())
        if lengths[forms].sum() > _MOST_FORM_ITEMS or longest > MOST_MARKS:
            raise InputError(
                "not_supported",
                f"Scoring by `sum` needs a table for each set of items answered, and these "
                f"{len(forms):,} sets of up to {longest:,} items are too many. If blanks are wrong "
                'answers, set `"blanks": "wrong"`; otherwise leave `scoring` out.',
            )
        nodes, weights = ability_nodes(
            self.items, prior.scales.mean[0], prior.scales.sd[0], longest
        )
        p, (person, item) = self.items.curves(nodes).p, responses.cells()
        totals = np.bincount(person, self.marks[item, responses.scores], responses.n_persons)
        found = np.full((2, responses.n_persons), np.nan)
        order = np.argsort(responses.person_form, kind="stable")
        takers = np.split(order, np.searchsorted(responses.person_form[order], forms[1:]))
        for form, own in zip(forms.tolist(), takers, strict=True):
            if len(taken := responses.items_of(form)):
                joint = total_given_ability(p[taken], self.marks[taken]) * weights
                found[:, own] = np.array(posterior_moments(joint, nodes))[
                    :, totals[own].astype(int)
                ]
        return found[0], found[1]

    def table(self, item_ids: Sequence[str], prior: ScoringPrior) -> tuple[Floats, Floats]:
        """The ability and its error for each total on all the items, from 0 up."""
        if prior.covariance is None:
            mean, sd = (own[0] for own in prior.scales)
            nodes, weights = ability_nodes(self.items, mean, sd, len(self.items))
            chances = total_given_ability(self.items.curves(nodes).p, self.marks)
            return posterior_moments(chances * weights, nodes)
        # The overall ability lies on the nodes, and the rest of the factors is averaged over.
        factors, n_scales = prior.structure.factors(item_ids), len(prior.scales.mean)
        overall = (np.arange(len(prior.covariance)) < n_scales) / n_scales
        shared = prior.covariance @ overall
        mean, variance = prior.scales.mean.mean(), shared @ overall
        nodes, weights = ability_nodes(self.items, mean, float(variance) ** 0.5, len(self.items))
        centers = np.pad(prior.scales.mean, (0, len(overall) - n_scales))[:, None]
        centers = centers + np.outer(shared / variance, nodes - mean)
        dimension = prior.structure.numbers(item_ids)
        members = [np.flatnonzero(dimension == at) for at in np.unique(dimension)]
        parts = [
            (own, self.items.take(own), factors.loadings[dimension[own[0]]]) for own in members
        ]
        p = np.zeros((*self.marks.shape, len(nodes)))
        chances = np.zeros((self.marks[:, -1].sum() + 1, len(nodes)))
        for rest in _profiles(prior.covariance - np.outer(shared, shared) / variance):
            for own, items, loadings in parts:
                p[own] = items.curves(loadings @ (centers + rest[:, None])).p
            chances += total_given_ability(p, self.marks)
        return posterior_moments(chances * weights, nodes)


def _profiles(covariance: Floats) -> Floats:
    """Evenly spread points with mean 0 and this covariance: (points, factors)."""
    from scipy.stats import qmc  # slow to import, and seldom needed

    variances, axes = np.linalg.eigh(covariance)
    half = ndtri(qmc.Sobol(len(covariance), seed=0).random(_N_PROFILES // 2))
    points = np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))
    return points @ (axes * np.sqrt(variances.clip(0))).T[::-1]  # type: ignore[no-any-return]
