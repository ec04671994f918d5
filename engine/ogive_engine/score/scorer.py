"""Scores new responses against a finished calibration."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ogive_engine.ability.base import Populations
from ogive_engine.data.coding import refuse_score
from ogive_engine.data.pairs import by_person
from ogive_engine.data.responses import Responses
from ogive_engine.data.reversal import reversed_scores
from ogive_engine.errors import InputError, name_some
from ogive_engine.items.categories import NO_CATEGORY, category_table
from ogive_engine.items.reporting import items_from_estimates
from ogive_engine.learning.log import attempts_of
from ogive_engine.predict.predictor import Predictor
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import Calibration, ItemEstimate, JobScoring
from ogive_engine.score.grades import Grader
from ogive_engine.score.persons import (
    persons_table,
    raw_scores_of_attempts,
    require_scoring,
    scored_persons,
)
from ogive_engine.score.prior import ScoringPrior
from ogive_engine.score.summed import Paper, marks_of

_IGNORED = -1


class Scorer:
    """Built once per set of items. Each call then costs its own responses, not the whole set."""

    def __init__(self, calibration: Calibration) -> None:
        self._prepare(calibration.model, calibration.items, ScoringPrior.of(calibration))
        raters = calibration.raters or ()
        self._severity = {rater.id: rater.severity or 0.0 for rater in raters}
        self._scoring, self._has_prior = calibration.scoring, bool(calibration.populations)
        self._predictor = Predictor(calibration) if calibration.learning else None
        self._grader = Grader(calibration.scale, calibration.cuts)

    @classmethod
    def of_items(
        cls,
        model: ItemModel,
        items: Sequence[ItemEstimate],
        prior: tuple[float, float] = (0.0, 1.0),
        scoring: JobScoring = "eap",
    ) -> "Scorer":
        """From parameters alone. `prior` is the mean and SD of ability."""
        scorer = cls.__new__(cls)
        scorer._prepare(model, items, ScoringPrior(Populations.normal(*prior)))
        scorer._severity, scorer._predictor = {}, None
        scorer._scoring, scorer._has_prior = scoring, True
        scorer._grader = Grader()
        return scorer

    def _prepare(
        self, model: ItemModel, items: Sequence[ItemEstimate], prior: ScoringPrior
    ) -> None:
        known = [item for item in items if item.discrimination is not None]
        # Items without an estimate share one last row, on which every score is ignored.
        self._row = dict.fromkeys((item.id for item in items), len(known))
        self._row |= {item.id: row for row, item in enumerate(known)}
        self._items, self._prior = items_from_estimates(model, known), prior
        self._marks = marks_of(known)
        self._mirror = {item.id: item.reversed_from for item in items if item.reversed_from}
        table = category_table(known, self._items.n_categories)
        self._category = np.pad(table, ((0, 1), (0, 0)), constant_values=_IGNORED)

    def score(
        self, data: Responses | Dataset | ArrayLike, scoring: JobScoring | None = None
    ) -> pl.DataFrame:
        """A row per person. EAP and MAP use the calibration's whole population as the prior.

        Where ability changes, EAP follows every attempt, and gives the ability at the last.
        The calibration's `scale` and `cuts` add the scale score and the level.
        """
        data = data.responses() if isinstance(data, Dataset) else data
        responses = data if isinstance(data, Responses) else Responses.from_matrix(data)
        return self._grader.graded(self._abilities(responses, scoring or self._scoring))

    def _abilities(self, responses: Responses, scoring: JobScoring) -> pl.DataFrame:
        if scoring not in get_args(JobScoring):
            raise InputError(
                "invalid_option", f"`scoring` is one of {name_some(get_args(JobScoring))}."
            )
        if scoring in ("eap", "map", "sum") and not self._has_prior:
            raise InputError(
                "no_population",
                f"{scoring!r} scores need a population, which CML and JML do not describe under "
                '`"diagnostics": "none"`. Use `wle`, or calibrate again with diagnostics.',
            )
        require_scoring(self._prior.structure, scoring, responses)
        given, responses = responses, reversed_scores(responses, self._mirror)
        unknown = [name for name in responses.item_ids if name not in self._row]
        if unknown:
            raise InputError(
                "unknown_item", f"These items were not calibrated: {name_some(unknown)}."
            )
        rows = np.array([self._row[name] for name in responses.item_ids])
        scores = self._category[rows[responses.cells()[1]], responses.scores]
        if scores.min(initial=0) == NO_CATEGORY:
            fault = "is not among the scores with which that item was calibrated."
            raise refuse_score(responses, scores == NO_CATEGORY, fault)
        if self._predictor and scoring == "eap" and len(responses.scores):
            return _followed(self._predictor, given, responses)
        submitted, usable = responses, np.flatnonzero(rows < len(self._items))
        if len(usable) < len(rows) or (scores != responses.scores).any():
            responses = responses.with_scores(scores, usable)
        pairs = by_person(responses)
        if not len(responses.scores):
            nothing = np.full(pairs.responses.n_persons, np.nan)
            return persons_table(submitted, pairs.responses, nothing, nothing)
        answered = self._items.take(rows[usable][pairs.item]).trimmed()
        if scoring == "sum":
            paper = Paper(answered, self._marks[rows[usable]])
            return persons_table(
                submitted, responses, *paper.summed_abilities(responses, self._prior)
            )
        if self._severity and responses.ratings:
            names = [responses.ratings.rater_ids[at] for at in pairs.fitted_raters]
            if unknown := [name for name in names if name not in self._severity]:
                raise InputError(
                    "unknown_rater",
                    f"These raters were not calibrated: {name_some(unknown)}. Calibrate again with "
                    "their scores, or leave the rater out to score as by an average one.",
                )
            severity = np.array([self._severity[name] for name in names])
            answered = answered.rescaled(-severity[pairs.rater], 1.0)
        return scored_persons(submitted, pairs, answered, self._prior, scoring)


def _followed(predictor: Predictor, given: Responses, turned: Responses) -> pl.DataFrame:
    attempts = attempts_of(given)
    records = {
        "person": attempts.person,
        "item": pl.Series(given.item_ids).gather(attempts.item),
        "score": attempts.value,
    }
    states = predictor.states(records | ({} if attempts.time is None else {"time": attempts.time}))
    found, n = np.full((given.n_persons, 2), np.nan), np.zeros(given.n_persons, np.int64)
    for person, state in states.items():
        if state.n_answers:
            found[int(person)], n[int(person)] = predictor.ability(state), state.n_answers
    return persons_table(turned, turned, *found.T).with_columns(raw_scores_of_attempts(turned), n=n)
