"""Fits a bank's learners to the items that it keeps through a refit."""

from dataclasses import replace

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.banks.following import Follower
from ogive_engine.banks.window import Window
from ogive_engine.items.specification import all_held
from ogive_engine.learning.climb import climb
from ogive_engine.learning.fit import ChangingFit
from ogive_engine.learning.posterior import KnownPriors
from ogive_engine.progress import Progress
from ogive_engine.solve.em import Effort
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

_ENOUGH = 0.05  # log likelihood; a third of a standard error in one value is worth as much


def fit_learners(window: Window, progress: Progress) -> ChangingFit:
    """The dynamics, and their mean and SD at the start, with every item held."""
    scale, follower = window.scale, Follower.of(window, window.scale)
    likelihood, items = follower.likelihood, window.items.at(follower.bank.values)
    dynamics, (mean, sd) = likelihood.dynamics, scale.newcomers
    free = np.ones(dynamics.size + 2, np.bool_)
    is_thin = (scale.current.n < LEAST_UNSHRUNK) & (window.model.priors == "auto")
    held = replace(all_held(items), center=mean, spread=sd)
    errors = follower.bank.logit_errors * is_thin[:, None]
    summit = climb(
        KnownPriors.of(likelihood, held, [], free, errors),
        np.concatenate([items.values.ravel(), dynamics.prior[0], [mean, sd]]),
        Effort(window.model.max_iterations, progress=progress),
        _ENOUGH,
    )
    return ChangingFit(summit, Groups.of(Populations.normal(mean, sd), 0, True))
