"""Connections, transactions and the clock, alike on SQLite and Postgres."""

import secrets
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ogive_store.settings import Settings

Query = TypeVar("Query", bound=sa.Select[*tuple[Any, ...]])

# What SQLAlchemy raises when the database is down, restarting, full or overloaded.
UNAVAILABLE = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = sa.create_engine(
            url,
            # A read is then one round trip; `write` opens its own transaction.
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_size=10,
            pool_timeout=10,
            pool_pre_ping=not self.is_sqlite,
            connect_args={"timeout": 30} if self.is_sqlite else _POSTGRES_TIMEOUTS,
        )
        # A frozen process must not hold its locks for good.
        patience = round(1_000 * max(settings.lease_seconds, 5))
        self._begin = (
            "BEGIN IMMEDIATE"
            if self.is_sqlite
            else f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {patience}"
        )
        sa.event.listen(self.engine, "handle_error", _lost_connection_is_operational)
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A connection with no transaction: each statement sees the latest commit."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction, committed unless the block raises. On SQLite it is the only writer."""
        with self.engine.connect() as connection:
            with connection.begin():
                connection.exec_driver_sql(self._begin)
                yield connection
            if self.is_sqlite:
                _empty_the_log(connection)

    def close(self) -> None:
        self.engine.dispose()


_POSTGRES_TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 15_000, "keepalives_idle": 10}


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "ogive.db"))
    url = sa.make_url(settings.database_url)
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    return url


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # With a write-ahead log, no status poll waits for a writer.
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = FULL;"
        "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
    )


def _empty_the_log(connection: sa.Connection) -> None:
    """Leaves no deleted data in SQLite's log.

    It also replaces the automatic checkpoints, which before SQLite 3.51.3 can corrupt the file by
    racing a writer. This kind takes the write lock first.
    """
    # The transaction is committed, whatever happens here; the next one will try again.
    with suppress(*UNAVAILABLE):
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()


def _lost_connection_is_operational(context: sa.engine.ExceptionContext) -> Exception | None:
    # Postgres files a transaction that it ended for idling under internal errors.
    if context.is_disconnect and not context.is_pre_ping:
        return sa.exc.OperationalError(None, None, context.original_exception)
    return None


class Now(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, the one clock that all processes share."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


def lock(connection: sa.Connection, name: str) -> None:
    """Makes the transactions that lock this name take turns, as all do on SQLite."""
    if connection.dialect.name == "postgresql":
        key = sa.literal(zlib.crc32(name.encode()), sa.BigInteger)
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))


def upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def new_id() -> str:
    """Ids sort by time, so that one serves as a list's cursor and as a place in the queue."""
    return f"{time.time_ns() // 1_000:014x}{secrets.token_hex(9)}"


def newest_first(query: Query, cursor: str | None, limit: int) -> Query:
    """One page of a query that has an `id` column. The cursor is the last id of the page before."""
    id_column = query.selected_columns.id
    if cursor:
        query = query.where(id_column < cursor)
    return query.order_by(id_column.desc()).limit(limit)
