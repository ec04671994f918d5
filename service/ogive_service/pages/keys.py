"""Answer keys in a text box, and a stored dataset scored again by a corrected one."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import polars as pl
import sqlalchemy as sa

from ogive_engine.errors import InputError, name_some
from ogive_engine.read.answers import as_choices
from ogive_engine.read.dataset import Dataset
from ogive_engine.read.key import ANY_ANSWER, as_key, key_from_rows, right_answers
from ogive_engine.schema.base import Notice
from ogive_store import datasets
from ogive_store.database import Database, new_id
from ogive_store.idempotency import Idempotency
from ogive_store.settings import Settings

CORRECTED = "key_corrected"


def typed_key(text: str) -> dict[str, str]:
    """Beside what the API takes, a line such as `q1 B` or `q1: B` for each item."""
    lines = [line.strip(" ") for line in text.splitlines() if line.strip()]
    is_table = len(lines) == 2 and all(len(re.findall("[,;]", line)) > 1 for line in lines)
    if is_table or re.match(r"\s*([{\[]|\w+\s*$)", text):
        return {item: str(answer) for item, answer in dict(as_key(text)).items()}
    return key_from_rows([_cells(line) for line in lines])


def _cells(line: str) -> list[str]:
    cells = line.split("\t") if "\t" in line else re.split("[=:;,]", line, maxsplit=1)
    return [cell.strip() for cell in cells] if cells[1:] else line.rsplit(maxsplit=1)


def key_text(key: dict[str, str]) -> str:
    """The plainest text that `typed_key` turns back into this key."""
    for gap in " ", "\t":
        text = "\n".join(item + gap + answer for item, answer in key.items())
        with suppress(InputError):
            if typed_key(text) == key:
                return text
    return json.dumps(key, ensure_ascii=False, indent=0)


def stored_key(connection: sa.Connection, tenant: str, dataset_id: str) -> dict[str, str]:
    items = datasets.stored_frame(tenant, dataset_id, "items").read(connection)
    return {} if items is None else _key_of(items)


def _key_of(items: pl.DataFrame) -> dict[str, str]:
    return dict(items["id", "key"].drop_nulls().iter_rows()) if "key" in items else {}


def dataset_for_key(
    database: Database,
    settings: Settings,
    tenant: str,
    dataset_id: str,
    text: str,
    once: Idempotency | None,
) -> str:
    """This dataset's id if the key is its own, or else that of a copy which the key has scored."""
    key = typed_key(text)
    with database.snapshot() as connection:
        name = datasets.get(connection, tenant, dataset_id).name
        if key == stored_key(connection, tenant, dataset_id):
            return dataset_id
        dataset = datasets.load(connection, tenant, dataset_id)
    return datasets.save(database, tenant, new_id(), rescored(dataset, key), name or "Data", once)


def rescored(dataset: Dataset, key: dict[str, str]) -> Dataset:
    """As if its file had been read with this key."""
    old = _key_of(dataset.items)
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
            f"The answers to {item[:60]!r} that {old[:60]!r} allowed were stored as one, and "
            "cannot be told apart now. Read the file again with the new key.",
        )
    return accepted


def _corrections(
    warnings: list[Notice], old: dict[str, str], changed: dict[str, str], never: list[str]
) -> list[Notice]:
    changes = [f"{item[:40]} from {old[item][:40]} to {to[:40]}" for item, to in changed.items()]
    listed = ", ".join(changes[:8]) + (f" and {len(changes) - 8:,} more" if changes[8:] else "")
    kept = [notice for notice in warnings if notice.code != "key_never_chosen"]
    if changed:
        kept.append(Notice(code=CORRECTED, message=f"The key was corrected: {listed}."))
    earlier = [i for notice in warnings if notice.code == "key_never_chosen" for i in notice.items]
    if never := [item for item in earlier if item not in changed] + never:
        message = f"Nobody gave the answer that `key` calls right for {name_some(never)}."
        kept.append(Notice(code="key_never_chosen", message=message, items=never[:100]))
    return kept
