"""Scores persons against one version of a bank."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.banks.log import Log
from ogive_engine.banks.prediction import predictor_of
from ogive_engine.data.responses import Responses
from ogive_engine.learning.log import attempts_of
from ogive_engine.predict.predictor import Predictor
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.banks import AbilityPrior, BankItem, Parameters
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
        self._predictor: Predictor | None = None

    @classmethod
    def of(cls, version: Parameters) -> "BankScorer":
        """Where ability changes, EAP follows every attempt, and gives the ability at the last."""
        scorer = cls(version.model, version.items, version.prior)
        scorer._predictor = predictor_of(version) if version.learning else None
        return scorer

    def score(self, data: Dataset, scoring: Scoring) -> Scored:
        responses = data.responses()
        ignored = [name for name in responses.item_ids if name not in self._categories]
        persons = self._persons(responses, scoring)
        if self._predictor and scoring == "eap":
            attempts = attempts_of(responses)
            seconds, given = attempts.seconds(), attempts.value >= 0
            time = np.zeros(len(given)) if seconds is None else 1e6 * seconds
            columns = attempts.person, attempts.item, attempts.value, time, np.zeros(len(given))
            log = Log(responses.person_ids, responses.item_ids, *columns)  # type: ignore[arg-type]
            log = log.where(given)
            persons = _followed(self._predictor, self._usable(log), persons)
            return Scored(persons.with_columns(log.raw_scores()), ignored)
        return Scored(persons.with_columns(raw_scores(responses)) if ignored else persons, ignored)

    def score_log(self, log: Log, scoring: Scoring) -> Scored:
        """The log was accepted as it arrived, so it is never refused."""
        every = log.since_edits(self._edited_at)
        first = every.first_attempts()
        usable = self._usable(first)
        n_items = len(log.item_ids)
        lost = np.bincount(first.item, minlength=n_items) > np.bincount(
            usable.item, minlength=n_items
        )
        ignored = [log.item_ids[at] for at in np.flatnonzero(lost)]
        persons = self._persons(usable.responses(), scoring)
        if ignored:
            persons = persons.with_columns(raw_scores(first.responses()))
        if self._predictor and scoring == "eap":
            persons = _followed(self._predictor, self._usable(every), persons)
            persons = persons.with_columns(every.raw_scores())
        return Scored(persons, ignored)

    def _usable(self, log: Log) -> Log:
        return log.with_scores_among(self._categories, ())

    def _persons(self, responses: Responses, scoring: Scoring) -> pl.DataFrame:
        known = [at for at, name in enumerate(responses.item_ids) if name in self._categories]
        if not (known and len(responses.scores)):
            nothing = np.full(responses.n_persons, np.nan)
            silent = replace(responses, person_start=np.zeros_like(responses.person_start))
            return persons_table(silent, silent, nothing, nothing)
        if len(known) < responses.n_items:
            responses = responses.with_scores(responses.scores, np.array(known))
        return self._scorer.score(responses, scoring)


def _followed(predictor: Predictor, log: Log, persons: pl.DataFrame) -> pl.DataFrame:
    """The table of the log's persons, with the abilities at their last answers."""
    if not len(log.item):
        return persons
    found = np.full((len(persons), 2), np.nan)
    states = predictor.states(log.records().with_columns(person=log.person))
    for person, state in states.items():
        found[int(person)] = predictor.ability(state)
    ability, se = (pl.Series(own, nan_to_null=True) for own in found.T)
    return persons.with_columns(
        ability=ability, se=se, n=np.bincount(log.person, minlength=len(persons))
    )
