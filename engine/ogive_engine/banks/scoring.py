"""Scores persons against one version of a bank."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.banks.log import Log
from ogive_engine.banks.window import responses_of
from ogive_engine.data.responses import Responses
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.banks import AbilityPrior, BankItem
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import Scoring
from ogive_engine.score.persons import persons_table, raw_scores
from ogive_engine.score.scorer import Scorer


class Scored(NamedTuple):
    persons: pl.DataFrame
    ignored_items: list[str]


class BankScorer:
    """A live bank always has items that await their first version, so those are passed over."""

    def __init__(self, model: ItemModel, items: Sequence[BankItem], prior: AbilityPrior) -> None:
        usable = [item for item in items if item.discrimination is not None]
        self._scorer = Scorer.of_items(model, usable, (prior.mean, prior.sd))
        self._categories = {item.id: tuple(item.categories or (0, 1)) for item in usable}
        self._edited_at = {item.id: item.edited_at for item in usable if item.edited_at}

    def score(self, data: Dataset, scoring: Scoring) -> Scored:
        responses = data.responses()
        ignored = [name for name in responses.item_ids if name not in self._categories]
        persons = self._persons(responses, scoring)
        return Scored(persons.with_columns(raw_scores(responses)), ignored)

    def score_log(self, log: Log, scoring: Scoring) -> Scored:
        """From first attempts. The log cannot be corrected, so it is never refused."""
        log = log.first_attempts(self._edited_at)
        allowed = np.zeros((len(log.item_ids), MAX_SCORE + 1), np.bool_)
        for row, name in zip(allowed, log.item_ids, strict=True):
            row[list(self._categories.get(name, ()))] = True
        usable = allowed[log.item, log.score]
        ignored = [log.item_ids[at] for at in np.flatnonzero(log.per_item(~usable))]
        persons = self._persons(responses_of(log.where(usable)), scoring)
        if ignored:
            persons = persons.with_columns(raw_scores(responses_of(log)))
        return Scored(persons, ignored)

    def _persons(self, responses: Responses, scoring: Scoring) -> pl.DataFrame:
        known = [at for at, name in enumerate(responses.item_ids) if name in self._categories]
        if not (known and len(responses.scores)):
            nothing = np.full(responses.n_persons, np.nan)
            silent = replace(responses, person_start=np.zeros_like(responses.person_start))
            return persons_table(silent, silent, nothing, nothing)
        if len(known) < responses.n_items:
            responses = responses.with_scores(responses.scores, np.array(known))
        return self._scorer.score(responses, scoring)
