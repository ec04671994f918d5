"""Why the store refuses a request."""

from ogive_engine.errors import CodedError


class Refusal(CodedError):
    """The message names the cause and the remedy, and is fit to show to the client."""


class NotFound(Refusal):
    """Also what another tenant gets, so that ids reveal nothing."""


class Conflict(Refusal):
    """The request does not suit the present state of what it names."""


class TooLarge(Refusal):
    """Past one of the operator's limits."""


class QueueFull(Refusal):
    """The same request will be accepted later."""


def erased_meanwhile() -> Conflict:
    return Conflict("erased_meanwhile", "A person was just erased. Send this again.")


def not_found(what: str, name: str) -> NotFound:
    return NotFound(
        f"{what}_not_found",
        f"There is no {what} {name[:80]!r}. It may have been deleted, or belong to another tenant.",
    )
