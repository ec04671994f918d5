"""The same data under their own anchors must give the same fit, with no option repeated."""

import numpy as np
import pytest

from ogive_engine import InputError, Responses, calibrate, read_anchors
from ogive_engine.export.tables import export_items
from tests.support.structures import ITEMS, strands

ROWS = np.array(strands()[0])
SETS = {"testlets": {"text": ITEMS[:8]}, "dimensions": {"verbal": ITEMS[:8], "sums": ITEMS[8:]}}


def fit(columns=slice(None), **options):
    responses = Responses.from_matrix(ROWS[:, columns], items=ITEMS[columns])
    return calibrate(responses, {"type": "rasch"} | options, diagnostics=[])


@pytest.mark.parametrize("option", SETS)
def test_anchors_bring_their_sets(option, tmp_path):
    earlier, path = fit(**{option: SETS[option]}), tmp_path / "items.csv"
    path.write_bytes(b"".join(export_items(earlier.model_dump(mode="json"), "csv")))
    for anchors in read_anchors(path), earlier:
        result = fit(anchors=anchors)
        assert getattr(result.model, option) == SETS[option]
        assert result.log_likelihood == pytest.approx(earlier.log_likelihood, abs=0.05)
        assert f"anchors_{option}" in [notice.code for notice in result.warnings]
    # What is left of the sets in a shorter form may be no set at all.
    assert not getattr(
        fit(slice(7 + (option == "dimensions"), None), anchors=earlier).model, option
    )


def test_new_items_need_a_dimension():
    anchors = {
        item: {"difficulty": 0, "dimension": "verbal" if item in ITEMS[:8] else "sums"}
        for item in ITEMS[:-1]
    }
    with pytest.raises(InputError, match=r"Add the other items.*'q17'"):
        fit(anchors=anchors)
    result = fit(anchors=anchors, dimensions={"sums": ["q17"]})
    assert {name: len(own) for name, own in result.model.dimensions.items()} == {
        "sums": 10,
        "verbal": 8,
    }
