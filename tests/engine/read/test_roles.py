"""Covariates, clusters, raters, skills, order and gaps, from files and from inline data."""

import pickle

import pytest
from pydantic import ValidationError

from ogive_engine import InputError
from ogive_engine.read.inline import InlineData


def records(fields, *rows):
    return [dict(zip(fields.split(), row, strict=True)) for row in rows]


def test_covariates_are_numbers_or_text_and_may_be_the_group(read):
    content = "id,age,sex,school,a,b\nx,11.5,f,7.0,1,0\ny,NA,m,7,0,1\nz,12,m,8,1,1\n"
    persons = read(content, covariates=["age", "sex"], group="sex", cluster="school").persons
    assert persons.drop("id").to_dict(as_series=False) == {
        "group": ["f", "m", "m"],
        "cluster": ["7", "7", "8"],
        "covariate:age": [11.5, None, 12],
        "covariate:sex": ["f", "m", "m"],
    }
    inline = InlineData(
        responses=[[1, 0], [0, 1], [1, 1]],
        persons=list("xyz"),
        covariates={"age": [11.5, None, 12], "sex": list("fmm")},
        cluster=[7, 7, 8],
    )
    assert inline.dataset().persons.equals(persons.select(inline.dataset().persons.columns))


def test_one_row_of_a_log_gives_a_covariate_and_two_must_agree(read, refusal):
    content = "id,age,item,resp\nx,,a,1\nx,11,b,0\ny,,a,0\n"
    assert read(content, covariates="age").persons["covariate:age"].to_list() == [11, None]
    assert "row 5" in refusal(content + "x,12,c,1\n", covariates="age").message
    with pytest.raises(InputError, match="1 values for 2 rows"):
        InlineData(responses=[[1], [0]], covariates={"age": [1]}).dataset()


def test_a_second_raters_score_is_no_repeat(read):
    rows = [("x", "r1", "a", 2), ("x", "r2", "a", 1), ("x", "r1", "a", 0)]
    body = "".join(",".join(map(str, row)) + "\n" for row in rows)
    wide = read("id,judge,a\n" + body.replace("a,", ""), rater="judge")
    long = read("id,judge,item,resp\n" + body, rater="judge")
    inline = InlineData(records=records("person rater item score", *rows)).dataset()
    for dataset in wide, long, inline:
        assert dataset.counted("rater", "value").rows() == [("r1", 2), ("r2", 1)]
        assert dataset.summary.passed_over == {"repeat": 1}


@pytest.mark.parametrize("fields", ["person item score skill time", "person item score skill note"])
def test_a_row_for_each_skill_is_one_answer(fields, read):
    rows = [("x", "a", 0, "add", 1), ("x", "a", 0, "add", 2), ("x", "b", 1, None, 3)]
    rows += [("x", "a", 0, "carry", 1), ("x", "a", 0, "carry", 2)]
    lines = [fields.split(), *(["" if cell is None else str(cell) for cell in row] for row in rows)]
    timed = {"time": "time"} if "time" in fields else {"ignore": "note"}
    file = read("\n".join(map(",".join, lines)), **timed)
    sent = [{k: v for k, v in r.items() if k != "note"} for r in records(fields, *rows)]
    for dataset in file, InlineData(records=sent).dataset():
        assert dataset.items["skills"].to_list() == [["add", "carry"], []]
        assert dataset.cells["repeat"].to_list() == [False, True, False]
        assert dataset.summary.times == ("order" if "time" in fields else None)


def test_an_order_is_stored_alike_from_files_and_records(read):
    rows = [("x", "a", 1, 12), ("x", "a", 0, 3.5), ("x", "b", 1, 0)]
    inline = InlineData(records=records("person item score time", *rows)).dataset()
    file = read("id,item,resp,t\nx,a,1,12\nx,a,0,3.5\nx,b,1,0\n", time="t")
    assert file.cells.equals(inline.cells)
    assert file.cells["time"].arg_sort().to_list() == [2, 1, 0]
    assert read("id,item,resp,time\nx,a,1,2024-03-14\n").summary.times == "clock"


def test_the_summary_says_whether_repeats_was_named(read):
    for named in {}, {"repeats": "first"}:
        assert read("id,a,b\nx,1,0\n", **named).summary.repeats_named == bool(named)
        assert InlineData(responses=[[1]], **named).dataset().summary.repeats_named == bool(named)


def test_cells_that_do_not_count_are_counted_by_kind(read):
    file = read("id,a,b,c\nx,1,,9\ny,NA,0,1\n", missing="9")
    inline = InlineData(responses=[[1, None, 9], [None, 0, 1]], missing=[9]).dataset()
    assert file.summary.passed_over == inline.summary.passed_over == {"blank": 2, "missing_code": 1}


def test_blanks_after_the_last_answer_are_not_reached(read):
    content = "id,a,b,c\nw,1,,0\nx,1,,\ny,0,,9\nz,1,1,1\n"
    dataset = read(content, blanks="not-reached", missing="9")
    assert dataset.cells.filter("not_reached")["person", "item", "value"].rows() == [
        (1, 1, 0),
        (1, 2, 0),
        (2, 1, 0),
    ]
    assert dataset.items["omitted", "not_reached"].rows() == [(0, 0), (1 / 4, 2 / 4), (0, 1 / 3)]
    assert dataset.summary.blanks_scored_wrong == 4
    assert dataset.summary.passed_over == {"missing_code": 1}
    assert read(content, blanks="wrong", missing="9").items.equals(dataset.items)


def test_skipped_rows_are_listed_by_number(read):
    summary = read("Quiz\n\nid,a,b\nx,1,0\ny,1,1\nTotal,2,1\n").summary
    assert [skipped.row for skipped in summary.skipped_rows] == [1, 6]


def test_a_refusal_carries_its_remedy_between_processes(refusal):
    error = pickle.loads(pickle.dumps(refusal("id,item,resp,correct\nx,a,3,1\n")))
    assert (error.options, error.columns) == (["score"], ["resp", "correct"])


@pytest.mark.parametrize("field", ["person", "item", "event_id"])
@pytest.mark.parametrize("value", ["NaN", "Infinity"])
def test_what_is_not_a_number_is_no_id(field, value):
    with pytest.raises(ValidationError, match="no ids"):
        InlineData(records=[{"person": "x", "item": "a", "score": 1, field: float(value)}])
