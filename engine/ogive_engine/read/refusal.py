"""The reader's refusal, with what a form needs to offer the remedy."""

import re
from collections.abc import Sequence

from ogive_engine.errors import InputError
from ogive_engine.read.options import ReadOptions

_NAMED_OPTION = re.compile(r"`(\w+)(?:=[^`]*)?`")


class ReadError(InputError):
    """`columns` are the doubtful ones, by the names that an option would give them."""

    def __init__(self, code: str, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(code, message)
        self.columns = list(columns)

    @property
    def options(self) -> list[str]:
        """The read options that mend it, the likeliest first: those that the message advises."""
        named = dict.fromkeys(_NAMED_OPTION.findall(self.message))
        return [name for name in named if name in ReadOptions.model_fields]
