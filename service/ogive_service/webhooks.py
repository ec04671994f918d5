"""Where a tenant wants to be told of finished jobs, new versions and flagged items."""

from typing import get_args

from pydantic import BaseModel, Field

from ogive_engine.schema.base import Options
from ogive_service.routing import new_router
from ogive_service.services import Running, Tenant
from ogive_store.webhooks import registry
from ogive_store.webhooks.outbox import Event

router = new_router("/v1/webhooks", "webhooks")


class WebhookRequest(Options):
    url: str = Field(
        description="One of the operator's OGIVE_WEBHOOK_URLS.",
        examples=["https://platform.example/ogive"],
    )
    events: list[Event] = Field(list(get_args(Event)), min_length=1)


class Webhooks(BaseModel):
    webhooks: list[registry.Webhook]


@router.post("", status_code=201)
def create_webhook(
    request: WebhookRequest, running: Running, tenant: Tenant
) -> registry.NewWebhook:
    """Messages are signed as the Standard Webhooks specification says."""
    with running.database.write() as connection:
        return registry.create(connection, running.settings, tenant, request.url, request.events)


@router.get("")
def list_webhooks(running: Running, tenant: Tenant) -> Webhooks:
    with running.database.read() as connection:
        return Webhooks(webhooks=registry.list_all(connection, tenant))


@router.delete("/{webhook_id}", status_code=204)
def delete_webhook(webhook_id: str, running: Running, tenant: Tenant) -> None:
    with running.database.write() as connection:
        registry.delete(connection, tenant, webhook_id)
