"""The choice of next items, against a forecast of every item and against simulated truth."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.adaptive_test import errors, stocked
from ogive_engine.banks.criteria import SelectionCriteria
from ogive_engine.banks.selection import Chooser

NONE_SEEN = np.empty(0, np.int32)


@pytest.fixture(scope="module")
def bank():
    return stocked(2_000, np.random.default_rng(1))


def test_the_shortlist_holds_the_best_of_all(bank):
    live, chooser = bank
    state = live.predictor.start()
    for at in range(12):
        state = live.predictor.advance(state, [{"item": str(at), "score": int(at % 4 > 0)}])
        every = live.predictor.forecast(state)
        for target, cost in (None, -every.information), (0.7, abs(every.expected - 0.7)):
            chosen = chooser.choose("ada", state, NONE_SEEN, SelectionCriteria(n=3, target=target))
            assert [int(item.id) for item in chosen] == np.argsort(cost)[:3].tolist()


def test_no_item_is_offered_to_more_than_its_share_of_learners(bank):
    live, chooser = bank
    criteria, start = SelectionCriteria(n=5, max_exposure=0.2), live.predictor.start()
    lists = (chooser.choose(f"p{at}", start, NONE_SEEN, criteria) for at in range(1_000))
    offers = Counter(item.id for chosen in lists for item in chosen)
    # 200 at most are expected, with an SD of 13.
    assert 170 < max(offers.values()) < 245


def test_new_items_get_their_share_of_the_places(bank):
    live, _ = bank
    ids = [*live.estimates, *(f"new{at}" for at in range(20))]
    chooser = Chooser(live.predictor, ids, live.estimates, {}, np.ones(len(ids), bool))
    criteria, start = SelectionCriteria(n=4, new_share=0.25), live.predictor.start()
    lists = [chooser.choose(f"p{at}", start, NONE_SEEN, criteria) for at in range(500)]
    assert {len({item.id for item in chosen}) for chosen in lists} == {4}
    shares = np.mean([[item.new for item in chosen] for chosen in lists], axis=0)
    assert shares == pytest.approx(0.25, abs=0.06)


def test_chosen_items_measure_as_well_with_60_percent_as_many():
    assert errors(SelectionCriteria(), 6, 200)[-1] < errors(None, 10, 200)[-1]
