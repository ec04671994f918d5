"""A tenant's webhooks."""

import base64
import secrets
from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa
from pydantic import Field

from ogive_engine.errors import InputError
from ogive_engine.schema.base import Record
from ogive_store.database import Now, lock, new_id
from ogive_store.errors import TooLarge, not_found
from ogive_store.settings import Settings
from ogive_store.webhooks.outbox import Event
from ogive_store.webhooks.tables import webhooks

MAX_WEBHOOKS = 20


class Webhook(Record):
    id: str
    url: str
    events: list[Event]
    last_failure: str | None = Field(description="Why the last delivery failed, if it did.")
    created_at: datetime


class NewWebhook(Webhook):
    secret: str = Field(description="Verifies the signatures. It is shown only this once.")


def create(
    connection: sa.Connection, settings: Settings, tenant: str, url: str, events: Collection[Event]
) -> NewWebhook:
    if url not in settings.webhook_urls.split():
        raise InputError(
            "destination_not_listed",
            "Webhooks go only to the addresses that the operator has listed, letter for letter, "
            "in OGIVE_WEBHOOK_URLS. Ask for this one to be added.",
        )
    lock(connection, f"webhooks {tenant}")
    if len(list_all(connection, tenant)) >= MAX_WEBHOOKS:
        raise TooLarge(
            "too_many_webhooks", f"You have {MAX_WEBHOOKS} webhooks, the limit. Delete some."
        )
    insert = webhooks.insert().values(
        tenant=tenant,
        id=new_id(),
        url=url,
        events=" ".join(sorted(set(events))),
        secret=f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}",
        created_at=Now(),
    )
    row = connection.execute(insert.returning(webhooks)).one()
    return NewWebhook.model_validate(row._asdict() | {"events": row.events.split()})


def list_all(connection: sa.Connection, tenant: str) -> list[Webhook]:
    query = webhooks.select().where(webhooks.c.tenant == tenant).order_by(webhooks.c.id)
    return [
        Webhook.model_validate(row._asdict() | {"events": row.events.split()})
        for row in connection.execute(query)
    ]


def delete(connection: sa.Connection, tenant: str, webhook_id: str) -> None:
    """With the messages that it has not yet been sent."""
    gone = webhooks.delete().where(webhooks.c.tenant == tenant, webhooks.c.id == webhook_id)
    if not connection.execute(gone).rowcount:
        raise not_found("webhook", webhook_id)
