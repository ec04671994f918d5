"""Who chose each answer of a multiple-choice item, and whether another would be a better key."""

import numpy as np
import polars as pl
from scipy.special import ndtr

from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, NotApplicable, Suspicion
from ogive_engine.diagnose.flags import discoveries
from ogive_engine.errors import quoted
from ogive_engine.read.dataset import Dataset
from ogive_engine.solve.clusters import squared_mass

_MOST_CHOICES = 10  # shown for an item, besides its key
# A better key correlates at least this much with the rest score, and this much more than the key.
_LEAST_CORRELATION, _LEAST_GAIN = 0.1, 0.1
_LEAST_CHOOSERS = 5


def distractors(case: Case) -> Finding:
    dataset = case.dataset
    if dataset is None or "choice" not in dataset.cells:
        raise NotApplicable("It needs unscored choices and their `key`.")
    case.require_cheap(len(dataset.cells), 5_000_000)
    choices = _described(_answers(case, dataset), dataset.items["key"])
    rivals = choices.filter(~pl.col("is_key"), pl.col("n") >= _LEAST_CHOOSERS)
    best = (
        rivals.drop_nulls("correlation").sort("correlation", "choice").unique("item", keep="last")
    )
    item, correlation, of_key, z = (
        best[name].to_numpy() for name in ("item", "correlation", "of_key", "z")
    )

    def message(at: int) -> str:
        row = best.row(at, named=True)
        return (
            f"Abler persons choose {quoted(row['choice'])}, not the key {quoted(row['key'])}: "
            f"it correlates {row['correlation']:.2f} with the other items, and the key "
            f"{row['of_key']:.2f}. The key is probably {quoted(row['choice'])}."
        )

    is_material = (correlation >= _LEAST_CORRELATION) & (correlation - of_key >= _LEAST_GAIN)
    suspicion = Suspicion("wrong_key", item, ndtr(-z), is_material, message)
    better = dict(best[discoveries(suspicion)].select("item", "choice").iter_rows())
    shown = (
        choices.sort("item", "n", "choice", descending=[False, True, False])
        .filter((pl.int_range(pl.len()).over("item") < _MOST_CHOICES) | pl.col("is_key"))
        .select("item", "choice", "is_key", "n", "share", "mean_rest", "correlation")
        .rows_by_key("item", named=True)
    )
    return Finding(
        positions=np.array(list(shown), np.int64),
        items={"distractors": list(shown.values()), "better_key": [better.get(at) for at in shown]},
        suspicions=[suspicion],
    )


def _answers(case: Case, dataset: Dataset) -> pl.DataFrame:
    """Each choice made, with its person's weights and standing on the other items."""
    cells = dataset.counted("person", "item", "value", "choice").drop_nulls("choice")
    person, item, value = (cells[name].to_numpy() for name in ("person", "item", "value"))
    responses, answered = case.responses, case.fitted.submitted.answered
    if case.fitted.model.design == "fixed":
        rest, (mean, sign) = case.directed_rest_scores, np.zeros((2, len(answered)))
        mean[case.positions], sign[case.positions] = rest.item_mean, rest.sign
        scale = np.zeros(len(answered), np.int64)
        scale[case.positions] = case.item_scale
        row = person * (scale.max() + 1) + scale[item]
        standing = rest.level[row] - rest.share[row] * sign[item] * (value - mean[item])
    else:  # everybody gets about half right, so only the model can tell who is abler
        standing = case.ability[person]
    mass = responses.mass[person]
    return cells.select(
        "item",
        "choice",
        heads=responses.heads[person],
        mass=mass,
        squares=squared_mass(responses)[person],
        known=np.where(np.isfinite(standing), mass, 0.0),
        standing=np.where(np.isfinite(standing), standing, 0.0),
    ).filter((mass > 0) & (answered[item] > 0))


def _described(answers: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    """A row for each item and choice."""
    known, standing, is_key = pl.col("known"), pl.col("standing"), pl.col("is_key")
    sums = answers.group_by("item", "choice").agg(
        pl.col("heads", "mass", "squares", "known").sum(),
        first=(known * standing).sum(),
        second=(known * standing**2).sum(),
    )

    def whole(name: str) -> pl.Expr:
        return pl.col(name).sum().over("item")

    mean, share = whole("first") / whole("known"), known / whole("known")
    variance = whole("second") / whole("known") - mean**2
    mean_rest = pl.when(variance > 1e-12).then((pl.col("first") / known - mean) / variance.sqrt())
    correlation = pl.when(share < 1).then(mean_rest * (share / (1 - share)).sqrt())
    return (
        sums.with_columns(key=keys.gather(sums["item"]))
        .with_columns(
            is_key=pl.col("choice") == pl.col("key"),
            n=pl.col("heads").round().cast(pl.Int64),
            share=pl.col("mass") / whole("mass"),
            mean_rest=mean_rest.fill_nan(None),
            correlation=correlation.fill_nan(None),
        )
        .with_columns(
            of_key=(pl.col("correlation") * is_key).sum().over("item"),
            z=pl.col("correlation") * whole("mass") / whole("squares").sqrt(),
        )
    )
