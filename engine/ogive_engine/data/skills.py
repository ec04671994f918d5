"""The skills that a log gives its items."""

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask

# DataShop's exports put all of a step's skills in one cell.
SEPARATOR = "~~"


def skills_of_items(item: Ints, skill: Ints, texts: pl.Series, n_items: int) -> pl.Series:
    """A sorted list for each item. `skill` points into `texts`; an empty one is no skill."""
    pairs = pl.DataFrame({"item": item, "skill": skill}).unique()
    names = texts.gather(pairs["skill"]).str.split(SEPARATOR)
    listed = (
        pairs.with_columns(skill=names)
        .explode("skill")
        .filter(pl.col("skill") != "")
        .group_by("item")
        .agg(pl.col("skill").unique().sort())
    )
    everyone = pl.DataFrame({"item": np.arange(n_items, dtype=item.dtype)})
    return everyone.join(listed, "item", "left", maintain_order="left")["skill"].fill_null([])


def copies_for_skills(
    cells: pl.DataFrame, order: Ints | None, skill: Ints, skills: pl.Series
) -> Mask:
    """The rows that give an earlier row's answer again, under another of the item's skills."""
    copies = np.zeros(len(cells), dtype=np.bool_)
    rows = np.flatnonzero((skills.list.len() > 1).to_numpy()[cells["item"].to_numpy()])
    answer = cells.select(pl.col("^(person|item|rater|value)$"))[rows]
    if order is not None:
        answer = answer.with_columns(when=order[rows])
    elif "event_id" in cells:
        answer = answer.with_columns(when=cells["event_id"].gather(rows))
    # The same skill again is another attempt, so the nth row of each skill tells of the nth answer.
    nth = pl.int_range(pl.len()).over(*answer.columns, "skill")
    numbered = answer.with_columns(skill=skill[rows]).with_columns(skill=nth)
    copies[rows] = ~numbered.to_struct().is_first_distinct().to_numpy()
    return copies
