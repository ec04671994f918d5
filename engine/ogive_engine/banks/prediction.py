"""Predicts answers under a version of a bank, and says how well that went."""

import numpy as np
import polars as pl

from ogive_engine.banks.log import Log, is_binary
from ogive_engine.limits import MAX_SCORE
from ogive_engine.predict.predictor import Predictor
from ogive_engine.schema.banks import LogLoss, Parameters
from ogive_engine.schema.results import Calibration, Population


def predictor_of(version: Parameters) -> Predictor:
    """Building one costs the number of items, so keep it."""
    start = version.newcomers or version.prior
    return Predictor(
        Calibration.model_construct(
            model=version.model,
            items=version.items,
            learning=version.learning,
            populations=[Population(group=None, n=1, mean=start.mean, sd=start.sd)],
        )
    )


def log_loss(version: Parameters, log: Log, after: int) -> LogLoss:
    """On the answers that came after the batch `after`. `log` has those persons' whole histories.

    Left out are answers from before an item's edit, and scores that the item cannot have.
    """
    items = {item.id: item for item in version.items}
    log = log.where(log.of_persons_with(log.batch > after))
    log = log.since_edits({name: item.edited_at for name, item in items.items()})
    category = np.tile(np.arange(MAX_SCORE + 1, dtype=np.int8), (len(log.item_ids), 1))
    for row, name in zip(category, log.item_ids, strict=True):
        scores = [0, 1] if is_binary(version.model) else name in items and items[name].categories
        if scores:
            row[:], row[scores] = -1, range(len(scores))
    log = log.where(category[log.item, log.score] >= 0)
    is_later = log.batch > after
    if not is_later.any():
        return LogLoss(n=0, log_loss=None)
    chances = predictor_of(version).predict(log.records())["chances"].filter(is_later)
    given = pl.Series(category[log.item, log.score][is_later]).cast(pl.UInt32)
    chance = chances.list.get(given.clip(upper_bound=chances.list.len() - 1)).to_numpy()
    return LogLoss(n=len(chance), log_loss=-np.log(np.maximum(chance, 1e-12)).mean())
