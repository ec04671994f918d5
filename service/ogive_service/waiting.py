"""Watches jobs for the clients that wait, with one query for all of them."""

import asyncio
import time
from math import floor, log2

from ogive_service.turns import promptly
from ogive_store import jobs
from ogive_store.database import Database

# In seconds. As powers of two, so that the looks of all who have waited long fall together.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2**-8, 2**-2

Keys = set[tuple[str, str]]


class Watch:
    def __init__(self) -> None:
        # By the time that it is due: the tenants and jobs that a look is for, and the look.
        self._looks: dict[float, tuple[Keys, asyncio.Task[Keys]]] = {}

    async def still_runs(self, database: Database, tenant: str, job_id: str, waited: float) -> bool:
        """Whether the job is unfinished after a pause, which adds at most a tenth to the wait."""
        pause = 2.0 ** floor(log2(min(max(waited / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)))
        due = (time.monotonic() // pause + 1) * pause
        if due not in self._looks:
            self._looks[due] = set(), asyncio.create_task(self._look(database, due))
        keys, look = self._looks[due]
        keys.add((tenant, job_id))
        return (tenant, job_id) in await asyncio.shield(look)

    async def _look(self, database: Database, due: float) -> Keys:
        await asyncio.sleep(due - time.monotonic())
        keys, _ = self._looks.pop(due)

        def ask() -> Keys:
            with database.read() as connection:
                return jobs.unfinished_among(connection, keys)

        return await promptly(self, ask)
