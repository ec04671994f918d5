"""Stores a message in the transaction of the event itself, so that neither is without the other."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa
from pydantic_core import to_json

from ogive_store.database import Now, new_id
from ogive_store.webhooks.tables import webhook_messages, webhooks

Event = Literal[
    "job.succeeded",
    "job.failed",
    "job.cancelled",
    "version.published",
    "version.held",
    "item.flagged",
]

# Built once: every job ends with it. The lock keeps a webhook from being deleted meanwhile.
_LISTENERS = (
    sa.select(webhooks.c.id, webhooks.c.events)
    .where(webhooks.c.tenant == sa.bindparam("tenant"))
    .with_for_update(read=True, key_share=True)
)


def announce(
    connection: sa.Connection, tenant: str, event: str, data: Mapping[str, object]
) -> None:
    """`data` leaves the service, so it must say nothing of persons."""
    announce_each(connection, tenant, event, [data])


def announce_each(
    connection: sa.Connection, tenant: str, event: str, details: Sequence[Mapping[str, object]]
) -> None:
    listeners = connection.execute(_LISTENERS, {"tenant": tenant})
    if wanting := [webhook for webhook, events in listeners if event in events.split()]:
        head = {"type": event, "timestamp": datetime.now(UTC)}
        bodies = [to_json(head | {"data": data}).decode() for data in details]
        connection.execute(
            webhook_messages.insert().values(tenant=tenant, tries=0, due_at=Now()),
            [
                {"webhook": webhook, "id": f"msg_{new_id()}", "body": body}
                for body in bodies
                for webhook in wanting
            ],
        )
