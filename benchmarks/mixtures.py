"""Times the mixtures beside eRm's plain Rasch fit and scikit-learn's Gaussian mixture.

python -m benchmarks.mixtures [classes] [log] [components] [--seed N]
"""

import argparse
from importlib.util import find_spec

import numpy as np

from benchmarks import peers
from benchmarks.fits import best_time
from benchmarks.workloads import SHAPES, Truth, simulate
from ogive_engine import calibrate
from ogive_engine.mixtures.logistic.distribution import Mixture

WEIGHTS = np.array([0.5, 0.3, 0.2])


def three_classes(seed):
    """As large as `exam`. Each class has its own difficulties, about ½ from the common ones."""
    rng, (n_persons, n_items, _) = np.random.default_rng(seed), SHAPES["exam"]
    common = Truth.random("rasch", n_items, rng)
    parts = []
    for weight in WEIGHTS:
        thresholds = common.thresholds + rng.normal(0, 0.5, (n_items, 1))
        own = Truth("rasch", common.discrimination, thresholds, common.guessing, common.upper)
        parts.append(own.matrix(rng.normal(size=round(weight * n_persons)), rng))
    return rng.permutation(np.vstack(parts))


def time_classes(seed):
    """With all diagnostics. Classes that the data do not hold are the slow case."""
    model = {"type": "rasch-mixture", "classes": 3, "starts": 10}
    cases = {
        "three classes": three_classes(seed),
        "one Rasch population": simulate("exam", "rasch", seed).matrix(),
    }
    for name, matrix in cases.items():
        ours = best_time(lambda matrix=matrix: calibrate(matrix, model))
        line = f"rasch-mixture on {name:22} Ogive {ours:6.2f} s"
        if "eRm" in peers.installed_for("rasch-cml"):
            found = peers.time_peer("eRm", "rasch-cml", matrix, limit=25)
            if found:
                line += f", eRm {found['seconds']:6.2f} s, ratio {ours / found['seconds']:.2f}"
        print(line, flush=True)


def time_log(seed):
    """Estimates at the defaults, as a multiple of the plain 2PL's time."""
    responses = simulate("practice", "2pl", seed).responses()
    plain, mixed = (
        best_time(lambda kind=kind: calibrate(responses, {"type": kind}, diagnostics="none"))
        for kind in ("2pl", "2pl-mixture")
    )
    print(f"2pl-mixture on practice  Ogive {mixed:6.2f} s, {mixed / plain:.0f} times the 2PL")


def time_components(seed):
    """Ten starts against scikit-learn's one. Both stop on the gain in mean log likelihood."""
    scales = np.array([[1, 0.8], [0.7, 1.1], [1.2, 0.9]])
    for name, distance in ("apart", 2.0), ("overlapping", 0.5):
        truth = Mixture(WEIGHTS, distance * np.array([[0, 0], [7, -3], [-8, 4]]), scales)
        points = truth.sample(100_000, np.random.default_rng(seed))
        for tolerance in 1e-3, 1e-6:
            model = {"type": "logistic-mixture", "components": 3, "tolerance": tolerance}
            ours = best_time(lambda x=points, m=model: calibrate(x, m, diagnostics="none"))
            line = f"logistic-mixture, {name:11} to {tolerance:.0e}  Ogive {ours:6.2f} s"
            if find_spec("sklearn"):
                from sklearn.mixture import GaussianMixture

                peer = GaussianMixture(3, tol=tolerance, max_iter=2_000, random_state=seed)
                theirs = best_time(lambda x=points, peer=peer: peer.fit(x))
                line += f", scikit-learn {theirs:6.2f} s, ratio {ours / theirs:.2f}"
            print(line, flush=True)


def main():
    timers = {"classes": time_classes, "log": time_log, "components": time_components}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(timers), metavar="classes|log|components")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for case in options.cases:
        timers[case](options.seed)


if __name__ == "__main__":
    main()
