"""Learners' mastery by skill, whether or not the calibration has modelled skills."""

import polars as pl

from ogive_engine.data.skills import SEPARATOR
from ogive_engine.predict.predictor import Predictor
from ogive_engine.predict.state import LearnerState

_COLUMNS = pl.Schema(
    {"person": pl.String, "skill": pl.String, "n": pl.Int64}
    | dict.fromkeys(["ability", "se", "expected"], pl.Float64)
)


def masteries(
    predictor: Predictor, records: pl.DataFrame, states: dict[str, LearnerState] | None = None
) -> pl.DataFrame:
    """A row per person and skill, as `Predictor.mastery` has it. `states` spares following them.

    Under a calibration without skills, each skill that a person has met stands on their answers in
    it alone, and has no `expected` score.
    """
    if predictor.mastery(predictor.start()).is_empty():
        return _skill_by_skill(predictor, records)
    parts = [
        predictor.mastery(state).with_columns(person=pl.lit(person)).select(_COLUMNS.names())
        for person, state in (states or predictor.states(records)).items()
    ]
    return pl.concat(parts)


def _skill_by_skill(predictor: Predictor, records: pl.DataFrame) -> pl.DataFrame:
    if "skill" in records:
        apart = records.with_columns(pl.col("skill").str.split(SEPARATOR)).explode("skill")
        records = apart.filter(pl.col("skill") != "")
    if "skill" not in records or records.is_empty():
        return _COLUMNS.to_frame()
    pairs = records.select("person", "skill").unique(maintain_order=True).with_row_index("pair")
    each = records.join(pairs, ["person", "skill"], maintain_order="left").drop("skill")
    last = predictor.paths(each.with_columns(person="pair")).unique("person", keep="last")
    found = last.select("n", "ability", "se", pair=pl.col("person").cast(pl.UInt32))
    rows = pairs.join(found, "pair", maintain_order="left").with_columns(expected=None)
    return rows.select(_COLUMNS.names()).cast(_COLUMNS)
