"""Which column is read as what."""

import numpy as np
import polars as pl
import pytest

from ogive_engine import InputError

N = 12
ITEMS = pl.DataFrame(np.random.default_rng(1).integers(2, size=(N, 5)), schema=list("abcde"))
TOTAL = ITEMS.sum_horizontal()
NAMES = pl.Series([f"Pupil {letter}" for letter in "ABCDEFGHIJKL"])
IDS = [f"s{n}" for n in range(N)]


def left_out(dataset):
    return [entry.column for entry in dataset.summary.left_out]


@pytest.mark.parametrize(
    "header", ["user_id,problem_id,correct", "UserId,QuestionId,IsCorrect", "id,item,resp"]
)
def test_logs_are_recognised_among_other_columns(header, read, scores):
    dataset = read(f"device,{header},time\nx,007,1,1,35\ny,7,1,0,12\n")
    assert scores(dataset) == {("007", "1"): 1, ("7", "1"): 0}
    assert left_out(dataset) == ["device", "time"]


def test_ids_lose_a_decimal_zero_only_if_all_have_one(read):
    dataset = read("id,item,resp\n7.0,1.0,1\n8.0,1.1,0\n")
    assert (dataset.persons["id"].to_list(), dataset.items["id"][0]) == (["7", "8"], "1.0")


def test_a_lone_score_is_a_measurement_not_a_total(read):
    assert read("id,score\nx,533.5\ny,480\n").observations().columns == ["score"]


def test_a_user_id_comes_before_a_row_id(read):
    assert read("id,user_id,item,score\n1,a,x,1\n2,a,y,0\n").summary.columns["person"] == "user_id"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Name", NAMES),
        ("E-mail", NAMES + "@example.org"),
        ("Total", TOTAL),
        ("Yhteensä", TOTAL),
        ("Percent correct", TOTAL * 20),
        ("mean", TOTAL / 5),
        ("algebra_total", ITEMS[:, :4].sum_horizontal()),
        ("Matrikel", pl.Series(range(40_100, 40_100 + N))),
        ("gender", ITEMS["a"] + 1),
        ("Passed", (TOTAL > 2).cast(int)),
        ("a_rt", TOTAL * 7 + 12),
        ("consent", pl.Series(["yes", "no"] * 6)),
        ("finished", pl.Series(["2024-03-01"] * N)),
    ],
)
def test_what_is_not_an_item_is_left_out_and_reported(name, values, read, warnings):
    dataset = read(ITEMS.with_columns(values.alias(name), id=pl.Series(IDS)).write_csv())
    assert dataset.items["id"].to_list() == ITEMS.columns
    assert dataset.cells["value"].to_list() == ITEMS.to_numpy().ravel().tolist()
    assert repr(name) in warnings(dataset)["columns_left_out"]


def test_subtotals_are_left_out_whatever_their_names(read):
    rng = np.random.default_rng(2)
    one, two = rng.integers(2, size=(40, 3)), rng.integers(3, size=(40, 3))
    parts = [one.sum(axis=1), two.sum(axis=1)]
    table = np.column_stack([one, parts[0], two, parts[1], sum(parts), sum(parts)])
    dataset = read(pl.DataFrame(table, schema=list("abcXdefYZW")).write_csv())
    assert left_out(dataset) == list("XYZW")
    assert not left_out(read(ITEMS.with_columns(a=1, b=1, c=2).write_csv()))


@pytest.mark.parametrize(
    "content",
    [
        "Name,2,4,5\nx,1,0,1\ny,0,0,1\nz,1,1,0\n",
        '"a" "b" "c"\n"x" 1 0 1\n"y" 0 0 1\n"z" 1 1 0\n',
        "id,a,b,c\nOut of,1,1,1\nx,1,0,1\ny,0,0,1\nz,1,1,0\nNumber correct,2,1,2\n\x1a",
        "Name,Q1 /1,Q2(i) /1,3 /1,Total /3\nx,1,0,1,2\ny,0,0,1,1\nz,1,1,0,2\nMean,.7,.3,.7,1.7\n",
    ],
    ids=["numbered items", "write.table", "rows about items", "not Moodle"],
)
def test_home_made_tables(content, read):
    dataset = read(content)
    assert dataset.persons["id"].to_list() == list("xyz")
    assert dataset.cells["value"].to_list() == [1, 0, 1, 0, 0, 1, 1, 1, 0]


def test_one_refusal_names_all_the_doubtful_columns(read, refusal):
    random = np.random.default_rng(3)
    ability = random.normal(size=(200, 1))
    scores = random.binomial([1] * 8 + [5], 1 / (1 + np.exp(-1.5 * ability)))
    table = pl.DataFrame(scores, schema=[*(f"Q{n}" for n in range(8)), "Essee"])
    assert read(table.write_csv()).items["id"].to_list() == table.columns
    flags = {name: random.integers(2, size=200) for name in ("Tyttö", "Myöhässä")}
    content = table.with_columns(**flags).select("Tyttö", *table.columns, "Myöhässä").write_csv()
    assert refusal(content).columns == list(flags)
    assert read(content, ignore="Tyttö", include="Myöhässä").summary.n_items == 10


def test_an_index_that_was_saved_twice_is_no_item(read):
    table = ITEMS.with_row_index("X", 1).with_row_index("", 1)
    assert read(table.write_csv()).items["id"].to_list() == ITEMS.columns


def test_items_with_doubtful_names_or_no_answers_stay(read):
    table = ITEMS.rename({"a": "mean", "b": "percent_2"}).with_columns(c=pl.col("c") * 2, d=None)
    assert read(table.write_csv()).items["id"].to_list() == table.columns


def test_include_makes_a_column_an_item(read):
    content = ITEMS.rename({"a": "count"}).write_csv()
    assert [read(content, include=names).summary.n_items for names in ([], ["count"])] == [4, 5]


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (NAMES, NAMES.to_list()),
        (pl.Series(range(501, 501 + N)), [str(n) for n in range(501, 501 + N)]),
        (NAMES.replace("Pupil B", "Pupil A"), ["Pupil A (row 2)", "Pupil A (row 3)", *NAMES[2:]]),
    ],
    ids=["names", "numbers", "namesakes"],
)
def test_an_unfamiliar_column_names_the_persons_if_it_tells_them_apart(first, expected, read):
    dataset = read(ITEMS.select(first.alias("Élève"), pl.all()).write_csv())
    assert dataset.persons["id"].to_list() == expected
    assert dataset.items["id"].to_list() == ITEMS.columns


def test_numbered_persons_keep_their_places_past_an_empty_row(read):
    assert read("a,b\n1,0\n,\nNA,NA\n0,1\n").persons["id"].to_list() == ["1", "3", "4"]


def test_a_person_without_answers_comes_back(read):
    assert read("id,a,b\nx,1,0\ny,,\n").persons["id"].to_list() == ["x", "y"]
    assert read("id,item,resp\nx,a,1\ny,b,\n").summary.n_persons == 2


def test_a_total_may_be_labelled_in_any_of_the_first_columns(read):
    rows = "A,Lee,1,0\nA,Roy,1,1\nB,Lee,0,0\n"
    assert read(f"First name,Surname,a,b\n{rows},Total,2,1\n").summary.n_responses == 6


def test_a_person_called_like_a_total_stays(read):
    assert read("id,a,b\nx,1,0\nSum,1,1\ny,0,0\n").summary.n_persons == 3
    assert read("surname,id,a,b\nLee,x,1,0\nKey,y,0,0\n").summary.n_persons == 2
    assert read("id,item,resp\nx,a,1\nSum,a,1\nSum,b,0\n").summary.n_responses == 3


@pytest.mark.parametrize(
    "content",
    [
        "id,g,w,n,a,b\nx,f,1.5,3,1,0\ny,m,30,1,0,1\n",
        "id,g,w,n,item,resp\nx,f,1.5,3,a,1\ny,m,30,1,a,0\nx,f,1.50,3,b,0\n",
    ],
)
def test_groups_weights_and_counts_belong_to_persons(content, read):
    dataset = read(content, group="G", weight="w", count="n")
    assert dataset.persons.rows() == [("x", "f", 1.5, 3), ("y", "m", 30, 1)]
    assert dataset.items["id"].to_list() == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("id,a,b\nx,1,0\n", {"group": "sex"}, ["`group`", "'sex'", "'id', 'a', 'b'"]),
        ("id,a,b\nx,1,0\n", {"group": "a", "ignore": "a"}, ["'a'", "one role"]),
        ("id,a,a\nx,1,0\n", {}, ["Several columns", "'a'"]),
        ("id,item,score,score\nx,a,1,0\n", {}, ["2 columns", "'score'"]),
        ("id,a,b\nx,1,0\n,1,1\n", {}, ["'id', row 3", "empty"]),
        ("id,item,resp\nx,a,1\nx,,0\n", {}, ["'item', row 3", "empty"]),
        ("id,w,a\nx,-1,0\n", {"weight": "w"}, ["'w', row 2", "'-1'"]),
        ("id,n,a\nx,1.5,0\n", {"count": "n"}, ["'n', row 2", "whole"]),
        ("id,g,item,resp\nx,f,a,1\nx,m,b,1\n", {"group": "g"}, ["row 3", "row 2"]),
        ("item,ann,bo\nq1,1,0\nq2,0,1\n", {}, ["`person` or `score`", "layout=wide"]),
        ("id,frage,ok\n" + "x,1,1\nx,2,0\nx,3,0\n", {}, ["`item` and `score`"]),
        ("wer,frage,ok\n" + "x,a,1\nx,b,0\ny,a,0\ny,b,1\n", {}, ["`person`, `item` and `score`"]),
        ("id,exercise,a,b,c,score\nx,1,0,1,1,3\ny,0,0,1,0,1\n", {}, ["'exercise'", "`layout`"]),
        ("id,a\n1.23457E+11,1\n", {}, ["'id', row 2", "rounded"]),
        ("id,a,b\nx,1,0,5\ny,1,1,5\nz,0,0,5\n", {}, ["Row 2 has 4 cells"]),
        ("id,user,item,resp\n1,x,a,1\n2,x,b,0\n", {}, ["'id'", "'user'", "`person`"]),
        ("id,item,resp,correct\nx,a,3,1\n", {}, ["'resp'", "'correct'", "`score`"]),
        ("id,class,a,b\n1,7a,1,0\n1,7b,0,0\n", {}, ["row 3", "row 2", "'class'", "`person`"]),
        ("id,qid,correct,hints,tries\n" + "x,1,1,0,1\n" * 3, {}, ["`item` and `score`"]),
        ('```json\n{"id": "x", "a": 1}\n```\n', {}, ["Line 1", "code fences"]),
        ('// scores\n{"id": "x", "a": 1}\n', {}, ["Line 1", "comments"]),
        ("id,item,resp\n1,a,1\nNULL,a,0\n", {}, ["'id', row 3", "'NULL'"]),
        ("id,name,value\n1,a,1\n1,b,0\n1,c,0\n", {}, ["`item` and `score`"]),
        ("id,q1,q2\nx,A,B\ny,C,B\n", {}, ["`key`"]),
    ],
)
def test_a_doubtful_table_is_refused_with_what_settles_it(content, options, words, refusal):
    message = refusal(content, **options).message
    assert all(word in message for word in words), message


@pytest.mark.parametrize("table", [ITEMS, ITEMS.select(pl.Series("id", IDS), pl.all())])
def test_an_unlabelled_row_of_sums_is_no_person(table, read):
    dataset = read(pl.concat([table, ITEMS.sum()], how="diagonal").write_csv())
    assert dataset.cells["value"].to_list() == ITEMS.to_numpy().ravel().tolist()
    assert len(dataset.persons) == N
    assert [skipped.row for skipped in dataset.summary.skipped_rows] == [N + 2]


def test_a_row_called_max_is_refused_only_where_it_may_be_the_points_possible(read):
    body = ITEMS.select(NAMES, pl.all()).write_csv(include_header=False)
    with pytest.raises(InputError, match="Row 2 is called 'Max'"):
        read(f"Name,a,b,c,d,e\nMax,1,1,1,1,1\n{body}")
    assert read(f"Name,a,b,c,d,e\nMax,1,0,1,1,1\n{body}").persons["id"][0] == "Max"
