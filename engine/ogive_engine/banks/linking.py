"""Reports how firmly the link items tie a night's fit to the bank's scale."""

import numpy as np

from ogive_engine.arrays import Mask
from ogive_engine.banks.drift import Differences, DriftTests
from ogive_engine.banks.fresh_fit import WindowFit
from ogive_engine.errors import name_some
from ogive_engine.schema.banks import Link
from ogive_engine.schema.base import Notice
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK


def link_of(fit: WindowFit, tests: DriftTests, link_items: Mask) -> Link:
    """Its errors come from the inverse of the link items' information about origin and unit."""
    current = fit.window.scale.current
    differences = Differences.of(fit, current, fit.likelihood(current.values))
    information = differences.link_information(link_items)
    (mean, sd), has_unit = fit.population, len(information) > 1
    errors = None
    if np.linalg.eigvalsh(information)[0] > 1e-9:
        errors = np.sqrt(np.diag(np.linalg.inv(information)))
    return Link(
        n_items=int(link_items.sum()),
        n_tested=int(tests.tested.sum()),
        n_drifted=int(tests.flagged.sum()),
        slope=sd if has_unit else 1.0,
        intercept=mean,
        se_slope=errors[1] * sd if errors is not None and has_unit else None,
        se_intercept=None if errors is None else errors[0],
    )


def not_linked(fit: WindowFit, link_items: Mask) -> list[Notice]:
    """Warns of well-answered items that no chain of persons joins to a link item."""
    window = fit.window
    unlinked = (window.n_fresh >= LEAST_UNSHRUNK) & ~link_items & link_items.any()
    if unlinked.any():
        unlinked &= fit.not_joined_to(link_items)
    names = [window.scale.item_ids[at] for at in np.flatnonzero(unlinked)]
    message = (
        f"Nobody who answered these items has lately answered a known one: {name_some(names)}. "
        "They are on the scale only if their takers are as able as the others."
    )
    return [Notice(code="not_linked", message=message, items=names)] if names else []
