"""Predicts a learner's answers, and follows their ability, under a finished calibration."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.attempts import FIRST_CLOCK_TIME
from ogive_engine.errors import InputError, quoted
from ogive_engine.learning import filter as rows
from ogive_engine.learning.filter import FORM, HEAD_SIZE, MEMORY, SKILL, TRACE_SIZE, Bank, Run
from ogive_engine.learning.log import Wiring
from ogive_engine.learning.standing import standing
from ogive_engine.predict import runs
from ogive_engine.predict.catalog import Catalog
from ogive_engine.predict.records import Asked, Records, Task, Time, seconds_of
from ogive_engine.predict.setting import Setting
from ogive_engine.predict.state import LearnerState, key_of
from ogive_engine.schema.results import Calibration


class Selection(NamedTuple):
    """Items made ready for the filter, by `Predictor.select`. It serves any number of learners."""

    item_ids: list[str]
    row: Ints  # of each in the catalog
    bank: Bank
    keys: Ints  # of the traces, slot by slot


class Forecast(NamedTuple):
    """For each item of a selection."""

    item_ids: list[str]
    expected: Floats  # the score, as it would be submitted
    information: Floats  # about ability, allowing for what is not known of person and item
    chances: Floats  # (items, categories)


class Ability(NamedTuple):
    ability: float
    se: float


class Predictor:
    """For any result with one set of item parameters, fresh or read back from its JSON.

    Building one costs the number of items; keep it. It is immutable, so threads may share it.

        predictor = Predictor(result)
        predictor.predict(records)["expected"]        # each from that person's earlier records

        state = predictor.start()                     # a new learner
        state = predictor.advance(state, [{"item": "q1", "score": 1}])
        predictor.forecast(state).expected            # of every item, as the next one
        predictor.ability(state), predictor.mastery(state)
        LearnerState.from_bytes(state.to_bytes())

    Records are a list of dicts, a dict of columns or a data frame, with `item` and optionally
    `person`, `score`, `time`, `skill` and `rater`. A person's records count by `time`, then
    in the order given; one without a time comes last. One without a score is predicted and leaves
    no mark. An unknown person, item, skill or rater gets the prior of its kind.
    """

    def __init__(self, result: Calibration) -> None:
        if not isinstance(result, Calibration):
            raise InputError(
                "not_supported",
                "Predictions need one set of item parameters, which a mixture lacks.",
            )
        self.allows_change = result.learning is not None
        self._setting = setting = Setting.of(result)
        known = [item for item in result.items if item.discrimination is not None]
        self._unit = float(setting.tables.unit[0])
        catalog = Catalog.of(result.model, known, setting.skills, setting.mean, self._unit)
        self._catalog = catalog.on_scales(setting.scales)
        self._severity = {rater.id: rater.severity or 0.0 for rater in result.raters or ()}
        self._owner = {name: SKILL + at for at, name in enumerate(setting.skill_names)}
        self._has_form, self._has_memory = (setting.tables.owners[[FORM, MEMORY], 0] > 0).tolist()
        self._skill_keys = np.array([0, *(key_of("skill", name) for name in setting.skill_names)])

    def predict(
        self, records: Records, states: Mapping[str, LearnerState] | None = None
    ) -> pl.DataFrame:
        """A row per record, in the order given: `person`, `item`, the `expected` score, the
        `chances` of the item's categories, and the `ability` that meets this item, with its `se`.

        A person in `states` goes on from there.
        """
        asked = Asked.of(records)
        selection, run, order, start = self._arranged(asked)
        steps = np.empty(len(order), rows.STEP)
        fresh = np.ones(len(asked.person_ids), np.bool_)
        for person, name in enumerate(asked.person_ids if states else ()):
            if states and name in states:
                span, fresh[person] = (int(start[person]), int(start[person + 1])), False
                steps[slice(*span)] = self._followed(states[name], selection, run, span)[2]
        runs.follow_all(self._setting.tables, selection.bank, run, start, fresh, steps)
        steps = steps[np.argsort(order)[asked.original]]
        expected, _, chances = self._foreseen(selection, asked.task, steps)
        lists, sizes = pl.lit(pl.Series(chances)).arr.to_list(), selection.bank.shape[asked.task, 1]
        columns = {
            "person": pl.Series(asked.person_ids, dtype=pl.String).gather(asked.person),
            "item": pl.Series(selection.item_ids).gather(asked.task),
            "expected": expected,
            "chances": pl.select(lists.list.head(pl.lit(pl.Series(sizes)))).to_series(),
            "ability": self._setting.mean + self._unit * steps["mean"],
            "se": self._unit * np.sqrt(steps["variance"]),
        }
        return pl.DataFrame(columns)

    def chances_of(self, asked: Asked) -> Floats:
        """Of each score given, in the order given. For logs too long for `predict`'s table."""
        selection, run, order, start = self._arranged(asked)
        steps, everyone = np.empty(len(order), rows.STEP), np.ones(len(start) - 1, np.bool_)
        runs.follow_all(self._setting.tables, selection.bank, run, start, everyone, steps)
        chances = np.empty(len(order))
        chances[order] = steps["chance"]
        return chances

    def paths(self, records: Records) -> pl.DataFrame:
        """A row per answer, each person's in order: `person`, `n` (1, 2, …), `record` (its place
        among those given, from 0), `item`, `score`, the score `expected` before it, and after it
        the `ability` with its `se`."""
        asked = Asked.of(records)
        selection, run, order, start = self._arranged(asked, all_skills=True)
        steps, setting = np.empty(len(order), rows.STEP), self._setting
        found = runs.trace_paths(setting.tables, selection.bank, run, start, setting.shares, steps)
        columns = {
            "person": pl.Series(asked.person_ids, dtype=pl.String).gather(asked.person[order]),
            "n": found[:, 0].astype(np.int64),
            "record": order,
            "item": pl.Series(selection.item_ids).gather(run.item),
            "score": asked.score[order],
            "expected": self._foreseen(selection, run.item, steps)[0],
            "ability": setting.mean + self._unit * found[:, 1],
            "se": self._unit * np.sqrt(found[:, 2]),
        }
        return pl.DataFrame(columns).filter(run.score >= 0)

    def start(self) -> LearnerState:
        """Of a learner who has answered nothing."""
        head = np.zeros(HEAD_SIZE)
        head[[rows.LEVEL, rows.LEVEL_VARIANCE, rows.RATE_VARIANCE]] = (
            *self._setting.tables.starts[0],
            1,
        )
        return LearnerState(head, np.empty(0, np.int64), np.empty((0, TRACE_SIZE)))

    def advance(self, state: LearnerState, records: Records) -> LearnerState:
        """After these further answers of the one learner, which must not be older than the last."""
        asked = Asked.of(records)
        if len(asked.person_ids) > 1:
            raise InputError(
                "several_persons", "A state is one person's. Use `states` for several."
            )
        selection, run, _, _ = self._arranged(asked)
        return self._advanced(state, selection, run, (0, len(run.item)))

    def states(self, records: Records) -> dict[str, LearnerState]:
        """Of each person, after all their records."""
        asked = Asked.of(records)
        selection, run, _, start = self._arranged(asked)
        traces, spans = (
            np.zeros((len(selection.keys), TRACE_SIZE)),
            zip(start.tolist(), start[1:].tolist(), strict=False),
        )
        found, bank = {}, selection.bank
        for name, span in zip(asked.person_ids, spans, strict=True):
            state = self.start()
            runs.follow(self._setting.tables, bank, run, span, state.head, traces)
            slots = runs.met(bank, run, span)
            found[name], traces[slots] = (
                state.updated(state.head, selection.keys[slots], traces[slots]),
                0.0,
            )
        return found

    def select(
        self, items: Iterable[str], skills: Mapping[str, Sequence[str]] | None = None
    ) -> Selection:
        """For `forecast`. `skills` are those of any items that were not calibrated."""
        return self._selected([Task(item, tuple((skills or {}).get(item, ()))) for item in items])

    def forecast(
        self,
        state: LearnerState,
        selection: Selection | Sequence[str] | None = None,
        time: Time = None,
    ) -> Forecast:
        """Of each item, were it the next. Left out: all items, right after the last answer."""
        if not isinstance(selection, Selection):
            selection = self._everything if selection is None else self.select(selection)
        size, now = len(selection.row), seconds_of(time)
        seconds = np.full(size * (now >= FIRST_CLOCK_TIME), now)
        run = Run(np.arange(size, dtype=np.int32), np.full(size, -1, np.int8), seconds)
        steps = self._followed(state, selection, run, (0, size))[2]
        return Forecast(selection.item_ids, *self._foreseen(selection, run.item, steps))

    def ability(self, state: LearnerState) -> Ability:
        """At the last answer. With skills it is the mean mastery, weighted by their shares."""
        setting = self._setting
        found = standing(
            setting.tables, state.head.copy(), state.traces_at(self._skill_keys), setting.shares
        )
        return Ability(setting.mean + self._unit * found.ability, self._unit * found.variance**0.5)

    def mastery(self, state: LearnerState, time: Time = None) -> pl.DataFrame:
        """A row per calibrated skill: `skill`, the `n` answers in it, the `ability` that would meet
        a new item of it, its `se`, and the score `expected` on a typical such item."""
        setting, traces = self._setting, state.traces_at(self._skill_keys)
        now = max(seconds_of(time), float(state.head[rows.TIME]))
        steps = runs.masteries(setting.tables, state.head.copy(), traces, self._typical.bank, now)
        every = np.arange(len(steps), dtype=np.int32)
        columns = {
            "skill": pl.Series(setting.skill_names, dtype=pl.String),
            "n": traces[1:, rows.COUNT].astype(np.int64),
            "ability": setting.mean + self._unit * steps["mean"],
            "se": self._unit * np.sqrt(steps["variance"]),
            "expected": self._foreseen(self._typical, every, steps)[0],
        }
        return pl.DataFrame(columns)

    @cached_property
    def _everything(self) -> Selection:
        return self.select(self._catalog.row)

    @cached_property
    def _typical(self) -> Selection:
        return self._selected([Task("", (name,)) for name in self._setting.skill_names])

    def _selected(self, tasks: Sequence[Task], all_skills: bool = False) -> Selection:
        """With `all_skills`, the calibrated ones have the slots that `standing` expects."""
        setting, catalog = self._setting, self._catalog
        skills = [
            setting.skills.get(task.item, task.skills * setting.takes_skills) for task in tasks
        ]
        place = {name: at for at, name in enumerate(setting.skill_names if all_skills else ())}
        flat = [place.setdefault(name, len(place)) for own in skills for name in own]
        unknown = len(setting.tables.owners) - 1
        owners = np.array([self._owner.get(name, unknown) for name in place], np.int32)
        sizes = np.array([len(own) for own in skills], np.int32)
        wiring = Wiring.of(
            sizes, np.array(flat, np.int32), owners, self._has_form, self._has_memory
        )
        memories = (
            key_of("item", f"{task.item}\0{task.rater or ''}") for task in tasks if self._has_memory
        )
        keys = np.array([0, *(key_of("skill", name) for name in place), *memories], np.int64)
        row = np.array(
            [catalog.row_of(task.item, own) for task, own in zip(tasks, skills, strict=True)],
            np.int64,
        )
        shift = np.array(
            [setting.mean - self._severity.get(task.rater or "", 0.0) for task in tasks]
        )
        # A state remembers its last skill, so that too must be named alike in every selection.
        wiring = wiring._replace(topic=keys[wiring.topic].astype(np.int32))
        bank = Bank(
            catalog.values[row], catalog.shape[row], shift, catalog.logit_errors[row], *wiring
        )
        return Selection([task.item for task in tasks], row, bank, keys)

    def _arranged(
        self, asked: Asked, all_skills: bool = False
    ) -> tuple[Selection, Run, Ints, Ints]:
        """The records by person and in order, their places as given, and each person's start."""
        selection = self._selected(asked.tasks, all_skills)
        category = self._catalog.category[selection.row[asked.task], asked.score]
        if (is_strange := (category < 0) & (asked.score >= 0)).any():
            at = int(is_strange.argmax())
            raise InputError(
                "invalid_score",
                f"The value {asked.score[at]} at record {at + 1} is not among the scores with "
                f"which the item {quoted(selection.item_ids[asked.task[at]])} was calibrated.",
            )
        category[(asked.score < 0) | (asked.original != np.arange(len(category)))] = -1
        order = np.lexsort((asked.seconds, asked.person))
        seconds = asked.seconds[order] if asked.has_clock else np.empty(0)
        start = np.append(0, np.bincount(asked.person).cumsum())
        return selection, Run(asked.task[order], category[order], seconds), order, start

    def _followed(
        self, state: LearnerState, selection: Selection, run: Run, span: tuple[int, int]
    ) -> tuple[Floats, Floats, np.ndarray]:
        head, traces = state.head.copy(), state.traces_at(selection.keys)
        return (
            head,
            traces,
            runs.follow(self._setting.tables, selection.bank, run, span, head, traces),
        )

    def _advanced(
        self, state: LearnerState, selection: Selection, run: Run, span: tuple[int, int]
    ) -> LearnerState:
        head, traces, _ = self._followed(state, selection, run, span)
        is_met = traces[:, rows.COUNT] > 0
        return state.updated(head, selection.keys[is_met], traces[is_met])

    def _foreseen(
        self, selection: Selection, item: Ints, steps: np.ndarray
    ) -> tuple[Floats, Floats, Floats]:
        return runs.expectations(
            selection.bank, item, steps, self._unit, selection.row, self._catalog.scores
        )
