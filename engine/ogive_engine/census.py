"""What any result says of its data, whatever the model: who was counted, and what was not."""

import numpy as np
import polars as pl

from ogive_engine.data.responses import Responses
from ogive_engine.mixtures.logistic.measurements import Measurements
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration


def passed_over(data: Responses | Measurements, dataset: Dataset | None) -> dict[str, int]:
    """The cells that do not count, by kind. `dataset` is what the data were taken from, if any."""
    if dataset is not None:
        kinds = dataset.summary.passed_over | {"repeat": dataset.summary.n_repeats}
    elif isinstance(data, Responses):
        kinds = dict(data.passed_over)
    else:
        kinds = {"blank": int(np.isnan(data.values[~data.excluded]).sum())}
    return {kind: n for kind, n in kinds.items() if n}


def with_census(result: Result, data: Responses | Measurements, dataset: Dataset | None) -> Result:
    kinds = passed_over(data, dataset)
    if getattr(result, "learning", None):  # which counts every attempt
        kinds.pop("repeat", None)
    fields: dict[str, object] = {"passed_over": kinds}
    if data.count is not None:
        ratings = data.ratings if isinstance(data, Responses) else None
        rows = ratings.first_sheet if ratings else slice(None)
        count = pl.Series("count", data.count[rows].round().astype(np.int64))
        fields["n_counted"] = count.sum()
        if result.persons is not None:
            fields["persons"] = result.persons.with_columns(count)
    if isinstance(result, Calibration) and dataset and "omitted" in dataset.items:
        rates = dataset.items["id", "omitted", "not_reached"].rows_by_key(
            "id", named=True, unique=True
        )
        fields["items"] = [item.model_copy(update=rates[item.id]) for item in result.items]
    fields["n_excluded"] = _n_excluded(data)
    return result.model_copy(update=fields)


def _n_excluded(data: Responses | Measurements) -> int:
    excluded = data.excluded_persons if isinstance(data, Responses) else data.excluded
    if excluded is None:
        return 0
    heads = excluded * (1 if data.count is None else data.count)
    ratings = data.ratings if isinstance(data, Responses) else None
    return round(float(heads[ratings.first_sheet if ratings else slice(None)].sum()))
