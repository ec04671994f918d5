"""A result's items as a flat frame, for an export or a notebook."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

# What a glance at a result needs, of items or of components.
_SHOWN = "^(class|component|id|n|weight|discrimination|difficulty|se_difficulty|location_.*|flags)$"


def short_table(result: Mapping[str, Any]) -> pl.DataFrame:
    return item_table(result).select(pl.col(_SHOWN)).with_columns(pl.col(pl.Float64).round(2))


def item_table(result: Mapping[str, Any]) -> pl.DataFrame:
    rows = result.get("items", [])
    for column in "dimension", "testlet":
        if name_of := set_by_item(result.get("model", {}).get(f"{column}s") or {}):
            rows = [{"id": row["id"], column: name_of.get(row["id"])} | row for row in rows]
    if "classes" in result:
        shared = {item["id"]: item for item in rows}
        rows = [
            {"class": n, "class_weight": group["weight"]} | shared.get(item["id"], {}) | item
            for n, group in enumerate(result["classes"], 1)
            for item in group["items"]
        ]
    elif "components" in result:
        rows = [{"component": n} | row for n, row in enumerate(result["components"], 1)]
    return flat_table(rows)


def set_by_item(sets: Mapping[str, Iterable[str]]) -> dict[str, str]:
    return {item: name for name, items in sets.items() for item in items}


def flat_table(rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    """`se.thresholds[0]` becomes `se_thresholds_1`. Fields that no row has are left out."""
    # Not strict, since JSON may spell the numbers of one list as 1 and 0.5.
    nested = pl.from_dicts(map(_with_flags_as_text, rows), infer_schema_length=None, strict=False)
    columns = [column for field in nested for column in flatten(field)]
    return pl.DataFrame([column for column in columns if column.count()])


def _with_flags_as_text(item: Mapping[str, Any]) -> Mapping[str, Any]:
    if "flags" not in item:
        return item
    return {
        **item,
        "flags": " ".join(flag["code"] for flag in item["flags"]),
        "flag_messages": " ".join(flag["message"] for flag in item["flags"]),
    }


def flatten(column: pl.Series) -> Iterator[pl.Series]:
    if isinstance(column.dtype, pl.Struct):
        parts = {field.name: field for field in column.struct.unnest()}
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists = column if isinstance(column.dtype, pl.List) else column.arr.to_list()
        longest = max(lists.list.len().drop_nulls().unique(), default=0)
        parts = {str(n + 1): lists.list.get(n, null_on_oob=True) for n in range(longest)}
    else:
        is_label = isinstance(column.dtype, pl.Enum | pl.Categorical)
        yield column.cast(pl.String) if is_label else column
        return
    for name, part in parts.items():
        yield from flatten(part.alias(f"{column.name}_{name}"))
