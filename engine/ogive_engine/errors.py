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


def quoted(text: str) -> str:
    """As it was typed, but for control characters. `repr` would double each backslash."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return f'"{shown}"' if "'" in shown and '"' not in shown else f"'{shown}'"


def name_some(names: Sequence[str], most: int = 8) -> str:
    """Quotes the first few names, so that a message stays short however many there are."""
    return list_some([quoted(str(name)) for name in names[:most]], most, len(names))


def list_some(parts: Sequence[str], most: int = 8, n_all: int | None = None) -> str:
    """`n_all` is how many there are, if `parts` are only the first."""
    n_more = (len(parts) if n_all is None else n_all) - most
    return ", ".join(parts[:most]) + (f" and {n_more:,} more" if n_more > 0 else "")
