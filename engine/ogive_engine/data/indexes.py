"""pandas' indexes: they name the persons, and say which entry belongs to which row.

pandas is never imported, since the engine does not depend on it.
"""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ogive_engine.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")
Arguments = dict[str, Any]


def matched_by_index(constructor: Callable[P, T]) -> Callable[P, T]:
    """Puts each Series that `from_matrix` or `from_records` is given in the rows' order."""
    bind = signature(constructor).bind

    @wraps(constructor)
    def matched(*args: P.args, **kwargs: P.kwargs) -> T:
        if "pandas" not in sys.modules:  # so nothing has an index
            return constructor(*args, **kwargs)
        call = bind(*args, **kwargs)
        (_match_matrix if "matrix" in call.arguments else _match_records)(call.arguments)
        return constructor(*call.args, **call.kwargs)

    return matched


def person_names(matrix: Any) -> Any:
    """Those in a data frame's index, or None for an array."""
    index = _index(matrix)
    if index is None:
        return None
    if not index.is_unique:
        raise InputError(
            "invalid_ids",
            f"The index names the persons, but has {index[index.duplicated()][0]!r} twice. Give "
            "`persons`, or use `reset_index(drop=True)`.",
        )
    return [" ".join(map(str, parts)) for parts in index] if index.nlevels > 1 else index


def _match_matrix(given: Arguments) -> None:
    matrix, persons = given["matrix"], given.get("persons")
    rows = next((index for index in map(_index, (matrix, persons)) if index is not None), None)
    if persons is None:
        given["persons"] = persons = person_names(matrix)
    elif rows is not None:
        given["persons"] = persons = _in_order(persons, "persons", rows)

    def match(values: Any, name: str) -> Any:
        by_id = persons is not None and _holds(values, persons)
        if rows is not None and (_holds(values, rows) or not by_id):
            return _in_order(values, name, rows)
        # Beside a bare array, an index that does not hold the persons has nothing to match.
        return _in_order(values, name, persons) if by_id else values

    _match_all(given, match, but=("matrix", "items", "persons"))


def _match_records(given: Arguments) -> None:
    indexes = (_index(given[name]) for name in ("person", "item", "score"))
    rows = next((index for index in indexes if index is not None), None)
    n_records = np.shape(given["score"])[:1] if rows is None else (len(rows),)

    def match(values: Any, name: str) -> Any:
        is_by_person = values.shape[:1] != n_records or (
            rows is not None and not _holds(values, rows)
        )
        if (
            name not in ("person", "item", "score")
            and is_by_person
            and _holds(values, given["person"])
        ):
            return _in_order(values, name, given["person"])
        return values if rows is None else _in_order(values, name, rows)

    _match_all(given, match, but=())


def _match_all(given: Arguments, match: Callable[[Any, str], Any], but: tuple[str, ...]) -> None:
    def matched(values: Any, name: str) -> Any:
        if isinstance(values, Mapping) and name == "covariates":
            return {key: matched(column, str(key)) for key, column in values.items()}
        return values if _index(values) is None else match(values, name)

    given |= {name: matched(values, name) for name, values in given.items() if name not in but}


def _index(values: Any) -> Any:
    """A list's `index` is a method."""
    return values.index if hasattr(values, "iloc") else None


def _holds(values: Any, labels: Any) -> bool:
    index = values.index
    return bool(
        index.equals(labels) or (index.is_unique and (index.get_indexer(labels) >= 0).all())
    )


def _in_order(values: Any, name: str, labels: Any) -> Any:
    if _index(values) is None or values.index.equals(labels):
        return values
    if not _holds(values, labels):
        raise InputError(
            "unmatched_index",
            f"`{name}` is matched by its index, which does not have each row's label once. Give "
            "it the data's index, or pass `.to_numpy()` if it is in the rows' order.",
        )
    return values.iloc[values.index.get_indexer(labels)]
