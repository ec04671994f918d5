"""The limit on a file's size once it is unpacked."""

from ogive_engine.read.refusal import ReadError


def check_unpacked(n_bytes: int, max_bytes: int) -> None:
    if n_bytes > max_bytes:
        raise ReadError(
            "file_too_large",
            f"The file holds more than {max_bytes:,} bytes once unpacked, which is the limit. "
            "Leave out the columns that are not needed, or split the file.",
        )
