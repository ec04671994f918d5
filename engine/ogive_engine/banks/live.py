"""A version of a bank as a platform uses it: to follow learners from one answer to the next."""

from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.banks.log import Log
from ogive_engine.banks.prediction import predictor_of
from ogive_engine.data.skills import SEPARATOR
from ogive_engine.limits import MAX_SCORE
from ogive_engine.predict.catalog import usual_logit_variance
from ogive_engine.predict.state import LearnerState
from ogive_engine.schema.banks import BankItem, Parameters


class Estimate(NamedTuple):
    """The little of an item that is kept. A whole `BankItem` takes ten times the memory."""

    n: int
    discrimination: float
    difficulty: float
    guessing: float
    logit_variance: float
    categories: list[int] | None

    @classmethod
    def of(cls, item: BankItem) -> "Estimate":
        logit_variance = (
            item.logit_error.sd**2 if item.logit_error else usual_logit_variance(item.n)
        )
        values = item.discrimination or 0.0, item.difficulty or 0.0, item.guessing or 0.0
        return cls(item.n, *values, logit_variance, item.categories)


class LiveVersion:
    def __init__(self, version: Parameters, provisional: Mapping[str, float]) -> None:
        """`provisional` difficulties stand in for the items that have no estimate."""
        self.retired = {item.id for item in version.items if item.change == "retired"}
        items = [item for item in version.items if item.discrimination is not None]
        if lacking := sorted(provisional.keys() - {item.id for item in items} - self.retired):
            typical = _typical(items)
            items += [_moved(typical, name, provisional[name]) for name in lacking]
        self.estimates = {item.id: Estimate.of(item) for item in items}
        self.predictor = predictor_of(version.model_copy(update={"items": items}))
        self._edited_at = {item.id: item.edited_at for item in version.items if item.edited_at}

    def records(self, log: Log) -> pl.DataFrame:
        return self._counted(log).records()

    def advance(self, state: LearnerState, log: Log) -> LearnerState:
        """By a few answers of one learner. A frame of them would cost more than all the rest."""
        log = self._counted(log)
        skills = log.skills or [()] * len(log.item_ids)
        answers = zip(log.item.tolist(), log.score.tolist(), log.time.tolist(), strict=True)
        records = [
            {"item": log.item_ids[at], "score": score, "time": time / 1e6}
            | {"skill": SEPARATOR.join(skills[at])}
            for at, score, time in answers
        ]
        return self.predictor.advance(state, records) if records else state

    def _counted(self, log: Log) -> Log:
        """Not at a retired item, before an edit, or with a score that the item cannot have."""
        log = log.since_edits(self._edited_at)
        counts = np.ones((len(log.item_ids), MAX_SCORE + 1), np.bool_)
        for row, name in zip(counts, log.item_ids, strict=True):
            if name in self.retired:
                row[:] = False
            elif (item := self.estimates.get(name)) and item.categories:
                row[:], row[item.categories] = False, True
        return log.where(counts[log.item, log.score])


def _typical(items: list[BankItem]) -> BankItem:
    slope = median(item.discrimination or 0.0 for item in items)
    return min(items, key=lambda item: abs((item.discrimination or 0.0) - slope))


def _moved(like: BankItem, name: str, difficulty: float) -> BankItem:
    shift = difficulty - (like.difficulty or 0.0)
    return BankItem(
        **like.model_dump(include={"discrimination", "categories", "guessing", "upper"}),
        id=name,
        status="shrunk",
        change="provisional",
        n=0,
        difficulty=difficulty,
        intercept=-(like.discrimination or 0.0) * difficulty,
        thresholds=like.thresholds and [threshold + shift for threshold in like.thresholds],
    )
