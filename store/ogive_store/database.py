"""Connections, transactions and the clock, alike on SQLite and Postgres."""

import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ogive_store import faults, sqlite_file
from ogive_store.settings import Settings
from ogive_store.sqlite_file import BUSY_SECONDS, SqliteFile

Query = TypeVar("Query", bound=sa.Select[*tuple[Any, ...]])

# Under the four seconds that the container's health check waits.
READY_SECONDS = 3
# The URL's own parameters go before these.
_POSTGRES_DEFAULTS = {"connect_timeout": "3", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
# About a mebibyte, which Postgres forgets at the commit.
_TRIAL_WRITE = "CREATE TEMPORARY TABLE trial ON COMMIT DROP AS SELECT generate_series(1, 30000)"


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.file = SqliteFile(Path(url.database or "")) if self.is_sqlite else None
        self.engine = sa.create_engine(
            url,
            # A read is then one round trip; `write` opens its own transaction.
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_size=10,
            pool_timeout=10,
            pool_pre_ping=not self.is_sqlite,
            connect_args={"timeout": BUSY_SECONDS}
            if self.is_sqlite
            # Behind PgBouncer, a prepared statement stays with a connection that others get next.
            else {"prepare_threshold": None, "client_encoding": "utf8"},
        )
        # A frozen process must not hold its locks for good.
        patience = round(1_000 * max(settings.lease_seconds, 5))
        self._begin = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {patience}"
        # Postgres does not tell how much room it has, so once a write has found none, we try.
        self.may_be_full = False
        sa.event.listen(self.engine, "handle_error", faults.classify)
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", sqlite_file.configure)

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A connection with no transaction: each statement sees the latest commit."""
        return self.engine.connect()

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection whose statements all see the same moment. No writer waits for it."""
        with self.engine.connect() as connection, connection.begin():
            repeatable = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else repeatable)
            yield connection

    @contextmanager
    def write(
        self, *, adds_data: bool = False, patience: float = BUSY_SECONDS
    ) -> Iterator[sa.Connection]:
        """A transaction, committed unless the block raises.

        On SQLite it is the only writer, after waiting at most `patience` seconds to be that, and
        one that `adds_data` may not take the room that deletions need.
        """
        if self.file is None:
            with self.engine.connect() as connection, connection.begin():
                connection.exec_driver_sql(self._begin)
                yield connection
        else:
            with (
                self.file.turn(patience),
                self.engine.connect() as connection,
                self.file.writing(connection, adds_data),
            ):
                yield connection

    def require_ready(self) -> None:
        """Raises what would keep a request from storing its data."""
        with self.write(patience=READY_SECONDS) as connection:
            if self.file is not None:
                self.file.require_room(connection)
            elif self.may_be_full:
                connection.exec_driver_sql(_TRIAL_WRITE)
        self.may_be_full = False

    def close(self) -> None:
        self.engine.dispose()


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "ogive.db"))
    url = sa.make_url(settings.database_url)
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    return url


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
