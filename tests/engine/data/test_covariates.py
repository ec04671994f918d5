"""Untidy covariates give the coefficients of clean ones, or a refusal that names the cause."""

import numpy as np
import polars as pl
import pytest

from ogive_engine import InputError, Responses, calibrate, read_file
from ogive_engine.read.inline import from_matrix
from ogive_engine.read.options import ReadOptions
from tests.support.samples import wide_csv
from tests.support.structures import strands

ROWS, CLEAN = strands(300)


def regression(data):
    return calibrate(data, {"type": "rasch", "regression": ["x"]}, diagnostics="none").regression


def with_gaps(gap, values=CLEAN["hours"]):
    return [gap if n % 10 == 0 else str(value) for n, value in enumerate(values)]


@pytest.fixture
def read(tmp_path):
    def read(values, **options):
        pl.read_csv(wide_csv(ROWS)).with_columns(x=pl.Series(values)).write_csv(tmp_path / "a.csv")
        return read_file(tmp_path / "a.csv", ReadOptions(covariates=["x"], **options))

    return read


@pytest.mark.parametrize("code", ["-99", "999", "unknown", "?"])
def test_a_code_is_a_gap_once_named_and_refused_until_then(read, code):
    assert regression(read(with_gaps(code), missing=[code])) == regression(read(with_gaps(None)))
    with pytest.raises(InputError, match="list it under `missing`") as refusal:
        regression(read(with_gaps(code)))
    assert code in refusal.value.message


def test_codes_apply_to_text_and_to_inline_data(read):
    coded = read(with_gaps("9", CLEAN["school"]), missing=["9"])
    assert [term.term for term in regression(coded)] == ["x=west", "x (missing)"]
    inline = from_matrix(ROWS, missing=[-99], traits={"covariate:x": with_gaps("-99")})
    assert inline.persons["covariate:x"].null_count() == 30
    assert "is -99 for 30 of the persons" in inline.summary.warnings[0].message


def test_the_code_for_a_skipped_item_does_not_erase_an_age(read):
    dataset = read([8, 9, 10] * 100, missing=["9"])
    assert dataset.persons["covariate:x"].to_list() == [8, 9, 10] * 100
    assert "covariate_code_kept" in [notice.code for notice in dataset.summary.warnings]


@pytest.mark.parametrize(
    "values",
    [[18, 45, 70, 99], [3, 6, 9], [0, 99], ["7a", "7b", "8", "9", "10"], ["0", "1", "2", "3+"]],
)
def test_real_values_are_not_taken_for_codes(read, values):
    assert regression(read(np.resize(values, 300)))[0].coefficient is not None


def test_a_nine_beside_numbered_answers_is_refused():
    with pytest.raises(InputError, match="has the value 9,"):
        regression(Responses.from_matrix(ROWS, covariates={"x": [1, 2, 9] * 100}))


def test_case_makes_no_new_category(read):
    typed = ["F", "M", "f", "M", "F", "m"] * 50
    assert regression(read(typed)) == regression(read([sex.upper() for sex in typed]))
