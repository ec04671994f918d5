import subprocess
import sys

import pytest
from pydantic import ValidationError

from ogive_engine import InputError
from ogive_engine.read.inline import InlineData


def test_a_matrix_equals_its_file(read, scores):
    inline = InlineData(responses=[[1, None], [True, 2], [9, 0]], missing=[9]).dataset()
    assert scores(inline) == scores(read("item1,item2\n1,\n1,2\n,0\n"))


def test_records_equal_their_file(read):
    rows = [
        (7, "q1", 1, "2024-03-14T10:00:00", "e1"),
        (7.0, "q1", 0, 1_709_370_000, 2),
        (" Jose\u0301", 5, None, None, None),
        ("007", "q1", 1, None, None),
    ]
    fields = "person", "item", "score", "time", "event_id"
    inline = InlineData(records=[dict(zip(fields, row, strict=True)) for row in rows]).dataset()
    file = read(
        "person,item,score,time,event_id\n7,q1,1,2024-03-14T10:00:00,e1\n"
        "7,q1,0,2024-03-02T09:00:00,2\nJosé,5,,,\n007,q1,1,,\n"
    )
    for frame in "persons", "items", "cells":
        assert getattr(inline, frame).equals(getattr(file, frame))
    assert inline.cells["repeat"].to_list() == [True, False, False]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"responses": [[1, 0], [1]]}, r"Row \[1\] has 1 values for 2 items"),
        ({"responses": [[1, 0]], "items": ["a", "a"]}, "repeats 'a'"),
        ({"responses": [[1, 0]], "persons": ["a", "b"]}, "2 ids for 1 rows"),
        ({"responses": []}, "no responses"),
        ({"responses": [[1, 0], [None, -1]]}, r"-1 at responses\[1\]\[1\]"),
        ({"records": [{"person": 1, "item": 1, "score": s} for s in (None, 0.5)]}, r"records\[1\]"),
    ],
)
def test_faults_are_named_by_their_place(data, words):
    with pytest.raises(InputError, match=words):
        InlineData(**data).dataset().responses()


@pytest.mark.parametrize(
    "data",
    [
        {"responses": [["x"] * 100] * 100},
        {"responses": [[float("nan")]]},
        {"responses": [[1]], "observations": [[1]]},
        {"records": [{"person": "x" * 1_001, "item": "a", "score": 1}]},
        {"records": [{"person": "x", "item": "a", "score": 1, "correct": 1}]},
    ],
)
def test_a_wrong_shape_gives_one_error(data):
    with pytest.raises(ValidationError) as caught:
        InlineData(**data)
    assert caught.value.error_count() == 1


def test_reading_does_not_load_numba():
    modules = "ogive_engine.read.file, ogive_engine.read.inline, ogive_engine.export.anchors"
    code = f"import sys, {modules}; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
