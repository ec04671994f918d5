"""The cores and memory that Linux's control groups, and so a container, allow this process."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from math import inf
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")


def cores() -> float:
    """Infinite where there is no quota."""
    quotas = [inf]
    for folder in _folders("cpu"):
        words = _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if words and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def memory_bytes() -> float:
    """Infinite, or huge, where there is no limit."""
    return min((limit for _, limit in _memory_limits()), default=inf)


def share_of_memory_in_use() -> float:
    """By all processes of the group, not counting cached files, which the kernel can drop."""
    shares = [0.0]
    for folder, limit in _memory_limits():
        words = _words(folder, "memory.stat")
        shares += [int(n) / limit for name, n in pairwise(words) if name in ("anon", "total_rss")]
    return max(shares)


def _memory_limits() -> Iterator[tuple[Path, int]]:
    for folder in _folders("memory"):
        words = _words(folder, "memory.max", "memory.limit_in_bytes")
        yield from ((folder, int(word)) for word in words if word.isdigit())


def _folders(controller: str) -> Iterator[Path]:
    """Of this process's group and those above it, in version 2 or version 1."""
    for line in _words(Path("/proc/self"), "cgroup", separator="\n"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, group = _ROOT / controller if controllers else _ROOT, Path(path.lstrip("/"))
            # A container may see only its own group, at the top, under the host's path.
            yield from (top / part for part in (group, *group.parents))


def _words(folder: Path, *names: str, separator: str | None = None) -> list[str]:
    """Of those of the files that exist."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().strip().split(separator)
    return words
