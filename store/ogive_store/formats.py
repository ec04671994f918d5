"""The version of what is stored inside rows: chunks, summaries, requests and results.

Adding an optional field needs no new version. For any other change, raise `FORMAT` and have a
migration rewrite the old rows.
"""

from ogive_store.errors import Conflict

FORMAT = 1


def check_format(stored: int) -> None:
    if stored != FORMAT:
        raise Conflict(
            "unknown_format",
            f"This data is stored in format {stored}, and this version of Ogive reads format "
            f"{FORMAT}. Run the same version everywhere, after `ogive migrate`.",
        )
