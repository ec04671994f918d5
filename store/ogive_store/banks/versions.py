"""A bank's numbered versions. Nothing of one ever changes, except when it was last published."""

import zlib
from datetime import datetime
from io import BytesIO
from typing import Any

import polars as pl
import sqlalchemy as sa
from pydantic import Field
from pydantic_core import from_json, to_json

from ogive_engine.banks.history import history_rows
from ogive_engine.banks.scale import Scale
from ogive_engine.schema.banks import Parameters
from ogive_engine.schema.base import Notice, Record
from ogive_store import frames
from ogive_store.banks import catalog
from ogive_store.banks.catalog import Bank
from ogive_store.banks.tables import bank_versions
from ogive_store.database import Now
from ogive_store.errors import Conflict, not_found
from ogive_store.formats import FORMAT, check_format
from ogive_store.webhooks.outbox import announce

_column = bank_versions.c
_SUMMARY = "version", "job_id", "based_on", "held", "created_at", "published_at"


class VersionSummary(Record):
    version: int
    published: bool = Field(description="Whether it is the one that scores use now.")
    job_id: str | None = Field(description="Null for given parameters.")
    based_on: int | None = Field(description="The version that it was linked to.")
    held: list[Notice] = Field(description="Why the gate did not publish it.")
    created_at: datetime
    published_at: datetime | None = Field(description="When it was last published, if ever.")


def encode(parameters: Parameters, scale: Scale) -> dict[str, Any]:
    """The columns of a version. Done before the transaction, which is then short."""
    document = parameters.model_dump_json(include=set(Parameters.model_fields) - set(_SUMMARY))
    return {
        "version": parameters.version,
        "held": to_json(parameters.held).decode(),
        "format": FORMAT,
        "history": frames.encode(history_rows(parameters.version, parameters.items)),
        "scale": scale.to_bytes(),
        "document": zlib.compress(document.encode(), 3),
    }


def add(
    connection: sa.Connection,
    bank: Bank,
    encoded: dict[str, Any],
    job_id: str | None = None,
    based_on: int | None = None,
) -> None:
    """Publishes the version unless it is held. Hold the bank."""
    origin = {"job_id": job_id, "based_on": based_on}
    connection.execute(bank_versions.insert().values(created_at=Now()), bank.key | encoded | origin)
    version, held = encoded["version"], from_json(encoded["held"])
    catalog.change(connection, bank, n_versions=version)
    if held:
        details = {"bank": bank.name, "version": version, "reasons": [r["code"] for r in held]}
        announce(connection, bank.tenant, "version.held", details)
    else:
        publish(connection, bank, version)


def publish(connection: sa.Connection, bank: Bank, version: int) -> None:
    """Hold the bank."""
    if version == bank.published_version:
        return
    marked = bank_versions.update().where(_is(bank, version)).values(published_at=Now())
    if not connection.execute(marked).rowcount:
        raise not_found("version", str(version))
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
    query = sa.select(*(_column[name] for name in _SUMMARY)).where(
        bank.owns(bank_versions), _column.version <= latest
    )
    return [
        VersionSummary(
            **row._asdict() | {"held": from_json(row.held)},
            published=row.version == bank.published_version,
        )
        for row in connection.execute(query.order_by(_column.version.desc()).limit(limit))
    ]


def document(connection: sa.Connection, bank: Bank, version: int) -> bytes:
    """The JSON of its `VersionSummary` and its `Parameters` in one."""
    parameters = zlib.decompress(_stored(connection, bank, version, "document"))
    summary = page(connection, bank, version, 1)[0].model_dump_json().encode()
    return b",".join([summary[:-1], parameters[1:]])


def scale(connection: sa.Connection, bank: Bank, version: int) -> Scale:
    return Scale.from_bytes(_stored(connection, bank, version, "scale"))


def history(
    connection: sa.Connection, bank: Bank, most: int, item: str | None = None
) -> pl.DataFrame:
    """The `history_rows` of the last versions that were ever published, oldest first."""
    query = sa.select(_column.version).where(
        bank.owns(bank_versions), _column.published_at.is_not(None)
    )
    parts = [history_rows(0, [])]
    for version in connection.scalars(query.order_by(_column.version.desc()).limit(most)).all():
        rows = pl.read_ipc(BytesIO(_stored(connection, bank, version, "history")))
        parts.append(rows if item is None else rows.filter(item=item))
    return pl.concat(parts[::-1])


def _stored(connection: sa.Connection, bank: Bank, version: int, column: str) -> bytes:
    query = sa.select(_column.format, _column[column]).where(_is(bank, version))
    row = connection.execute(query).first()
    if row is None:
        raise not_found("version", str(version))
    check_format(row.format)
    return bytes(row[1])


def _is(bank: Bank, version: int) -> sa.ColumnElement[bool]:
    return sa.and_(bank.owns(bank_versions), _column.version == version)
