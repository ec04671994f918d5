"""A bank's numbered versions. Their parameters never change; old ones lose their diagnostics."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from io import BytesIO
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa
from pydantic import Field
from pydantic_core import from_json, to_json

from ogive_engine.banks.history import history_rows
from ogive_engine.banks.scale import Scale
from ogive_engine.schema.banks import Parameters, Recalibration
from ogive_engine.schema.base import Notice, Record
from ogive_store import frames, jobs, tables
from ogive_store.banks import catalog, estimates, slimming
from ogive_store.banks.catalog import Bank
from ogive_store.banks.tables import bank_versions, banks
from ogive_store.database import Database, Now
from ogive_store.errors import Conflict, NotFound, not_found
from ogive_store.formats import FORMAT, check_format
from ogive_store.jobs import is_job
from ogive_store.tables import result_chunks, results
from ogive_store.webhooks.outbox import announce

_column = bank_versions.c
_SUMMARY = "version", "job_id", "based_on", "held", "created_at", "published_at"
_IN_DOCUMENT = set(slimming.IN_VERSION)
# A slim version gives up its scale, but for one in so many: a rollback needs one that is near.
_SCALE_EVERY = 30
_LATER = "log_loss", "n_later", "detail"


class VersionSummary(Record):
    version: int
    published: bool = Field(description="Whether it is the one that scores use now.")
    job_id: str | None = Field(description="Null for given parameters.")
    based_on: int | None = Field(description="The version that it was built on.")
    held: list[Notice] = Field(description="Why the gate did not publish it.")
    created_at: datetime
    published_at: datetime | None = Field(description="When it was last published, if ever.")
    log_loss: float | None = Field(
        description="Of its predictions of the answers that came after it, while it was published "
        "or the newest. Each recalibration brings it up to date."
    )
    n_later: int = Field(description="How many answers that is.")
    slim: bool = Field(description="Whether it has lost its diagnostics and its persons' scores.")


def encode(parameters: Parameters, scale: Scale) -> dict[str, Any]:
    """The columns of a version. Done before the transaction, which is then short."""
    # Compressing lets go of the GIL, and takes as long as the rest.
    with ThreadPoolExecutor(2) as pool:
        stored_scale = pool.submit(scale.to_bytes)
        document = parameters.__pydantic_serializer__.to_json(parameters, include=_IN_DOCUMENT)
        compressed = pool.submit(zlib.compress, document, 3)
        rows = parameters.history if isinstance(parameters, Recalibration) else None
        if rows is None:
            rows = history_rows(parameters.version, parameters.items)
        return {
            "version": parameters.version,
            **held_column(parameters),
            "format": FORMAT,
            "detail": "whole",
            "history": frames.encode(rows),
            "scale": stored_scale.result(),
            "document": compressed.result(),
        }


def held_column(parameters: Parameters) -> dict[str, str]:
    return {"held": to_json(parameters.held).decode()}


def add(
    connection: sa.Connection,
    bank: Bank,
    encoded: dict[str, Any],
    job_id: str | None = None,
    based_on: int | None = None,
) -> None:
    """Publishes the version unless it is held. Hold the bank."""
    version, held = encoded["version"], from_json(encoded["held"])
    # Marked at once, since any update has SQLite write the row's megabytes again.
    insert = bank_versions.insert().values(created_at=Now(), published_at=None if held else Now())
    connection.execute(insert, bank.key | encoded | {"job_id": job_id, "based_on": based_on})
    catalog.change(connection, bank, n_versions=version)
    if held:
        details = {"bank": bank.name, "version": version, "reasons": [r["code"] for r in held]}
        announce(connection, bank.tenant, "version.held", details)
    else:
        _put_in_use(connection, bank, version)


def publish(connection: sa.Connection, bank: Bank, version: int) -> None:
    """Hold the bank."""
    if version == bank.published_version:
        return
    marked = bank_versions.update().where(_is(bank, version)).values(published_at=Now())
    if not connection.execute(marked).rowcount:
        raise not_found("version", str(version))
    _put_in_use(connection, bank, version)


def _put_in_use(connection: sa.Connection, bank: Bank, version: int) -> None:
    catalog.change(connection, bank, published_version=version)
    details = {"bank": bank.name, "version": version, "previous_version": bank.published_version}
    announce(connection, bank.tenant, "version.published", details)


def published(bank: Bank) -> int:
    if bank.published_version is None:
        raise Conflict(
            "nothing_published",
            f"The bank {bank.name!r} has no published version. Recalibrate it, publish a held "
            "version, or start it from given parameters.",
        )
    return bank.published_version


def page(connection: sa.Connection, bank: Bank, latest: int, limit: int) -> list[VersionSummary]:
    """From the version `latest` backwards."""
    query = sa.select(*(_column[name] for name in _SUMMARY + _LATER)).where(
        bank.owns(bank_versions), _column.version <= latest
    )
    return [
        VersionSummary(
            **row._asdict() | {"held": from_json(row.held)},
            slim=row.detail == "slim",
            published=row.version == bank.published_version,
        )
        for row in connection.execute(query.order_by(_column.version.desc()).limit(limit))
    ]


def summary(connection: sa.Connection, bank: Bank, version: int) -> VersionSummary:
    found = page(connection, bank, version, 1)
    if not found or found[0].version != version:
        raise not_found("version", str(version))
    return found[0]


def document(connection: sa.Connection, bank: Bank, version: int) -> bytes:
    """The JSON of its `VersionSummary` and its `Parameters` in one."""
    parameters = _parameters(connection, bank, version)
    return _joined(summary(connection, bank, version).model_dump_json().encode(), parameters)


def for_prediction(connection: sa.Connection, bank: Bank, version: int) -> Parameters:
    """Without its items' diagnostics, which is much quicker to read."""
    return estimates.for_prediction(_parameters(connection, bank, version), version)


def _parameters(connection: sa.Connection, bank: Bank, version: int) -> bytes:
    """The JSON of the fields `slimming.IN_VERSION`."""
    row = _row(connection, bank, version, "detail", "document", "history")
    stored = zlib.decompress(row.document)
    if row.detail == "slim":
        return slimming.expanded(stored, pl.read_ipc(BytesIO(row.history)))
    return stored


def _joined(first: bytes, second: bytes) -> bytes:
    """Two JSON objects as one."""
    return b",".join([first[:-1], second[1:]])


def scale(connection: sa.Connection, bank: Bank, version: int) -> Scale:
    """What the next version builds on, while this one is published."""
    return Scale.from_bytes(_row(connection, bank, base(connection, bank, version), "scale").scale)


def base(connection: sa.Connection, bank: Bank, version: int) -> int:
    """Itself, or the nearest that has kept its scale, by preference one published earlier."""
    number = _column.version
    query = sa.select(number).where(bank.owns(bank_versions), sa.func.length(_column.scale) > 0)
    order = _column.published_at.is_(None), number > version, sa.func.abs(number - version)
    return int(connection.execute(query.order_by(*order).limit(1)).scalar_one())


class Slimmed(NamedTuple):
    version: int
    columns: dict[str, Any]
    job_id: str | None
    result: bytes | None  # of that job, without what the version holds


def slimmed(connection: sa.Connection, bank: Bank) -> list[Slimmed]:
    """The versions that the next one makes old. Done before the transaction."""
    if (n_whole := bank.options.whole_versions) is None:
        return []
    old = sa.select(_column.version).where(
        bank.owns(bank_versions),
        _column.detail == "whole",
        _column.version <= bank.n_versions + 1 - n_whole,
        _column.version != bank.published_version,
    )
    found = []
    for version in connection.scalars(old).all():
        with suppress(NotFound):  # deleted meanwhile
            row = _row(connection, bank, version, "document", "history", "based_on", "job_id")
            rest, rows = slimming.reduced(
                zlib.decompress(row.document), pl.read_ipc(BytesIO(row.history))
            )
            columns = {"document": zlib.compress(rest), "history": frames.encode(rows)}
            if row.based_on is not None and version % _SCALE_EVERY:
                columns["scale"] = b""
            result = connection.scalar(sa.select(results.c.document).where(_of(bank, row.job_id)))
            found.append(
                Slimmed(version, columns, row.job_id, result and slimming.remainder_of(result))
            )
    return found


def slim(connection: sa.Connection, bank: Bank, old: list[Slimmed]) -> None:
    """Hold the bank."""
    for version, columns, job_id, result in old:
        if version != bank.published_version:
            update = bank_versions.update().where(_is(bank, version))
            connection.execute(update.values(**columns, detail="slim"))
            if result is not None:
                # An erasure locks the job before it rewrites the scores.
                connection.execute(
                    tables.jobs.select().where(is_job(bank.tenant, job_id or "")).with_for_update()
                )
                connection.execute(
                    results.update().where(_of(bank, job_id)).values(document=result)
                )
                its_own = result_chunks.c.tenant == bank.tenant, result_chunks.c.owner == job_id
                connection.execute(result_chunks.delete().where(*its_own))


def result_of(connection: sa.Connection, job: jobs.Job, remainder: bytes) -> bytes:
    """The result of a job that stores only what it adds to its version."""
    bank, rest = catalog.get(connection, job.tenant, job.name or ""), zlib.decompress(remainder)
    return _joined(rest, _parameters(connection, bank, from_json(rest)["version"]))


def _of(bank: Bank, job_id: str | None) -> sa.ColumnElement[bool]:
    return sa.and_(results.c.tenant == bank.tenant, results.c.job_id == job_id)


def delete(database: Database, tenant: str, name: str, version: int) -> None:
    """With its job."""
    with database.write() as connection:
        bank = catalog.get(connection, tenant, name, hold=True)
        job_id, in_use = summary(connection, bank, version).job_id, bank.published_version
        if in_use is not None and version in (in_use, base(connection, bank, in_use)):
            raise Conflict(
                "version_in_use",
                f"Version {version} is published, or the published one builds on it. Publish "
                "another first.",
            )
        connection.execute(bank_versions.delete().where(_is(bank, version)))
        if job_id is not None:
            with suppress(NotFound):
                jobs.delete(connection, tenant, job_id)


def standing(connection: sa.Connection, bank: Bank) -> list[int]:
    """The published and the newest version, by which the answers that arrive are predicted."""
    chosen = _column.version.in_([bank.published_version or 0, bank.n_versions])
    return list(
        connection.scalars(sa.select(_column.version).where(bank.owns(bank_versions), chosen))
    )


def add_loss(connection: sa.Connection, bank: Bank, version: int, mean: float, n: int) -> None:
    """Of `n` further answers that came after it."""
    total, count = sa.func.coalesce(_column.log_loss, 0.0) * _column.n_later, _column.n_later + n
    update = bank_versions.update().where(_is(bank, version))
    connection.execute(update.values(log_loss=(total + mean * n) / count, n_later=count))


def all_published(connection: sa.Connection) -> list[tuple[str, float, float | None]]:
    """Of every tenant: the bank's id, the version's age in seconds, and the latest log loss."""
    earlier = bank_versions.alias("earlier").c
    loss = sa.select(earlier.log_loss).where(
        earlier.tenant == banks.c.tenant,
        earlier.bank == banks.c.id,
        earlier.log_loss.is_not(None),
        earlier.published_at.is_not(None),
    )
    latest = loss.order_by(earlier.published_at.desc()).limit(1).scalar_subquery()
    query = sa.select(banks.c.id, Now() - _column.created_at, latest)
    joined = query.select_from(banks.join(bank_versions))
    rows = connection.execute(joined.where(_column.version == banks.c.published_version))
    return [(bank, age, log_loss) for bank, age, log_loss in rows]


def history(
    connection: sa.Connection,
    bank: Bank,
    most: int,
    item: str | None = None,
    columns: list[str] | None = None,
) -> pl.DataFrame:
    """The `history_rows` of the last versions that were ever published, oldest first."""
    query = sa.select(_column.version).where(
        bank.owns(bank_versions), _column.published_at.is_not(None)
    )
    parts = [history_rows(0, []).select(columns or pl.all())]
    for version in connection.scalars(query.order_by(_column.version.desc()).limit(most)).all():
        stored = _row(connection, bank, version, "history").history
        rows = pl.read_ipc(BytesIO(stored), columns=columns)
        parts.append(rows if item is None else rows.filter(item=item))
    return pl.concat(parts[::-1])


def _row(connection: sa.Connection, bank: Bank, version: int, *columns: str) -> sa.Row[Any]:
    query = sa.select(_column.format, *(_column[name] for name in columns))
    row = connection.execute(query.where(_is(bank, version))).first()
    if row is None:
        raise not_found("version", str(version))
    check_format(row.format)
    return row


def _is(bank: Bank, version: int) -> sa.ColumnElement[bool]:
    return sa.and_(bank.owns(bank_versions), _column.version == version)
