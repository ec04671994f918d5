"""The limits on a table's width, and on its size once it is unpacked."""

from ogive_engine.limits import MAX_COLUMNS
from ogive_engine.read.refusal import ReadError


def check_unpacked(n_bytes: int, max_bytes: int) -> None:
    if n_bytes > max_bytes:
        raise ReadError(
            "file_too_large",
            f"The file holds more than {max_bytes:,} bytes once unpacked, which is the limit. "
            "Leave out the columns that are not needed, or split the file.",
        )


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ReadError(
            "too_many_columns",
            f"The table has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Send it as a long table, with a row per response.",
        )
