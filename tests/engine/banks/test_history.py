import numpy as np
import polars as pl

from ogive_engine.banks.history import MOST_LISTED, for_report


def test_a_report_keeps_the_drifted_items_and_those_that_moved_most():
    n_items = MOST_LISTED + 50
    ids = [f"q{at}" for at in range(n_items)]
    first = pl.DataFrame({"item": ids}).with_columns(version=1, difficulty=0.0, flagged=False)
    # Each item moves farther than the one before, and only the first is flagged.
    second = first.with_columns(
        version=2, difficulty=np.arange(n_items) / 100, flagged=pl.col("item") == "q0"
    )
    kept = for_report(first, second)
    assert kept["item"].to_list() == 2 * ["q0", *ids[-MOST_LISTED - 1 :]]
