"""Tells an outage, which ends by itself, from a database that answers with a refusal."""

import sqlite3

import sqlalchemy as sa

from ogive_store.errors import StorageFault, database_full

# What is raised when the database is down, restarting or overloaded.
UNAVAILABLE = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
# Any reason for which a sound statement may not have been carried out.
DATABASE_FAILURES = (*UNAVAILABLE, StorageFault)

# By SQLSTATE: connections, deadlocks, too many clients, and shutdowns.
_POSTGRES_OUTAGES = ("08", "40", "53300", "57P")
_POSTGRES_FULL = "53100"
_SQLITE_OUTAGES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_CANTOPEN)
# The second is a log whose index cannot grow.
_SQLITE_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def classify(context: sa.engine.ExceptionContext) -> Exception | None:
    """What to raise in place of SQLAlchemy's error, which calls all of these operational."""
    error = context.original_exception
    # Postgres files a transaction that it ended for idling under internal errors.
    if context.is_disconnect:
        return None if context.is_pre_ping else sa.exc.OperationalError(None, None, error)
    if not isinstance(context.sqlalchemy_exception, sa.exc.OperationalError):
        return None
    if isinstance(error, sqlite3.Error):
        if error.sqlite_errorcode in _SQLITE_FULL:
            return database_full(is_sqlite=True)
        is_outage = error.sqlite_errorcode & 0xFF in _SQLITE_OUTAGES
        return None if is_outage else _refused(error.sqlite_errorname)
    state = getattr(error, "sqlstate", None)
    if state == _POSTGRES_FULL:
        return database_full(is_sqlite=False)
    is_outage = state is None or state.startswith(_POSTGRES_OUTAGES)
    return None if is_outage else _refused(f"{type(error).__name__}, SQLSTATE {state}")


def _refused(reason: str) -> StorageFault:
    # Not the database's own words, which may quote data.
    return StorageFault(
        "database_error",
        f"The database refused a statement ({reason}), through no fault of the request. "
        "The operator should look at its log and its limits, such as `statement_timeout`.",
    )
