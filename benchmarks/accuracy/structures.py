"""Coverage under covariates, clusters, dimensions, testlets and raters, and plausible values."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.workloads import Truth
from ogive_engine import Responses, calibrate

_COEFFICIENTS, _CORRELATIONS = np.array([0.4, 0.3]), np.array([0.5, 0.65, 0.8])
_TESTLET_SDS = np.array([0.6, 0.8, 1.0])
_BETWEEN = 0.25  # the clusters' share of the residual variance
_ITEMS_BY_CLUSTER = 0.3  # the SD of a cluster's own effect on each item
_UPPER = np.triu_indices(3, 1)


@dataclass(frozen=True)
class Design:
    kind: str = "2pl"
    structure: str | None = None  # dimensions, testlets or raters
    regression: bool = False
    n_clusters: int = 0
    n_raters: int = 10
    n_persons: int = 1_000
    n_items: int = 18
    method: str | None = None
    untidy: bool = False  # weights, gaps, anchors and thin items at once

    @property
    def truth(self):
        rng = np.random.default_rng(0)
        truth = Truth.random(self.kind, self.n_items, rng, categories=3)
        return replace(truth, thresholds=truth.thresholds - truth.thresholds.mean())

    @property
    def sets(self):
        parts = np.split(np.arange(self.n_items), 3)
        return {name: [f"item{at + 1}" for at in parts[k]] for k, name in enumerate("abc")}

    @property
    def options(self):
        options = {"type": self.kind} | ({"method": self.method} if self.method else {})
        if self.structure in ("dimensions", "testlets"):
            options[self.structure] = self.sets
        if self.regression:
            options["regression"] = ["own", "shared"]
        if self.untidy:
            truth, options["anchors"] = self.truth, {}
            for at in range(0, self.n_items, 3):
                held = {"thresholds": list(truth.thresholds[at]), "categories": [0, 1, 2]}
                if self.kind == "2pl":
                    slope = truth.discrimination[at]
                    held = {"difficulty": truth.difficulty[at], "discrimination": slope}
                options["anchors"][f"item{at + 1}"] = held
        return options

    def draw(self, rng):
        """The responses, and the truth of what varies from draw to draw. Abilities have SD 1."""
        n, truth = self.n_persons, self.truth
        cluster = np.arange(n) % (self.n_clusters or n)
        x = np.column_stack([rng.choice([-1.0, 1.0], n), rng.normal(size=n)[cluster]])
        mean = x @ _COEFFICIENTS * self.regression
        explained = _COEFFICIENTS @ _COEFFICIENTS * self.regression
        ability = self._residuals(cluster, 1 - explained, rng) + mean[:, None]
        acting = ability.repeat(self.n_items // ability.shape[1], axis=1)
        if self.structure == "testlets":
            acting += (rng.normal(size=(n, 3)) * _TESTLET_SDS).repeat(self.n_items // 3, axis=1)
        if self.n_clusters:
            acting += rng.normal(0, _ITEMS_BY_CLUSTER, (self.n_clusters, self.n_items))[cluster]
        person, rater, severity = np.arange(n), None, None
        if self.structure == "raters":
            severity, first = rng.normal(0, 0.5, self.n_raters), rng.integers(self.n_raters, size=n)
            severity -= severity.mean()
            rater = np.c_[
                first, (first + rng.integers(1, self.n_raters, n)) % self.n_raters
            ].ravel()
            person = person.repeat(2)
            acting = acting[person] - severity[rater, None]
        row, item = np.nonzero(rng.random(acting.shape) < self._answered)
        traits = {"cluster": cluster} if self.n_clusters else {}
        traits |= {"weight": rng.gamma(3, 1, n)} if self.untidy else {}
        responses = Responses.from_records(
            person[row],
            np.char.add("item", (item + 1).astype(str)),
            truth.answer(item, acting[row, item], rng),
            covariates={"own": x[person[row], 0], "shared": x[person[row], 1]},
            rater=None if rater is None else rater[row],
            **{name: values[person[row]] for name, values in traits.items()},
        )
        return responses, {"ability": ability, "group": x[:, 0] > 0, "severity": severity}

    @property
    def _answered(self):
        """The chance of an answer to each item."""
        return np.where(np.arange(self.n_items) % 6 == 5, 0.08, 0.9) if self.untidy else 1.0

    def _residuals(self, cluster, variance, rng):
        covariance = np.full((1, 1), variance)
        if self.structure == "dimensions":
            covariance = np.eye(3)
            covariance[_UPPER] = covariance[_UPPER[::-1]] = _CORRELATIONS
            covariance -= 1 - variance
        own, shared = rng.multivariate_normal(0 * covariance[0], covariance, (2, len(cluster)))
        return np.sqrt(1 - _BETWEEN) * own + np.sqrt(_BETWEEN) * shared[cluster]


_RATERS = Design("pcm", "raters", n_items=3)
CELLS = {
    "regression": Design("rasch", regression=True),
    "regression, 2pl": Design(regression=True),
    **{f"{n} clusters": Design("rasch", regression=True, n_clusters=n) for n in (10, 20, 50)},
    **{f"{m}, 20 clusters": Design("rasch", method=m, n_clusters=20) for m in ("cml", "jml")},
    "dimensions": Design(structure="dimensions"),
    "dimensions, regression": Design(structure="dimensions", regression=True),
    "testlets": Design(structure="testlets"),
    "raters": _RATERS,
    "200 raters": replace(_RATERS, n_raters=200),
    "regression, untidy": Design(regression=True, untidy=True),
    "dimensions, untidy": Design(structure="dimensions", untidy=True),
    "testlets, untidy": Design(structure="testlets", untidy=True),
    "raters, untidy": replace(_RATERS, n_items=6, untidy=True),
}


def run(name, replications):
    """Lines for a table: each kind of estimate's bias, RMSE and, where it has errors, coverage."""
    lines = []
    for kind, (error, se) in errors(CELLS[name], replications).items():
        line = f"{kind} {error.mean():+.3f} / {np.sqrt(np.mean(error**2)):.3f}"
        lines.append(line + (f" / {100 * coverage(error, se):.1f}" if se.any() else ""))
    return lines


def coverage(error, se):
    return np.mean(np.abs(error) <= 1.96 * se)


def errors(design, replications):
    """For each kind of estimate, its errors and its standard errors in all replications."""
    found = defaultdict(list)
    for seed in range(replications):
        responses, drawn = design.draw(np.random.default_rng(seed + 1))
        n_draws = 2 * (design.regression and not design.untidy)
        options = {"diagnostics": [], "plausible_values": n_draws, "seed": seed}
        result = calibrate(responses, design.options, **options)
        rows = [*_estimates(design, result, drawn), *(_plausible(result, drawn) if n_draws else ())]
        for kind, error, se in rows:
            found[kind].append((error, se))
    return {kind: np.transpose(rows) for kind, rows in found.items()}


def _estimates(design, result, drawn):
    for term in result.regression or ():
        true = _COEFFICIENTS[int(term.term == "shared")]
        yield f"{term.term} coefficient", term.coefficient - true, term.se
    if result.correlations:
        for true, row, column in zip(_CORRELATIONS, *_UPPER, strict=True):
            error = result.correlations[row][column] - true
            yield "correlation", error, result.correlation_se[row][column]
    for testlet, true in zip(result.testlets or (), _TESTLET_SDS, strict=False):
        yield "testlet SD", testlet.sd - true, testlet.se
    for rater in result.raters or ():
        yield "severity", rater.severity - drawn["severity"][int(rater.id)], rater.se
    if design.n_clusters and not design.regression:
        truth = design.truth
        for item in result.items:
            true = truth.difficulty[int(item.id[4:]) - 1]
            yield "difficulty", item.difficulty - true, item.se.difficulty
        yield "mean", result.populations[0].mean, result.populations[0].se_mean
    if design.structure == "raters":
        yield "SD", result.populations[0].sd - 1, result.populations[0].se_sd


def _plausible(result, drawn):
    """What plausible values make of the groups, against the abilities that were drawn."""
    names = [f"plausible_values_{own.name}" for own in result.dimensions or ()]
    values = np.stack([np.stack(result.persons[name]) for name in names or ["plausible_values"]], 1)
    group, true = drawn["group"], drawn["ability"]

    def described(ability):
        gap = ability[group].mean(axis=0) - ability[~group].mean(axis=0)
        correlations = np.corrcoef(ability.T)[_UPPER] if names else []
        return {"gap": gap, "group's SD": ability[group].std(axis=0), "correlation": correlations}

    for draw in np.moveaxis(values, 2, 0):
        for (kind, found), expected in zip(
            described(draw).items(), described(true).values(), strict=True
        ):
            yield from ((f"plausible {kind}", error, 0) for error in np.subtract(found, expected))
