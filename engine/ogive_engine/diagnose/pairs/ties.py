"""Joins tied pairs of items into sets, and finds what the ties cost in reliability."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Ties
from ogive_engine.diagnose.pairs.sums import pair_sizes, pair_sums
from ogive_engine.errors import name_some
from ogive_engine.schema.diagnostics import TiedSet


def tied_sets(ties: Ties, item_ids: list[str]) -> list[TiedSet]:
    """The items that a chain of ties joins, the closest set first."""
    if not ties:
        return []
    (first, second), q3 = np.transpose(list(ties)), np.array(list(ties.values()))
    graph = coo_array((np.ones(len(q3)), (first, second)), (len(item_ids),) * 2)
    number = connected_components(graph, directed=False)[1]
    sets = [
        TiedSet(
            items=sorted(item_ids[at] for at in np.flatnonzero(number == own)),
            q3=q3[number[first] == own].max(),
        )
        for own in np.unique(number[first])
    ]
    return sorted(sets, key=lambda tied: -tied.q3)


def tie_message(tied: TiedSet) -> str:
    """For the one flag of a set, which its first item carries."""
    size = f"{'up to ' * (len(tied.items) > 2)}{tied.q3:.2f}"
    return (
        f"The answers to {name_some(tied.items)} go together beyond what ability explains (Q3 "
        f"{size}). They may share a passage, or one may give away or repeat another. Name them "
        "as one of the model's `testlets`, or score them as one item."
    )


def untied_share(case: Case, sets: list[TiedSet]) -> float | None:
    """The mean correlation of items in different sets, as a share of that of all pairs.

    Reliability credits all that items share to ability, so this much of it is real. For alpha, that
    gives Raju's coefficient with the sets as parts. None where no pair is left to tell.
    """
    if case.fitted.estimate.ability.item_dimension is not None:
        return None  # correlations then differ between sets of items by design
    responses, rest = case.responses, case.directed_rest_scores
    place = {name: at for at, name in enumerate(responses.item_ids)}
    part = np.arange(responses.n_items)
    for tied in sets:
        members = [place[name] for name in tied.items]
        part[members] = members[0]
    away = rest.sign[:, None] * (np.arange(case.items.steps.stop) - rest.item_mean[:, None])
    anywhere, sd = np.zeros(responses.n_persons), np.nan_to_num(rest.sd)
    products = pair_sums(responses, np.stack([away, away]), anywhere, responses.mass)[0]
    scale = pair_sizes(responses, responses.mass) * np.outer(sd, sd)
    untied, every = part[:, None] != part, ~np.eye(len(part), dtype=np.bool_)
    if not scale[untied].any() or products[every].sum() <= 0:
        return None
    between, overall = (products[pairs].sum() / scale[pairs].sum() for pairs in (untied, every))
    return float(np.clip(between / overall, 0, 1))
