"""Predicts answers under a version of a bank, and says how well that went."""

from typing import Any

import numpy as np

from ogive_engine.banks.log import Log, is_binary
from ogive_engine.limits import MAX_SCORE
from ogive_engine.predict.predictor import Predictor
from ogive_engine.predict.records import Asked, Task
from ogive_engine.schema.banks import LogLoss, Parameters
from ogive_engine.schema.results import Calibration, Population

_ANSWERS_PER_PART = 1_000_000  # each takes about 200 bytes while its part is worked on


def predictor_of(version: Parameters) -> Predictor:
    """Building one costs the number of items, so keep it."""
    start = version.newcomers or version.prior
    fields: dict[str, Any] = {
        name: getattr(version, name) for name in ("model", "items", "learning")
    }
    fields["populations"] = [Population(group=None, n=1, mean=start.mean, sd=start.sd)]
    return Predictor(Calibration.model_construct(**fields))


def log_loss(version: Parameters, log: Log, after: int) -> LogLoss:
    """On the answers that came after the batch `after`. `log` has those persons' whole histories.

    Left out are answers from before an item's edit, and scores that the item cannot have.
    """
    items = {item.id: item for item in version.items}
    log = log.where(log.of_persons_with(log.batch > after))
    log = log.since_edits({name: item.edited_at for name, item in items.items()})
    if is_binary(version.model):
        log = log.where(log.score <= 1)
    else:
        known = {name: tuple(item.categories) for name, item in items.items() if item.categories}
        log = log.with_scores_among(known, range(MAX_SCORE + 1))
    if not (n := log.n_after(after)):
        return LogLoss(n=0, log_loss=None)
    skills = log.skills or [()] * len(log.item_ids)
    tasks = [Task(name, tuple(sorted(own))) for name, own in zip(log.item_ids, skills, strict=True)]
    predictor, total = predictor_of(version), 0.0
    part = np.bincount(log.person).cumsum()[log.person] // _ANSWERS_PER_PART
    for number in np.flatnonzero(np.bincount(part)).tolist():
        some = log.where(part == number)
        places = np.arange(len(some.item))
        asked = Asked(some.person, [], some.item, tasks, some.score, some.time / 1e6, places)
        total -= np.log(predictor.chances_of(asked)[some.batch > after]).sum()
    return LogLoss(n=n, log_loss=total / n)
