"""Tells a file's format from its content, since an upload may have any name."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import BadZipFile

import fastexcel
import polars as pl

from ogive_engine.read.formats.delimited import read_delimited
from ogive_engine.read.formats.records import read_json_lines, read_parquet, read_spss
from ogive_engine.read.formats.size import check_unpacked
from ogive_engine.read.formats.text import open_text
from ogive_engine.read.formats.workbook import read_old_workbook, read_workbook
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table

GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
OLD_OFFICE, SPSS = b"\xd0\xcf\x11\xe0", (b"$FL2", b"$FL3")
OTHER_FORMATS = {
    b"%PDF": "a PDF document",
    b"<stata_dta>": "a Stata file",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91AY": "packed with bzip2",
    b"7z\xbc\xaf": "a 7z archive",
    GZIP: "packed twice",
}
# Also beneath comments or a code fence, so that the refusal speaks of those lines.
_JSON_START = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*(?:\{\s*["}]|\[\s*[\[{])')
# gzip shrinks a table some 5 to 20 times, a very sparse one 100 times, and one byte 1,000 times.
USUAL_SWELLING, MOST_SWELLING = 25, 500
STRETCH = 2**25
DAMAGE = (
    BadZipFile,
    EOFError,
    fastexcel.FastExcelError,
    gzip.BadGzipFile,
    pl.exceptions.PanicException,
    pl.exceptions.PolarsError,
    zlib.error,
)


@contextmanager
def open_table(path: Path, options: ReadOptions, max_bytes: int) -> Iterator[Table]:
    """The table's blocks are read as they are used, so use them before leaving the context."""
    check_unpacked(path.stat().st_size, max_bytes)
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        with _faults_worded(options):
            if _start(file).startswith(GZIP):
                file = _unpack(file, stack.enter_context(TemporaryFile()), max_bytes)
            table = _read(file, options, max_bytes, stack)

        def blocks() -> Iterator[pl.DataFrame]:
            with _faults_worded(options):
                yield from table.blocks

        yield replace(table, blocks=blocks())


def is_text(path: Path) -> bool:
    """Other formats have compiled decoders, which a corrupt file can bring to abort."""
    with path.open("rb") as file, suppress(*DAMAGE):
        start = _start(file)
        if start.startswith(GZIP):
            with gzip.open(file) as unpacked:
                start = unpacked.read(16)
        return not start.startswith((ZIP, PARQUET, OLD_OFFICE, *SPSS))
    return True


def damaged() -> ReadError:
    return ReadError("damaged_file", "The file is damaged or cut short. Export or copy it again.")


@contextmanager
def _faults_worded(options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ReadError(
            "wrong_encoding",
            f"The file is not text in the encoding {options.encoding}. Save it as 'CSV UTF-8' or "
            "xlsx, or give its `encoding`: cp1252 for Excel's plain 'CSV' on a Western Windows, "
            "utf-16 for its 'Unicode Text'.",
        ) from error
    except DAMAGE as error:
        raise damaged() from error


def _read(file: IO[bytes], options: ReadOptions, max_bytes: int, stack: ExitStack) -> Table:
    start = _start(file)
    for signature, what in OTHER_FORMATS.items():
        if start.startswith(signature):
            raise ReadError(
                "unknown_format",
                f"The file is {what}. Save it as CSV, xlsx, Parquet or JSON Lines.",
            )
    if start.startswith(ZIP):
        return read_workbook(file, options, max_bytes)
    if start.startswith(OLD_OFFICE):
        return read_old_workbook(file, options)
    if start.startswith(SPSS):
        return read_spss(file, max_bytes)
    if start.startswith(PARQUET):
        return read_parquet(file, max_bytes)
    text = stack.enter_context(open_text(file, options.encoding))
    is_json = _JSON_START.match(text.read(1_000))
    text.seek(0)
    return read_json_lines(text) if is_json else read_delimited(text, options)


def _start(file: IO[bytes]) -> bytes:
    start = file.read(16)
    file.seek(0)
    return start


def _unpack(packed: IO[bytes], target: IO[bytes], max_bytes: int) -> IO[bytes]:
    """Goes by how much each stretch swells, so that a refusal need not wait for the limit."""
    size, before = os.fstat(packed.fileno()).st_size, 0
    with gzip.open(packed) as source:
        while chunk := source.read(STRETCH):
            swelling = len(chunk) / max(packed.tell() - before, 1)
            before = packed.tell()
            if len(chunk) == STRETCH and swelling > MOST_SWELLING:
                raise ReadError(
                    "file_too_large",
                    f"The file swells to over {MOST_SWELLING} times its size when unpacked, which "
                    "is the limit. If it is a table all the same, send it unpacked.",
                )
            to_come = swelling * (size - before) if swelling > USUAL_SWELLING else 0
            check_unpacked(target.tell() + len(chunk) + int(to_come), max_bytes)
            target.write(chunk)
    target.seek(0)
    return target
