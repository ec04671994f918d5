"""Celery on Redis. A message only says "claim the next job", so a spare or lost one is harmless."""

import logging
import os
import queue
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from kombu import Connection

from ogive_store.logs import log
from ogive_store.settings import Settings

QUEUE = "ogive"
TASK = "ogive.run_next"
MOST_REMINDERS = 200


def celery_app(settings: Settings, **configuration: Any) -> Celery:
    # Celery lets these override its configuration; here they were meant for another program.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("ogive", set_as_current=False)
    app.conf.update(
        broker_url=_verifying(settings.broker_url or ""),
        task_default_queue=QUEUE,
        task_ignore_result=True,
        **configuration,
    )
    return app


def _verifying(url: str) -> str:
    """Unless its URL says otherwise, kombu gives the password to a server with any certificate."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    query = {"ssl_cert_reqs": "required"} | dict(parse_qsl(parts.query))
    return parts._replace(query=urlencode(query)).geturl()


class Publisher:
    """Sends from a thread of its own, so that no request ever waits for Redis."""

    def __init__(self, settings: Settings) -> None:
        self._app = celery_app(
            settings,
            # Without these, publishing to a frozen Redis blocks for good.
            broker_transport_options={
                "socket_timeout": 2,
                "socket_connect_timeout": 2,
                "max_retries": 0,
            },
        )
        # How many messages to send, and whether only if the broker holds none.
        self._orders: queue.SimpleQueue[tuple[int, bool]] = queue.SimpleQueue()
        self._reachable = True
        threading.Thread(target=self._send_forever, daemon=True).start()

    def wake(self) -> None:
        self._orders.put((1, False))

    def remind(self, waiting: int) -> None:
        """Replaces lost messages. While any are left, none are added, so they never pile up."""
        self._orders.put((min(waiting, MOST_REMINDERS), True))

    def _send_forever(self) -> None:
        while True:
            connection = self._app.connection_for_write()
            try:
                while True:
                    self._send(connection, *self._orders.get())
                    self._note(None)
            except Exception as error:
                self._note(error)
            with suppress(Exception):
                connection.collect()
            # The reminders make up for whatever is dropped here.
            while not self._orders.empty():
                self._orders.get()

    def _send(self, connection: Connection, n_messages: int, only_if_empty: bool) -> None:
        channel: Any = connection.default_channel
        if only_if_empty and channel.queue_declare(QUEUE).message_count:
            return
        for _ in range(n_messages):
            self._app.send_task(TASK, connection=connection, retry=False)

    def _note(self, error: Exception | None) -> None:
        if error and self._reachable:
            log("broker_unreachable", level=logging.WARNING, reason=type(error).__name__)
        elif not error and not self._reachable:
            log("broker_reachable")
        self._reachable = error is None
