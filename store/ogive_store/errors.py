"""Why the store refuses a request."""

import errno

from ogive_engine.errors import CodedError, quoted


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


class Interrupted(Refusal):
    """The process that had the request ended."""


class StorageFault(Refusal):
    """The database or a disk refuses a sound request, until the operator acts."""


class StorageFull(StorageFault):
    """Nothing more can be stored."""


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def database_full(*, is_sqlite: bool) -> StorageFull:
    where = "(OGIVE_DATA_DIR)" if is_sqlite else "(Postgres)"
    return StorageFull(
        "database_full",
        f"The database's disk {where} is full. Delete datasets, jobs or banks, or have the "
        "operator add space.",
    )


def temporary_folder_full() -> StorageFull:
    return StorageFull(
        "temporary_folder_full",
        "The service's temporary folder (TMPDIR), which holds uploads while they are read, is "
        "full. Upload a smaller file, or have the operator add space.",
    )


def not_found(what: str, name: str) -> NotFound:
    return NotFound(
        f"{what}_not_found",
        f"There is no {what} {quoted(name[:80])}. It may have been deleted, or belong to another "
        "tenant.",
    )
