"""Text files, read a block of whole lines at a time so that memory stays bounded."""

import codecs
from collections.abc import Iterator
from io import TextIOWrapper
from typing import IO

from ogive_engine.limits import MAX_LINE_LENGTH
from ogive_engine.read.refusal import ReadError

# Small enough that a block's columns stay in the processor's cache.
BLOCK_LENGTH = 2**21


def open_text(file: IO[bytes], encoding: str) -> TextIOWrapper:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return TextIOWrapper(file, encoding="utf-8-sig" if is_utf8 else encoding)


def read_block(text: TextIOWrapper, length: int) -> str:
    return text.read(length) + next(lines(text), "")


def lines(text: TextIOWrapper) -> Iterator[str]:
    while line := text.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise ReadError(
                "line_too_long",
                f"A line is longer than {MAX_LINE_LENGTH:,} characters, which is the limit. "
                "Check that the file is a table with a line per row.",
            )
        yield line
