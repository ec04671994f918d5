"""The engine's one refusal."""

from collections.abc import Sequence


class CodedError(Exception):
    """With a code for programs, and a message that is fit to show to a user."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(CodedError, ValueError):
    """Data or options that cannot be used. The message names the cause, place and remedy."""


def name_some(names: Sequence[str], most: int = 8) -> str:
    """Quotes the first few names, so that a message stays short however many there are."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
