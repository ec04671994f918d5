"""A dataset scored again by a corrected key, without its file."""

from dataclasses import replace

import polars as pl

from ogive_engine.errors import InputError, list_some, name_some
from ogive_engine.read.answers import as_choices, never_chosen
from ogive_engine.read.dataset import Dataset
from ogive_engine.read.key import ANY_ANSWER, right_answers
from ogive_engine.read.table import brief
from ogive_engine.schema.base import Notice

CORRECTED = "key_corrected"


def key_of(items: pl.DataFrame) -> dict[str, str]:
    return dict(items["id", "key"].drop_nulls().iter_rows()) if "key" in items else {}


def rescored(dataset: Dataset, key: dict[str, str]) -> Dataset:
    """As if its file had been read with this key."""
    old = key_of(dataset.items)
    if odd := sorted(old.keys() ^ key.keys()):
        raise InputError(
            "invalid_key",
            f"The key must answer the same items as before; see {name_some(odd)}. "
            "To drop an item, name it under `exclude_items`.",
        )
    new = dict(zip(key, as_choices(pl.Series(key.values(), dtype=pl.String)), strict=True))
    changed = {item: new[item] for item in old if new[item] != old[item]}
    place = {item: at for at, item in enumerate(dataset.items["id"])}
    keys = pl.DataFrame(
        [
            (place[item], answer, _accepted(item, old[item], answer))
            for item, answer in changed.items()
        ],
        {"item": pl.UInt32, "key": pl.String, "accepted": pl.List(pl.String)},
        orient="row",
    )
    is_chosen = pl.col("accepted").list.contains(pl.col("choice").str.to_lowercase())
    # Where all get credit, so do those who left a blank, and no choice is kept.
    right, credited = pl.col("right"), pl.col("key").eq_missing(ANY_ANSWER)
    cells = (
        dataset.cells.join(keys, on="item", how="left", maintain_order="left")
        .with_columns(right=is_chosen.fill_null(False) | credited)
        .with_columns(
            value=pl.when(pl.col("key").is_null()).then("value").otherwise(right),
            choice=pl.when(credited).then(None).when(right).then("key").otherwise("choice"),
            was_blank=credited & pl.col("choice").is_null(),
        )
    )
    chosen = set(cells.filter(right)["item"].unique())
    never = [item for item in changed if place[item] not in chosen]
    warnings = _corrections(dataset.summary.warnings, old, changed, never)
    items = dataset.items.with_columns(key=pl.col("id").replace_strict(new, default=None))
    items, cells = (
        frame.with_columns(
            pl.when(credited).then(0).otherwise(name).cast(frame[name].dtype).alias(name)
            for name in ("omitted", "not_reached")
            if name in frame
        )
        for frame in (items, cells)
    )
    n_credited = int(replace(dataset, cells=cells).counted("was_blank")["was_blank"].sum())
    n_wrong = dataset.summary.blanks_scored_wrong - n_credited
    summary = dataset.summary.model_copy(
        update={"warnings": warnings, "blanks_scored_wrong": n_wrong}
    )
    cells = cells[dataset.cells.columns].cast(dataset.cells.schema)
    return Dataset(summary, dataset.persons, items, cells)


def _accepted(item: str, old: str, new: str) -> list[str]:
    """In lower case. A right answer was stored as its key, whichever alternative it was."""
    before, accepted = (
        as_choices(pl.Series(right_answers(key))).str.to_lowercase().to_list() for key in (old, new)
    )
    if new == ANY_ANSWER or set(before[1:] or before) <= set(accepted):
        return [*accepted, before[0]]
    if before[1:] or old == ANY_ANSWER:
        raise InputError(
            "invalid_key",
            f"The answers to {brief(item)} that {brief(old)} allowed were stored as one, and "
            "cannot be told apart now. Read the file again with the new key.",
        )
    return accepted


def _corrections(
    warnings: list[Notice], old: dict[str, str], changed: dict[str, str], never: list[str]
) -> list[Notice]:
    changes = [f"{item[:40]} from {old[item][:40]} to {to[:40]}" for item, to in changed.items()]
    kept = [notice for notice in warnings if notice.code != "key_never_chosen"]
    if changed:
        kept.append(Notice(code=CORRECTED, message=f"The key was corrected: {list_some(changes)}."))
    earlier = [i for notice in warnings if notice.code == "key_never_chosen" for i in notice.items]
    if never := [item for item in earlier if item not in changed] + never:
        kept.append(never_chosen(never))
    return kept
