"""Turns callers' arrays into scores, codes and weights, or says what is wrong with them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import in_parallel
from ogive_engine.data.covariates import in_one_spelling
from ogive_engine.data.forms import INVALID, NOT_OBSERVED, number_by_appearance, to_scores
from ogive_engine.errors import InputError, name_some, quoted
from ogive_engine.limits import MAX_GROUPS, MAX_SCORE

_CELLS_PER_CHUNK = 2_000_000


def as_numbers(values: Any, what: str) -> NDArray[Any]:
    """A C-ordered array in a type that the kernels are compiled for; None becomes NaN."""
    try:
        if hasattr(values, "isna"):  # pandas, whose NA is no float
            has_objects = object in np.atleast_1d(getattr(values, "dtypes", [])).tolist()
            values = values.mask(values.isna(), np.nan) if has_objects else values
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        array = np.asarray(values)
        kept = np.int8 if array.dtype in (np.int8, np.bool_) else np.float64
        return np.ascontiguousarray(array, np.int64 if array.dtype == np.int64 else kept)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            "not_numeric", f"The {what} must be numbers, in rows of equal length: {error}."
        ) from error


def _plain_label(entry: Any) -> Any:
    """None for each of pandas' gaps, and text for a UUID or anything else that polars lacks."""
    if entry is None or type(entry).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(entry, np.datetime64):
        return entry.astype("datetime64[us]").item()
    if isinstance(entry, np.number | np.bool_):
        entry = entry.item()
    if isinstance(entry, float):
        return None if np.isnan(entry) else entry
    return entry if isinstance(entry, int | date) else str(entry)


def checked_scores(
    values: NDArray[Any], place: Callable[[int], str], minus_one_is_gap: bool = True
) -> tuple[Ints, bool]:
    """One byte per value, and whether all were observed. `place` words a flat position."""
    values = values.ravel()
    scores = np.empty(len(values), np.int8)
    chunks = [slice(at, at + _CELLS_PER_CHUNK) for at in range(0, len(values), _CELLS_PER_CHUNK)]
    least = min(in_parallel(lambda part: to_scores(values[part], scores[part]), chunks), default=0)
    if least == INVALID or (least == NOT_OBSERVED and not minus_one_is_gap):
        invalid = (scores == INVALID) | ((values == NOT_OBSERVED) & (not minus_one_is_gap))
        if invalid.any():
            at = int(invalid.argmax())
            raise InputError(
                "invalid_score",
                f"The value {values[at]:g} at {place(at)} is not a whole score from 0 to "
                f"{MAX_SCORE}. If it means 'not observed', list it under `missing`. Give partial "
                "credit as whole numbers, so double all marks if there are halves, and use an "
                "ordered model such as `gpcm`.",
            )
    return scores, least == 0


def gaps_by_kind(values: NDArray[Any]) -> dict[str, int]:
    """How many of these scores are not observed. −1 is apart, since some mean it as a score."""
    kinds = {"blank": values != values, "missing_code": values == NOT_OBSERVED}
    return {kind: n for kind, found in kinds.items() if (n := int(np.count_nonzero(found)))}


def numbered(ids: ArrayLike | pl.Series, what: str) -> tuple[Ints, pl.Series]:
    """Each id's code, and the distinct ids in order of first appearance."""
    if isinstance(ids, np.ndarray) and ids.dtype in (np.int32, np.int64) and ids.size:
        lowest = int(ids.min())
        span = int(ids.max()) - lowest + 1
        if span <= 4 * ids.size:
            codes, distinct = number_by_appearance(np.ascontiguousarray(ids), lowest, span)
            return codes, pl.Series(distinct)
    series = as_series(ids)
    if series.has_nulls():
        raise InputError(
            "missing_id", f"Record {int(series.is_null().arg_max() or 0) + 1} has no {what}."
        )
    labels = series.unique(maintain_order=True)
    coded = series.cast(pl.String).cast(pl.Enum(labels.cast(pl.String))).to_physical()
    return coded.to_numpy().astype(np.int32), labels


def as_series(values: Any) -> pl.Series:
    if not isinstance(values, pl.Series):
        array = values if isinstance(values, list | tuple) else np.asarray(values)
        if isinstance(array, np.ndarray) and array.ndim != 1:
            raise InputError("invalid_ids", "Give ids and labels as a list, with an entry each.")
        if not isinstance(array, np.ndarray) or array.dtype == object:
            array = list(array)
            if not set(map(type, array)) <= {str, int}:
                array = list(map(_plain_label, array))
        values = pl.Series(array, strict=False)
    return values.fill_nan(None) if values.dtype.is_float() else values  # type: ignore[no-any-return]


def distinct_ids(ids: Sequence[object] | pl.Series, expected: int, what: str) -> pl.Series:
    series = as_series(ids).cast(pl.String)
    if len(series) != expected or series.has_nulls():
        raise InputError("invalid_ids", f"Give one id for each of the {expected:,} {what}.")
    repeated = series.filter(series.is_duplicated()).unique(maintain_order=True).to_list()
    if repeated:
        raise InputError("invalid_ids", f"These {what} appear twice: {name_some(repeated)}.")
    return series


def listed(ids: Sequence[str] | pl.Series, chosen: Collection[str], what: str) -> Mask:
    """Which of the ids are among those chosen, all of which must exist."""
    chosen = [chosen] if isinstance(chosen, str) else [str(name) for name in chosen]
    if not chosen:
        return np.zeros(len(ids), np.bool_)
    series = pl.Series(ids).cast(pl.String)
    found = series.is_in(list(chosen))
    unknown = sorted(set(chosen) - set(series.filter(found)))
    if unknown:
        raise InputError("unknown_id", f"`{what}` names ids not in the data: {name_some(unknown)}.")
    return found.to_numpy()


def person_numbers(values: Any, what: str, person_ids: pl.Series) -> Floats:
    """A weight or a count for each person."""
    numbers = as_numbers(values, f"{what}s").astype(np.float64)
    if numbers.shape != (len(person_ids),):
        raise InputError(f"invalid_{what}", f"Give one {what} for each person.")
    valid = (numbers >= 0) & (numbers <= 1e12)
    if what == "count":
        valid &= numbers == np.round(numbers)
    if not valid.all():
        at = int(valid.argmin())
        kind = "a whole number" if what == "count" else "a number"
        raise InputError(
            f"invalid_{what}",
            f"Person {quoted(str(person_ids[at]))} has the {what} {numbers[at]:g}; "
            f"it must be {kind} from 0 to 1e12.",
        )
    if not numbers.any():
        raise InputError(f"invalid_{what}", f"Every {what} is 0, so nobody is left to fit.")
    return numbers


def person_groups(values: Any, person_ids: pl.Series) -> tuple[Ints, list[str]]:
    """Each person's code, and the labels in sorted order."""
    series = as_series(values).cast(pl.String)
    if len(series) != len(person_ids):
        raise InputError("invalid_group", "Give one group for each person.")
    if series.has_nulls():
        person = person_ids[int(series.is_null().arg_max() or 0)]
        raise InputError(
            "invalid_group", f"Person {quoted(str(person))} has no group; give them one."
        )
    labels = series.unique().sort()
    if len(labels) > MAX_GROUPS:
        raise InputError(
            "too_many_groups", f"There are {len(labels):,} groups; the limit is {MAX_GROUPS}."
        )
    return series.cast(pl.Enum(labels)).to_physical().to_numpy().astype(np.int32), labels.to_list()


def person_clusters(values: Any, person_ids: pl.Series) -> Ints:
    series = as_series(values)
    if len(series) != len(person_ids):
        raise InputError("invalid_cluster", "Give one cluster for each person.")
    if series.has_nulls():
        person = str(person_ids[int(series.is_null().arg_max() or 0)])
        raise InputError(
            "invalid_cluster", f"Person {quoted(person)} has no cluster; give them one."
        )
    return numbered(series, "cluster")[0]


def covariate_columns(covariates: Any) -> dict[str, Any]:
    """From a data frame, or a dict of columns."""
    if covariates is None:
        return {}
    if not isinstance(covariates, Mapping) and not hasattr(covariates, "columns"):
        raise InputError(
            "invalid_covariates", "Give `covariates` as a data frame, or as a dict of columns."
        )
    return {str(name): covariates[name] for name in getattr(covariates, "columns", covariates)}


def person_covariates(columns: Mapping[str, Any], person_ids: pl.Series) -> pl.DataFrame:
    """Each as numbers or as text."""
    typed = []
    for name, values in columns.items():
        series = as_series(values)
        if len(series) != len(person_ids):
            raise InputError(
                "invalid_covariates", f"Give one value of {quoted(name)} for each person."
            )
        is_number = series.dtype.is_numeric() or series.dtype == pl.Boolean
        own = series.cast(pl.Float64) if is_number else in_one_spelling(series.cast(pl.String))
        typed.append(own.alias(name))
        if is_number and typed[-1].is_infinite().any():
            raise InputError(
                "invalid_covariates", f"The covariate {quoted(name)} has an infinite value."
            )
    return pl.DataFrame(typed)


def per_person(values: Any, person: Ints, person_ids: pl.Series, what: str) -> pl.Series | None:
    """From an entry for each record."""
    if values is None:
        return None
    series = as_series(values)
    if len(series) != len(person):
        raise InputError(f"invalid_{what}", f"Give one {what} for each record.")
    record = np.empty(len(person_ids), np.int64)
    record[person] = np.arange(len(person))
    chosen = series.gather(record)
    if (differs := chosen.gather(person).ne_missing(series)).any():
        name = str(person_ids[int(person[differs.arg_max() or 0])])
        raise InputError(f"invalid_{what}", f"Person {quoted(name)} has more than one {what}.")
    return chosen
