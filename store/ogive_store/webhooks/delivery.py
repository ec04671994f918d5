"""Sends the stored messages: at least once each, from whichever API process gets there first."""

import base64
import hmac
import logging
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit, urlunsplit

import sqlalchemy as sa

from ogive_store.database import Database, Now
from ogive_store.faults import DATABASE_FAILURES
from ogive_store.logs import log
from ogive_store.settings import Settings
from ogive_store.webhooks.tables import webhook_messages, webhooks

# In seconds, after each failure: about three days in all.
PAUSES = (5, 60, 300, 1_800, 7_200, 18_000, 36_000, 50_400, 72_000, 86_400)
TIMEOUT_SECONDS = 15
# If the sending process dies, another tries after this long.
_LEASE_SECONDS = 120

_GONE = "The answer was 410, so nothing more is sent. Register the webhook again to resume."

_message = webhook_messages.c
Row = sa.Row[*tuple[Any, ...]]


class Courier:
    """The chore. Each webhook gets a thread of its own, so that a slow one delays no other."""

    def __init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}

    def __call__(self, database: Database, settings: Settings) -> None:
        self._threads = {
            name: thread for name, thread in self._threads.items() if thread.is_alive()
        }
        has_mail = sa.select(_message.webhook).where(_message.due_at <= Now())
        with database.read() as connection:
            waiting = connection.execute(webhooks.select().where(webhooks.c.id.in_(has_mail))).all()
        for webhook in waiting:
            if webhook.id not in self._threads:
                thread = threading.Thread(
                    target=_drain, args=[database, settings, webhook], daemon=True
                )
                self._threads[webhook.id] = thread
                thread.start()

    def wait(self) -> None:
        for thread in self._threads.values():
            thread.join()


def signature(secret: str, message_id: str, timestamp: int, body: str) -> str:
    key = base64.b64decode(secret.removeprefix("whsec_"))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def _drain(database: Database, settings: Settings, webhook: Row) -> None:
    with suppress(*DATABASE_FAILURES):
        while message := _claim(database, webhook):
            is_listed = webhook.url in settings.webhook_urls.split()
            failure = _send(webhook, message) if is_listed else "The address is no longer listed."
            _settle(database, webhook, message, failure)


def _claim(database: Database, webhook: Row) -> Row | None:
    is_due = _to(webhook), _message.due_at <= Now()
    oldest = sa.select(_message.id).where(*is_due).order_by(_message.id).limit(1)
    with database.write() as connection:
        message_id = connection.scalar(oldest.with_for_update(skip_locked=True))
        taken = webhook_messages.update().where(_to(webhook), _message.id == message_id)
        leased = taken.values(tries=_message.tries + 1, due_at=Now() + _LEASE_SECONDS)
        return connection.execute(leased.returning(webhook_messages)).first()


def _send(webhook: Row, message: Row) -> str | None:
    """Says what went wrong. `http.client` follows no redirect and uses no proxy."""
    url, now = urlsplit(webhook.url), int(time.time())
    headers = {
        "content-type": "application/json",
        "user-agent": "Ogive",
        "webhook-id": message.id,
        "webhook-timestamp": str(now),
        "webhook-signature": signature(webhook.secret, message.id, now, message.body),
    }
    credentials, _, host = url.netloc.rpartition("@")
    if credentials:
        pair = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        headers["authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    connect = HTTPConnection if url.scheme == "http" else HTTPSConnection
    try:
        with closing(connect(host, timeout=TIMEOUT_SECONDS)) as connection:
            target = urlunsplit(("", "", url.path or "/", url.query, ""))
            connection.request("POST", target, message.body.encode(), headers)
            status = connection.getresponse().status
    except (OSError, HTTPException, ValueError) as error:
        return f"No answer ({type(error).__name__})."
    if status == 410:
        return _GONE
    return None if 200 <= status < 300 else f"The answer was {status}."


def _settle(database: Database, webhook: Row, message: Row, failure: str | None) -> None:
    this = _to(webhook), _message.id == message.id
    is_last = message.tries > len(PAUSES) or failure == _GONE
    with database.write() as connection:
        its_own = webhooks.c.tenant == webhook.tenant, webhooks.c.id == webhook.id
        connection.execute(webhooks.update().where(*its_own).values(last_failure=failure))
        if failure == _GONE:
            connection.execute(webhooks.update().where(*its_own).values(events=""))
            connection.execute(webhook_messages.delete().where(_to(webhook)))
        elif failure is None or is_last:
            connection.execute(webhook_messages.delete().where(*this))
        else:
            later = Now() + PAUSES[message.tries - 1]
            connection.execute(webhook_messages.update().where(*this).values(due_at=later))
    if failure:
        event = "webhook_given_up" if is_last else "webhook_failed"
        log(event, level=logging.WARNING, webhook=webhook.id, tenant=webhook.tenant, why=failure)


def _to(webhook: Row) -> sa.ColumnElement[bool]:
    return sa.and_(_message.tenant == webhook.tenant, _message.webhook == webhook.id)
