"""pandas' frames and Series as input, and results as a notebook shows them."""

import re
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ogive_engine
from ogive_engine import InputError, ReadOptions, Responses, calibrate, read_file
from tests.support.samples import matrix

FRAME = pd.DataFrame(matrix(), index=[f"p{n}" for n in range(200)]).add_prefix("q")
ABOUT = pd.DataFrame({"sex": ["f", "m"] * 100, "age": np.arange(200.0)}, index=FRAME.index)
SHUFFLED = ABOUT.sample(frac=1, random_state=0)
LONG = FRAME.join(ABOUT).reset_index().melt(["index", "sex", "age"])


def groups(responses):
    return [responses.group_labels[code] for code in responses.group]


def test_the_index_names_the_persons():
    assert Responses.from_matrix(FRAME[::-1]).person_ids.to_list() == list(FRAME.index[::-1])
    assert Responses.from_matrix(FRAME.reset_index(drop=True)[5:]).person_ids[0] == "5"
    assert Responses.from_matrix(FRAME.set_index(ABOUT["sex"], append=True)).person_ids[1] == "p1 m"
    with pytest.raises(InputError, match="'p0' twice"):
        Responses.from_matrix(pd.concat([FRAME, FRAME]))


@pytest.mark.parametrize(
    "build",
    [
        lambda **about: Responses.from_matrix(FRAME, **about),
        lambda **about: Responses.from_matrix(FRAME.to_numpy(), persons=list(FRAME.index), **about),
        lambda **about: Responses.from_records(LONG["index"], LONG.variable, LONG.value, **about),
    ],
)
def test_what_describes_the_persons_is_matched_by_index(build):
    responses = build(group=SHUFFLED["sex"], count=SHUFFLED["age"], covariates=SHUFFLED[["age"]])
    assert groups(responses) == ABOUT["sex"].to_list()
    assert responses.count.tolist() == responses.covariates["age"].to_list() == list(range(200))


def test_the_columns_of_records_are_matched_by_index():
    other = LONG.sample(frac=1, random_state=1)
    responses = Responses.from_records(LONG["index"], other.variable, other.value, group=other.sex)
    assert responses.scores.tolist() == FRAME.to_numpy().ravel().tolist()
    assert groups(responses) == ABOUT["sex"].to_list()


def test_a_series_that_lacks_a_row_is_refused_but_an_array_goes_by_position():
    with pytest.raises(InputError, match=r"`group` is matched by its index.*to_numpy"):
        Responses.from_matrix(FRAME, group=ABOUT["sex"].reset_index(drop=True))
    by_position = Responses.from_matrix(FRAME, group=SHUFFLED["sex"].to_numpy())
    assert groups(by_position) == SHUFFLED["sex"].to_list()


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "Float64", "category", "object"])
def test_pandas_gaps_are_not_observed(dtype):
    frame = pd.DataFrame({"a": [1, pd.NA, 0], "b": [0, 1, 1]}, dtype="Int64").astype(dtype)
    assert Responses.from_matrix(frame).scores.tolist() == [1, 0, 1, 0, 1]


@pytest.mark.parametrize("kind", [list, pd.Series, pd.Categorical, lambda v: pd.array(v, "string")])
def test_ids_may_be_uuids_or_categories_but_not_gaps(kind):
    ann, bo = uuid.UUID(int=1), uuid.UUID(int=2)
    responses = Responses.from_records(
        kind([bo, ann]), kind(["a", "a"]), [1, 0], group=kind([bo, ann])
    )
    assert responses.person_ids.to_list() == groups(responses) == [str(bo), str(ann)]
    with pytest.raises(InputError, match="Record 2 has no person"):
        Responses.from_records(kind(["x", pd.NA]), ["a", "a"], [1, 0])


def test_a_result_gives_its_items_as_a_frame_and_shows_as_a_short_table():
    wide = pd.concat(
        [FRAME.sample(frac=1, random_state=n).reset_index(drop=True) for n in range(4)], axis=1
    )
    wide.columns = ["<b>", *range(1, 24)]
    result = calibrate(wide, {"type": "rasch"}, diagnostics="none")
    assert result.items_frame["difficulty"].to_list() == [item.difficulty for item in result.items]
    assert len(repr(result).splitlines()) < 25
    assert str(round(result.items[1].difficulty, 2)) in str(result)
    assert "&lt;b&gt;" in result._repr_html_()


def test_a_result_gives_each_items_rates_of_blanks(tmp_path):
    frame = FRAME.astype("Int64")
    frame.iloc[:20, 2], frame.iloc[150:, 5] = pd.NA, pd.NA
    frame.to_csv(tmp_path / "a.csv")
    dataset = read_file(tmp_path / "a.csv", ReadOptions(blanks="not-reached"))
    items = calibrate(dataset, {"type": "rasch"}).items
    assert (items[2].omitted, items[5].not_reached, items[5].n) == (0.1, 0.25, 150)


def test_all_that_the_manual_uses_comes_from_the_package():
    pages = (Path(__file__).parents[3] / "docs").glob("*.md")
    # The architecture page shows code that goes inside the package.
    manual = "".join(page.read_text() for page in pages if page.name != "architecture.md")
    imported = re.findall(r"from ogive_engine(\S*) import (.*)", manual)
    assert {module for module, _ in imported} == {""}
    used = {name for _, names in imported for name in names.split(", ")}
    assert used | set(re.findall(r"ogive_engine\.(\w+)", manual)) <= set(ogive_engine.__all__)
    assert all(getattr(ogive_engine, name) for name in ogive_engine.__all__)
