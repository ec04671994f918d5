"""Reads binary files in a process of their own, since a corrupt one can abort its decoder."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from ogive_engine.read.formats.source import damaged, is_text

T = TypeVar("T")


def read_apart(read: Callable[..., T], path: str | Path, *arguments: Any) -> T:
    if is_text(Path(path)):
        return read(path, *arguments)
    # Spawned, since polars does not survive a fork.
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=_silence) as process:
        try:
            return process.submit(read, path, *arguments).result()
        except BrokenProcessPool:
            raise damaged() from None


def _silence() -> None:
    """A decoder's last words would only bury the refusal."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
