"""Simulated calibrations: a true model, a way of sampling persons, and perhaps a violation."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm

from benchmarks.workloads import Truth, simulate
from ogive_engine import Responses

IMPACT = -0.5  # the mean ability of the second group
FAULTY = 0  # the item that a violation of one item falls on
N_ANCHORS = 5


@dataclass(frozen=True)
class Scenario:
    """The items are the same in every replication; the persons are drawn anew."""

    model: str
    n_persons: int = 1_000
    n_items: int = 20
    method: str | None = None
    link: str = "logit"
    design: str = "complete"  # or gaps, booklets, two-stage, log
    groups: bool = False
    weights: bool = False
    anchors: bool = False
    violation: str | None = None

    @property
    def truth(self):
        """Difficulties from −1.8 to 1.8 in a fixed shuffle, the first item in the middle."""
        rng = np.random.default_rng(self.n_items)
        truth = Truth.random(self.model, self.n_items, rng, link=self.link)
        places = np.linspace(-1.8, 1.8, self.n_items)
        middle = self.n_items // 2
        places = np.append(places[middle], rng.permutation(np.delete(places, middle)))
        thresholds = truth.thresholds + (places - truth.difficulty)[:, None]
        slopes = truth.discrimination / (1.7 if self.link == "probit" else 1)
        return replace(truth, thresholds=thresholds, discrimination=slopes)

    @property
    def item_ids(self):
        return [f"item{at + 1}" for at in range(self.n_items)]

    @property
    def options(self):
        options = {"type": self.model} | ({"method": self.method} if self.method else {})
        if self.link != "logit":
            options["link"] = self.link
        if self.anchors:
            truth = self.truth
            values = zip(self.item_ids, truth.discrimination, truth.difficulty, strict=True)
            options["anchors"] = {
                name: {"discrimination": slope, "difficulty": place}
                for name, slope, place in list(values)[-N_ANCHORS:]
            }
        return options

    def draw(self, rng):
        """The responses, and the true abilities."""
        standard, weight = rng.normal(size=self.n_persons), None
        if self.weights:  # the able are oversampled, and the weights undo that
            standard = 0.4 + 1.1 * standard
            weight = norm.pdf(standard) / norm.pdf(standard, 0.4, 1.1)
            weight *= rng.lognormal(0, 0.5, self.n_persons)
            weight *= 30 / weight.mean()
        group = np.arange(self.n_persons) % 2 * self.groups
        ability = standard + IMPACT * group
        scores = self._answers(ability, group, rng)
        scores[~self._shown(scores, rng)] = -1
        labels = np.array(["a", "b"])[group] if self.groups else None
        return Responses.from_matrix(scores, group=labels, weight=weight), ability

    def _answers(self, ability, group, rng):
        truth, shape = self.truth, (self.n_persons, self.n_items)
        acting = np.tile(ability[:, None], self.n_items)  # the ability that meets each item
        match self.violation:
            case "slopes":
                factors = np.exp(0.25 * np.resize([1, -1], self.n_items))
                truth = replace(truth, discrimination=truth.discrimination * factors)
            case "dimensions":
                second = 0.7 * ability + np.sqrt(1 - 0.7**2) * rng.normal(size=self.n_persons)
                acting[:, truth.difficulty > 0] = second[:, None]
            case "dif":
                acting[:, FAULTY] -= 0.7 * group / truth.discrimination[FAULTY]
            case "weak item":
                acting[:, FAULTY] *= 0.3
            case "reversed item":
                acting[:, FAULTY] *= -1
            case "dip":  # the able are led astray by a distractor
                acting[:, FAULTY] -= 2.5 * np.exp(-2 * (ability - 0.7) ** 2)
        item = np.tile(np.arange(self.n_items), self.n_persons)
        scores = truth.answer(item, acting.ravel(), rng).reshape(shape)
        if self.violation == "dependence":
            copies = rng.random(self.n_persons) < 0.4
            scores[copies, FAULTY] = scores[copies, FAULTY + 1]
        if self.violation == "guessers":
            scores[self.guessers] = rng.integers(2, size=scores[self.guessers].shape)
        return scores

    @property
    def guessers(self):
        return slice(self.n_persons // 20)

    def _shown(self, scores, rng):
        item = np.arange(self.n_items)
        match self.design:
            case "gaps":
                return rng.random(scores.shape) > 0.1
            case "booklets":  # each of four leaves out another quarter of the items
                return item % 4 != rng.integers(4, size=(self.n_persons, 1))
            case "two-stage":  # the score on a third of the items picks the easy or the hard rest
                is_first = item % 3 == 0
                first = scores[:, is_first].sum(axis=1, keepdims=True)
                return is_first | ((first > is_first.sum() / 2) == (self.truth.difficulty > 0))
            case "log":  # the same histories in every replication
                return simulate((*scores.shape, "log"), "rasch").matrix() >= 0
        return np.ones(scores.shape, bool)
