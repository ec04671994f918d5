"""Scores new responses against a finished calibration."""

from bisect import bisect
from collections.abc import Sequence
from typing import get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ogive_engine.ability.base import Populations
from ogive_engine.data.coding import refuse_score
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some
from ogive_engine.items.reporting import items_from_estimates
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import Calibration, ItemEstimate, Scoring
from ogive_engine.score.persons import abilities, persons_table, whole_population

_NO_CATEGORY, _IGNORED = -2, -1


class Scorer:
    """Built once per set of items. Each call then costs its own responses, not the whole set."""

    def __init__(self, calibration: Calibration) -> None:
        prior = whole_population(calibration.populations)
        self._prepare(calibration.model, calibration.items, prior)
        self._scoring, self._has_prior = calibration.scoring, bool(calibration.populations)

    @classmethod
    def of_items(
        cls,
        model: ItemModel,
        items: Sequence[ItemEstimate],
        prior: tuple[float, float] = (0.0, 1.0),
        scoring: Scoring = "eap",
    ) -> "Scorer":
        """From parameters alone. `prior` is the mean and SD of ability."""
        scorer = cls.__new__(cls)
        scorer._prepare(model, items, prior)
        scorer._scoring, scorer._has_prior = scoring, True
        return scorer

    def _prepare(
        self, model: ItemModel, items: Sequence[ItemEstimate], prior: tuple[float, float]
    ) -> None:
        known = [item for item in items if item.discrimination is not None]
        # Items without an estimate share one last row, on which every score is ignored.
        self._row = dict.fromkeys((item.id for item in items), len(known))
        self._row |= {item.id: row for row, item in enumerate(known)}
        self._items, self._prior = items_from_estimates(model, known), Populations.normal(*prior)
        self._category = np.full((len(known) + 1, MAX_SCORE + 1), _NO_CATEGORY, np.int8)
        self._category[-1] = _IGNORED
        for row, (item, size) in enumerate(zip(known, self._items.n_categories, strict=True)):
            self._category[row, item.categories or slice(size)] = range(size)
            for score in item.merged_scores or ():
                self._category[row, score] = max(bisect(item.categories or (), score) - 1, 0)

    def score(
        self, data: Responses | Dataset | ArrayLike, scoring: Scoring | None = None
    ) -> pl.DataFrame:
        """A row per person. EAP and MAP use the calibration's whole population as the prior."""
        data = data.responses() if isinstance(data, Dataset) else data
        responses = data if isinstance(data, Responses) else Responses.from_matrix(data)
        scoring = scoring or self._scoring
        if scoring not in get_args(Scoring):
            raise InputError(
                "invalid_option", f"`scoring` is one of {name_some(get_args(Scoring))}."
            )
        if scoring in ("eap", "map") and not self._has_prior:
            raise InputError(
                "no_population",
                f"{scoring!r} scores need a population, which CML and JML do not describe under "
                '`"diagnostics": "none"`. Use `wle`, or calibrate again with diagnostics.',
            )
        unknown = [name for name in responses.item_ids if name not in self._row]
        if unknown:
            raise InputError(
                "unknown_item", f"These items were not calibrated: {name_some(unknown)}."
            )
        rows = np.array([self._row[name] for name in responses.item_ids])
        scores = self._category[rows[responses.cells()[1]], responses.scores]
        if scores.min(initial=0) == _NO_CATEGORY:
            fault = "is not among the scores with which that item was calibrated."
            raise refuse_score(responses, scores == _NO_CATEGORY, fault)
        submitted, usable = responses, np.flatnonzero(rows < len(self._items))
        if len(usable) < len(rows) or (scores != responses.scores).any():
            responses = responses.with_scores(scores, usable)
        ability = se = np.full(responses.n_persons, np.nan)
        if len(usable):
            items = self._items.take(rows[usable]).trimmed()
            ability, se = abilities(responses, items, self._prior, scoring)
        return persons_table(submitted, responses, ability, se)
