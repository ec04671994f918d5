"""Shortens users' names for a figure or a narrow column, and keeps them apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable


def short_names(names: Iterable[str], most: int = 22) -> dict[str, str]:
    """By name, a label of about `most` characters that no other of these names has.

    A long name keeps its two ends. Where that would make some alike, they show the part at which
    they first differ, and if that is not enough, a number.
    """
    labels = {name: _ends(name, most) for name in names}
    alike = defaultdict(list)
    for name, label in labels.items():
        alike[label].append(name)
    for group in alike.values():
        if len(group) > 1:
            labels |= _where_they_differ(sorted(group), most)
    uses, seen = Counter(labels.values()), Counter[str]()
    for name, label in labels.items():
        if uses[label] > 1:
            seen[label] += 1
            labels[name] = f"{label} ({seen[label]})"
    return labels


def _shared(one: str, other: str) -> int:
    """The length of their common start."""
    pairs = zip(one, other, strict=False)
    return next((at for at, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))


def _ends(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _where_they_differ(names: list[str], most: int) -> dict[str, str]:
    """The `names` are sorted, so each is most like a neighbour."""
    labels = {}
    for at, name in enumerate(names):
        neighbours = names[max(at - 1, 0) : at] + names[at + 1 : at + 2]
        shared = max(_shared(name, other) for other in neighbours)
        # From the start of a word, and early enough to use the room.
        first = max(min(shared - most // 2, len(name) - most + 2), 0)
        start = first and max(name.find(" ", first - 1, shared) + 1, first)
        end = start + most - 2
        labels[name] = "…" * (start > 0) + name[start:end] + "…" * (end < len(name))
    return labels
