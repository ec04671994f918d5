"""Missing codes, blanks, keys, real numbers, and the cells that are none of these."""

import numpy as np
import pytest

from ogive_engine import InputError

GAPS = "id,a,b\nx,1,\ny,9.0,NA\nz,absent,0\n"


def test_missing_codes_match_numbers_and_words(read, scores, warnings):
    dataset = read(GAPS, missing=["9", "Absent"])
    assert scores(dataset) == {("x", "a"): 1, ("z", "b"): 0}
    assert "'absent' (1)" in warnings(dataset)["not_observed"]


def test_blanks_can_count_as_wrong_while_codes_stay_unobserved(read, scores, warnings):
    dataset = read(GAPS + ",,\n", missing=["9", "absent"], blanks="wrong")
    assert scores(dataset) == {("x", "a"): 1, ("x", "b"): 0, ("y", "b"): 0, ("z", "b"): 0}
    assert ": 2." in warnings(dataset)["blanks_scored_wrong"]
    assert scores(read("id,item,resp\nx,a,\n", blanks="wrong")) == {("x", "a"): 0}


@pytest.mark.parametrize("text", ["absent", "#DIV/0!", "inf", "1..0"])
def test_text_among_scores_is_refused_with_its_place(text, refusal):
    message = refusal(f"Quiz\n\nid,a,b\nx,1,0\n\ny,0,{text}\nz,1,1\n").message
    assert f"{text!r} at column 'b', row 6" in message
    assert "`missing`" in message


@pytest.mark.parametrize("value", ["-1", "0.5", "999"])
@pytest.mark.parametrize(
    ("template", "place"),
    [
        ("Quiz\nid,a,b,c\nx,1,0,1\n\ny,0,{},1\nz,1,1,0\n", "column 'b', row 5"),
        ("id,item,resp\nx,a,1\nx,b,\n\ny,b,{}\ny,b,1\n", "column 'resp', row 5"),
    ],
)
def test_a_number_that_is_no_score_is_refused_by_the_job_with_its_row(template, place, value, read):
    dataset = read(template.format(value))
    with pytest.raises(InputError, match=f"{value} at {place}.*`missing`"):
        dataset.responses()
    assert dataset.responses(exclude_persons=["y"]).n_items == dataset.summary.n_items


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234", "2"], {}, [1.234, 2]),
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "2.5"], {}, [1234, 2.5]),
        (["1.234", "2,5"], {}, [1234, 2.5]),
        (["1,234", "2"], {"decimal": "."}, [1234, 2]),
        (["1,234", "2"], {"decimal": ","}, [1.234, 2]),
        (["1.234,5", "1\xa0234,5"], {}, [1234.5, 1234.5]),
        (["1,234.5", "−1e-2"], {}, [1234.5, -0.01]),
    ],
)
def test_real_numbers_in_any_locale(cells, options, expected, read):
    dataset = read("id;maths;reading\nx;" + ";".join(cells), **options)
    assert dataset.cells["value"].to_list() == expected


def test_a_comma_that_could_be_either_mark_is_refused(refusal):
    assert "`decimal`" in refusal("id;maths;reading\nx;1,234;2\n").message


def test_observations_have_gaps_and_exclusions(read):
    dataset = read("name,maths_score,reading,art\nAnn,533.5,,1\nBo,480,-2.5,2\nCy,501,3,3\n")
    values, persons, columns, excluded = dataset.observations(["art"], ["Cy"])
    np.testing.assert_array_equal(values, [[533.5, np.nan], [480, -2.5], [np.nan, np.nan]])
    assert (persons.to_list(), columns) == (["Ann", "Bo", "Cy"], ["maths_score", "reading"])
    assert excluded.tolist() == [False, False, True]
    with pytest.raises(InputError, match="'music'"):
        dataset.observations(["music"])


@pytest.mark.parametrize(
    "content",
    [
        "id,q1,q2,q3\nx,b,3.0,Na\ny,C,8,\nz,Ｂ ,2,k\n",
        "id,item,correct,choice\nx,q1,0,b\nx,q2,0,3.000e+00\nx,q3,0,Na\ny,q1,0,C\ny,q2,0,8\ny,q3,0,\n"
        "z,q1,0,B \nz,q2,0,2\nz,q3,0,k\n",
    ],
)
def test_a_key_scores_the_choices_and_keeps_them(content, read):
    dataset = read(content, key='{"q1": "B", "q2": 3, "q3": "Na"}', missing="8", blanks="missing")
    assert dataset.items["key"].to_list() == ["B", "3", "Na"]
    assert dataset.cells["choice"].to_list() == ["B", "3", "Na", "C", "B", "2", "K"]
    assert dataset.cells["value"].to_list() == [1, 1, 1, 0, 1, 0, 0]


def test_a_key_may_leave_scored_items_alone(read, warnings):
    dataset = read("id,q1,q2,essay\nx,A,A,2\ny,B,C,0\n", key={"q1": "A", "q2": "D"})
    assert dataset.cells["value"].to_list() == [1, 0, 2, 0, 0, 0]
    assert dataset.cells["choice"].to_list() == ["A", "A", None, "B", "C", None]
    assert "'essay'" in warnings(dataset)["not_in_key"]
    assert "'q2'" in warnings(dataset)["key_never_chosen"]


def test_a_key_that_does_not_fit_is_refused(refusal):
    assert refusal("id,q1\nx,1\ny,2\n", key={"q1": "A"}).code == "key_matches_nothing"
    assert "'q9'" in refusal("id,q1\nx,A\n", key={"q9": "A"}).message
    assert "'q9'" in refusal("id,item,answer\nx,q1,A\n", key={"q9": "A"}).message


def test_a_refusal_spells_names_as_they_were_typed(read, refusal):
    content = "person,a\\b,score\nx,q\\1,1\ny,q\\1,7\n"
    assert "'a\\b' does not hold" in refusal(content, item="a\\b", key={"q2": "1"}).message
    assert read(content, item="a\\b").locate(1, 0) == "column 'score', row 3 (item 'q\\1')"
