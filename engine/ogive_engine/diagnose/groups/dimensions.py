"""Compares groups on each dimension apart, since they may differ by another amount on each."""

from collections.abc import Callable

import numpy as np

from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped
from ogive_engine.errors import InputError, quoted


def on_each_dimension(diagnostic: Callable[[Case], Finding]) -> Callable[[Case], Finding]:
    """A dimension that is too short to stand alone is passed over."""

    def examine(case: Case) -> Finding:
        if not case.fitted.model.dimensions:
            return diagnostic(case)
        case.require_groups()
        case.require_fixed_design()  # else the other dimensions' answers chose the items
        case.require_cheap(len(case.responses.scores), 2_000_000)
        found, reason = [], ""
        for name in case.fitted.model.dimensions:
            try:
                found.append(diagnostic(case.of_dimension(name)))
            except (Skipped, InputError) as error:
                reason = f"On the dimension {quoted(name)}: {error}"
        if not found:
            raise Skipped(reason)
        n_checks = sum(len(one.p_value) for own in found for one in own.suspicions)
        return Finding(
            positions=np.concatenate([own.positions for own in found]),
            items={
                field: [row for own in found for row in own.items[field]]
                for field in found[0].items
            },
            suspicions=[one._replace(n_checks=n_checks) for own in found for one in own.suspicions],
        )

    return examine
