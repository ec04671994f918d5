"""Tables that are not plainly wide or long, and repeats that are none."""

import json

import numpy as np
import polars as pl
import pytest

SCORES = np.random.default_rng(5).integers(2, size=(8, 12))
PERSONS = ["ann", "bo", "cy-2", "di", "ed", "flo", "gus", "hal"]
ITEMS = [f"item{n + 1}" for n in range(12)]
EXPECTED = {(PERSONS[p], ITEMS[i]): score for (p, i), score in np.ndenumerate(SCORES)}
LONG = pl.DataFrame(
    [(*cell, int(score)) for cell, score in EXPECTED.items()], ["id", "item", "resp"], orient="row"
)
ROWS = dict(zip(PERSONS, SCORES.tolist(), strict=True))
ON_ITS_SIDE = pl.DataFrame({"question_id": ITEMS, "topic": "algebra", **ROWS})


def lines(responses):
    return "\n".join(json.dumps({"id": p, "answers": responses(row)}) for p, row in ROWS.items())


@pytest.mark.parametrize(
    "content",
    [
        ON_ITS_SIDE.write_csv(),
        lines(lambda row: dict(zip(ITEMS, row, strict=True))),
        lines(lambda row: row),
        lines(lambda row: [{"item": i, "score": s} for i, s in zip(ITEMS, row, strict=True)]),
        "".join(f"{person} {''.join(map(str, row))}\n" for person, row in ROWS.items()),
        "id,answers\n" + "".join(f"{p},{''.join(map(str, row))}\n" for p, row in ROWS.items()),
    ],
    ids=["items in rows", "nested", "nested list", "nested records", "strings", "strings in CSV"],
)
def test_other_layouts_give_the_same_scores(content, read, scores):
    assert scores(read(content)) == EXPECTED


def test_items_in_rows_under_an_unknown_header_are_asked_about(read, refusal, scores):
    content = ON_ITS_SIDE.rename({"question_id": "Tehtävä"}).write_csv()
    assert "`layout=items-in-rows`" in refusal(content).message
    assert scores(read(content, layout="items-in-rows")) == EXPECTED


def test_strings_of_choices_are_marked_by_a_string(read):
    content = "p1 ABCDA\np2 BB.DC\np3 CADAA\np4 ABCDB\n"
    totals = (
        read(content, key="ABCDA").cells["person", "value"].group_by("person").sum().sort("person")
    )
    assert totals["value"].to_list() == [5, 2, 1, 4]


def test_an_item_id_in_two_columns_is_asked_for(read, refusal):
    content = LONG.with_columns(
        item=pl.format("task{}", pl.row_index() // 4 % 3), osa=pl.row_index() % 4
    )
    error = refusal(content.write_csv())
    assert (error.columns, error.options[0]) == (["osa"], "item")
    dataset = read(content.write_csv(), item=["item", "osa"])
    assert (dataset.items["id"][5], dataset.summary.n_responses) == ("task1/1", SCORES.size)
    assert read(content.write_csv(), repeats="first").summary.n_items == 3


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_column_of_raters_is_asked_for(is_wide, read, refusal):
    table = pl.concat([LONG.with_columns(Arvioija=rater) for rater in (1, 2, 3)])
    content = (table.pivot("item", values="resp") if is_wide else table).write_csv()
    error = refusal(content)
    assert error.columns == ["Arvioija"]
    assert "rater" in error.options
    assert read(content, rater="Arvioija").summary.n_responses == 3 * SCORES.size


def test_a_learners_tries_are_repeats_whatever_else_differs(read):
    random = np.random.default_rng(6)
    log = LONG.sample(400, with_replacement=True, seed=1).with_columns(
        seconds=random.integers(5, 60, 400),
        hints=random.integers(3, size=400),
        row_id=random.permutation(400),
        yritys=pl.int_range(pl.len()).over("id", "item"),
    )
    assert read(log.write_csv()).summary.n_responses == log.n_unique(["id", "item"])


def test_an_attempt_or_a_rising_time_orders_a_log(read, scores):
    assert scores(read("id,item,resp,attempt\nx,a,1,2\nx,a,0,1\n")) == {("x", "a"): 0}
    assert read(LONG.with_row_index("time").write_csv()).summary.times == "order"
    assert read(LONG.with_columns(time=pl.row_index() % 5).write_csv()).summary.times is None


def test_ratings_in_words_take_their_order(read, refusal):
    content = "id,a,b,c\nx,Never,Often,often\ny,Rarely,Never,\nz,Often,Rarely,Never\n"
    error = refusal(content)
    assert error.options[0] == "ratings"
    assert "'Rarely'" in error.message
    dataset = read(content, ratings=["never", "Rarely", "Often"])
    assert dataset.cells["value"].to_list() == [0, 2, 2, 1, 0, 2, 1, 0]
    assert "'Rarely'" in refusal(content, ratings=["Never", "Often"]).message
