"""What one answer tells, against sums over 4,001 nodes."""

import numpy as np
import pytest
from scipy.stats import norm

from benchmarks.workloads import Truth
from ogive_engine.items.families.base import family_of
from ogive_engine.items.layout import Layout
from ogive_engine.learning.answer import integrated, shapes


@pytest.mark.parametrize("kind", ["gpcm", "grm"])
@pytest.mark.parametrize("size", [4, 7, 11, 20, 30])
def test_a_first_answer_in_many_categories(kind, size):
    truth = Truth.random(kind, 1, np.random.default_rng(size), size)
    slope, nodes = truth.discrimination[0], np.linspace(-8, 8, 4001)
    values = np.append(slope, -slope * truth.thresholds)[None]
    shape = shapes(Layout.of(family_of(kind, "logit"), np.array([size])))
    joint = truth.probabilities(np.zeros(4001, int), nodes + 0.3).T * norm.pdf(nodes) * 0.004
    for score, mass in enumerate(joint):
        chance, pull, weight, _ = integrated(values, shape, 0, score, (0.3 * slope, slope**2, 0.0))
        mean = np.average(nodes, weights=mass)
        sd = np.sqrt(np.average((nodes - mean) ** 2, weights=mass))
        assert chance == pytest.approx(mass.sum(), rel=0.02)
        assert pull * slope == pytest.approx(mean, abs=0.02)
        assert np.sqrt(1 - weight * slope**2) == pytest.approx(sd, rel=0.05)
