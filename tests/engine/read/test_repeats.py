"""Which attempt counts, and the times that decide it."""

from datetime import UTC, datetime

import numpy as np
import pytest

from ogive_engine.read import repeats
from ogive_engine.read.repeats import NO_TIME, find_repeats

LATER, EARLIER = datetime(2024, 3, 14, 15, 30, tzinfo=UTC), datetime(2024, 3, 2, 9, tzinfo=UTC)


def log(later, earlier, column="time"):
    return f'id,item,resp,{column}\nx,a,1,"{later}"\nx,a,0,"{earlier}"\n'


@pytest.mark.parametrize("rule", ["first", "last"])
@pytest.mark.parametrize("timed", [False, True])
def test_repeats_agree_with_a_naive_search(rule, timed, monkeypatch):
    monkeypatch.setattr(repeats, "CELLS_PER_SORT", 70)
    random = np.random.default_rng(3)
    person, item = random.integers(20, size=(2, 600), dtype=np.uint32)
    time = random.choice([NO_TIME, -5, 0, 7], 600) if timed else np.zeros(600, dtype=np.int64)
    sign = 1 if rule == "first" else -1
    counted = {}
    for cell in sorted(
        range(600), key=lambda n: (time[n] == NO_TIME, sign * int(time[n]), sign * n)
    ):
        counted.setdefault((person[cell], item[cell]), cell)
    repeat = find_repeats(person, item, time if timed else None, rule)
    assert np.flatnonzero(~repeat).tolist() == sorted(counted.values())


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2024-03-14T15:30:00Z", "2024-03-02T09:00:00Z"),
        ("2024-03-14 15:30:00.000", "2024-03-02T09:00"),
        ("2024-03-14T21:00:00+05:30", "2024-03-02 05:30:00 -0330"),
        ("2024-03-14 15:30:00 UTC", "2024/03/02 09:00"),
        ("1710430200", "1709370000"),
        ("1710430200000", "1709370000000"),
        ("45365.645833333336", "45353.375"),
        ("14/03/2024 15:30", "02/03/2024 09:00"),
        ("3/14/24 3:30 PM", "3/2/24 9:00 AM"),
        ("14.03.2024 15:30:00", "02.03.2024 09:00:00"),
        ("14 March 2024  3:30 PM", "Saturday, March 2, 2024, 9:00 am"),
        ("14. März 2024 15:30", "2 de marzo de 2024, 09:00"),
    ],
)
def test_times_are_read_as_written(later, earlier, read, scores):
    dataset = read(log(later, earlier))
    assert dataset.cells["time"].to_list() == [LATER, EARLIER]
    assert scores(dataset) == {("x", "a"): 0}


def test_repeats_are_kept_counted_and_reported(read, scores, warnings):
    dataset = read("id,item,resp,event_id\nx,a,1,e1\nx,a,0,e2\nx,b,,e3\nx,b,1,\n", repeats="last")
    assert scores(dataset) == {("x", "a"): 0, ("x", "b"): 1}
    assert dataset.cells["event_id"].to_list() == ["e1", "e2", None]
    assert (dataset.summary.n_responses, dataset.summary.n_repeats) == (2, 1)
    assert "last" in warnings(dataset)["repeats"]


def test_a_wide_table_may_repeat_a_person(read, scores):
    dataset = read("id,date,a,b\nx,2024-03-14,1,1\n x ,2024-03-02,0,\n")
    assert scores(dataset) == {("x", "a"): 0, ("x", "b"): 1}


def test_seconds_taken_are_no_time_but_a_counter_orders(read, scores):
    assert scores(read(log(35, 12))) == {("x", "a"): 1}
    counted = read(log(35, 12, "timestamp"))
    assert scores(counted) == {("x", "a"): 0}
    assert counted.summary.times == "order"


def test_ambiguous_dates_are_refused_only_where_they_decide(read, refusal, scores):
    content = log("01/02/2024", "02/01/2024")
    assert "`dates`" in refusal(content).message
    assert scores(read(content, dates="day-first")) == {("x", "a"): 0}
    assert scores(read(content, dates="month-first")) == {("x", "a"): 1}
    harmless = read(log("03/02/2024", "01/02/2024"))
    assert scores(harmless) == {("x", "a"): 0}
    assert "time" not in harmless.cells
    assert "`dates`" in harmless.summary.left_out[0].reason


def test_an_unreadable_time_is_refused_only_where_it_decides(read, refusal):
    content = log("2024-03-14", "2024-13-45", "timestamp")
    assert "'timestamp', row 3" in refusal(content).message
    assert read(content.replace("x,a,0", "y,a,0")).summary.n_responses == 2
