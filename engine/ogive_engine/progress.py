"""How a long computation reports, and where its caller can stop it."""

from collections.abc import Callable

# Called with the stage and the share of that stage that is done. Raise from it to stop the work.
Progress = Callable[[str, float], None]


def silent(stage: str, fraction: float) -> None:
    """The progress callback of a caller who does not ask."""
