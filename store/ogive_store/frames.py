"""Data frames as compressed Arrow chunks, so that workers need no shared disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import polars as pl
import sqlalchemy as sa

from ogive_store.errors import NotFound
from ogive_store.formats import FORMAT, check_format

# Before compression. Small enough that neither writing a chunk nor paging through one is felt.
CHUNK_BYTES = 4 * 2**20


def encode(frame: pl.DataFrame) -> bytes:
    buffer = BytesIO()
    # A categorical's dictionary and a string view's buffers can hold text of other rows, even of
    # other tenants. Plain strings, in Arrow's oldest layout, hold only their own.
    plain = frame.cast({pl.Categorical: pl.String}).rechunk()
    plain.write_ipc(buffer, compression="zstd", compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


@dataclass(frozen=True)
class StoredFrame:
    """Where one frame lives in a table made by `chunk_table`."""

    table: sa.Table
    tenant: str
    owner: str
    part: str

    def rows_for(self, frame: pl.DataFrame, first_row: int = 0) -> Iterator[dict[str, Any]]:
        """The table rows that store `frame`: at least one, which keeps an empty frame's columns."""
        step = max(1, int(CHUNK_BYTES * frame.height / max(frame.estimated_size(), 1)))
        for start in range(0, max(frame.height, 1), step):
            chunk = frame.slice(start, step)
            yield {
                "tenant": self.tenant,
                "owner": self.owner,
                "part": self.part,
                "first_row": first_row + start,
                "n_rows": chunk.height,
                "format": FORMAT,
                "data": encode(chunk),
            }

    def read(
        self, connection: sa.Connection, offset: int = 0, limit: int | None = None
    ) -> pl.DataFrame | None:
        """These rows of the frame, or None if no such frame was stored."""
        chunks = self.table.c
        spans = connection.execute(
            sa.select(chunks.first_row, chunks.n_rows).where(self.mine).order_by(chunks.first_row)
        ).all()
        if not spans:
            return None
        wanted = [
            first
            for first, n_rows in spans
            if first + n_rows > offset and (limit is None or first < offset + limit)
        ] or [spans[-1].first_row]
        # A statement per chunk, so that only one is in memory twice, and no writer waits long.
        frame = pl.concat([self._chunk(connection, first) for first in wanted], rechunk=False)
        return frame.slice(offset - wanted[0], limit)

    def n_rows(self, connection: sa.Connection) -> int:
        total = sa.select(sa.func.sum(self.table.c.n_rows)).where(self.mine)
        return int(connection.scalar(total) or 0)

    def replace(self, connection: sa.Connection, chunks: list[dict[str, Any]]) -> None:
        """With what `rows_for` gave."""
        connection.execute(self.table.delete().where(self.mine))
        connection.execute(self.table.insert(), chunks)

    @property
    def mine(self) -> sa.ColumnElement[bool]:
        chunks = self.table.c
        return sa.and_(
            chunks.tenant == self.tenant, chunks.owner == self.owner, chunks.part == self.part
        )

    def _chunk(self, connection: sa.Connection, first_row: int) -> pl.DataFrame:
        chunks = self.table.c
        row = connection.execute(
            sa.select(chunks.format, chunks.data).where(self.mine, chunks.first_row == first_row)
        ).first()
        if row is None:
            raise NotFound("deleted", "The data was deleted while it was being read.")
        check_format(row.format)
        return pl.read_ipc(BytesIO(row.data))
