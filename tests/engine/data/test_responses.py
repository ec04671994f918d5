import numpy as np
import polars as pl
import pytest

from ogive_engine import InputError, Responses


def as_matrix(responses):
    table = np.full((responses.n_persons, responses.n_items), -1)
    table[responses.cells()] = responses.scores
    return table


@pytest.mark.parametrize(
    "table",
    [
        [[1, None], [0, 2]],
        np.array([[1, np.nan], [0, 2]], np.float32),
        np.array([[1, 0], [-1, 2]]).T,
        np.ma.masked_equal([[1, 7], [0, 2]], 7),
        pl.DataFrame({"a": [1, 0], "b": [None, 2]}),
    ],
)
def test_every_way_to_mark_a_gap(table):
    assert as_matrix(Responses.from_matrix(table)).tolist() == [[1, -1], [0, 2]]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", [np.asarray, lambda ids: ids * 10**9, lambda ids: ids.astype(str)])
def test_records_in_any_order_keep_each_first_answer(seed, name):
    person, item, score = np.random.default_rng(seed).integers([[40], [5], [3]], size=(3, 300))
    first = {}
    for key, value in zip(zip(name(person), name(item), strict=True), score, strict=True):
        first.setdefault(tuple(map(str, key)), value)
    responses = Responses.from_records(name(person), name(item), score)
    ids = responses.person_ids.cast(pl.String).to_list()
    cells = zip(*responses.cells(), responses.scores, strict=True)
    assert {(ids[p], responses.item_ids[i]): x for p, i, x in cells} == first
    assert ids == list(dict.fromkeys(map(str, name(person))))
    assert responses.n_repeats == 300 - len(first)
    assert responses.n_forms == len(np.unique(as_matrix(responses) >= 0, axis=0))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Responses.from_matrix([[1, 0], [0.5, 1]]), "0.5 at row 2, column 'item1'"),
        (lambda: Responses.from_matrix([[1, np.inf]]), "inf at row 1"),
        (lambda: Responses.from_matrix([[1, 257]]), "257 at row 1"),
        (lambda: Responses.from_matrix([[1, 0], [1]]), "rows of equal length"),
        (lambda: Responses.from_matrix([1, 0]), "table of persons by items"),
        (lambda: Responses.from_matrix([[1, 0]], items=["a", "a"]), "appear twice: 'a'"),
        (lambda: Responses.from_matrix([[1], [0]], weight=[1, -1]), "Person '2' has the weight -1"),
        (lambda: Responses.from_matrix([[1], [0]], count=[1, 1.5]), "a whole number"),
        (lambda: Responses.from_matrix([[1], [0]], group=["a", None]), "Person '2' has no group"),
        (lambda: Responses.from_records(["a"], ["x", "y"], [1, 0]), "equally long"),
        (lambda: Responses.from_records(["a", None], ["x", "y"], [1, 0]), "Record 2 has no person"),
        (
            lambda: Responses.from_records(["a", "a"], ["x", "y"], [1, 0], weight=[1, 2]),
            "more than one",
        ),
    ],
)
def test_bad_arrays_are_refused_with_the_place(build, words):
    with pytest.raises(InputError, match=words):
        build()
