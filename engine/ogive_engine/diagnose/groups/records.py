"""Arranges the groups' findings by item."""

from typing import Any


def by_item_and_group(
    rows: dict[int, list[dict[str, Any] | None]], labels: list[str | None]
) -> list[list[dict[str, Any]] | None]:
    """From each group's record of each item, to each item's list of those that exist."""
    return [
        [row | {"group": labels[at]} for at, row in zip(rows, own, strict=True) if row] or None
        for own in zip(*rows.values(), strict=True)
    ]
