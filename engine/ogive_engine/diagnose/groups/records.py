"""Arranges the groups' findings by item."""

from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive_engine.arrays import Ints, Mask
from ogive_engine.diagnose.findings import all_finite

# Fields of the records, each as (groups, items).
Columns = dict[str, NDArray[Any]]


def joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def by_item_and_group(
    is_valid: Mask, columns: Columns, labels: list[str | None], groups: Ints
) -> list[list[dict[str, Any]] | None]:
    """Each item's list of the records that are valid and finite."""
    is_valid = is_valid & all_finite(columns.values())
    named = np.broadcast_to(np.array(labels, object)[groups, None], is_valid.shape)
    fields = [own.T[is_valid.T].tolist() for own in (*columns.values(), named)]
    rows = map(dict, map(zip, repeat([*columns, "group"]), zip(*fields, strict=True)))
    return [list(islice(rows, size)) or None for size in is_valid.sum(axis=0).tolist()]
