"""Awkward shapes that the sweep drew, on which a fit once stalled."""

import pytest

from benchmarks.sweep.cases import draw
from ogive_engine import calibrate, read_file
from ogive_engine.read.options import ReadOptions


@pytest.mark.parametrize(
    ("seed", "number", "most"),
    [
        pytest.param(8, 32, 200_000, id="thin raters and free slopes"),
        pytest.param(10, 390, 6_000, id="nine dimensions and three answers each"),
        pytest.param(10, 312, 6_000, id="asymptotes and 122 small groups"),
        pytest.param(9, 87, 200_000, id="a changing ability and ten categories"),
    ],
)
def test_it_converges_soon(seed, number, most, tmp_path):
    case = draw(seed, number, most)
    case.write(path := tmp_path / "responses.csv")
    result = calibrate(read_file(path, ReadOptions(**case.columns)), case.model, diagnostics="none")
    assert result.converged
    assert result.iterations < 130
