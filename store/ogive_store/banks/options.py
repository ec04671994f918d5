"""What an owner sets for a bank."""

from datetime import datetime
from functools import cache
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import ConfigDict, Field, model_validator

from ogive_engine.schema.banks import BankModel, Gate
from ogive_engine.schema.base import Options
from ogive_engine.schema.grades import Grading
from ogive_engine.schema.results import Scoring

_known_zones = cache(available_timezones)


class Schedule(Options):
    cron: str = Field(max_length=200, description="Minute, hour, day, month and weekday.")
    timezone: str = Field("UTC", description="An IANA name, such as `Europe/Berlin`.")

    @model_validator(mode="after")
    def _comes_due(self) -> Self:
        if self.timezone not in _known_zones():
            raise ValueError("`timezone` is unknown; give an IANA name such as 'Europe/Berlin'")
        if len(self.cron.split()) != 5:
            raise ValueError("`cron` needs five fields, such as '30 2 * * *' for 02:30 each night")
        try:
            due = self.next_after(0)
        except CronSimError as error:
            raise ValueError(f"`cron` cannot be read: {error}") from None
        if due is None:
            raise ValueError("`cron` names a day that never comes")
        return self

    def next_after(self, now: float) -> float | None:
        # Within the hour that autumn repeats, cronsim first offers a time that has passed.
        times = CronSim(self.cron, datetime.fromtimestamp(now, ZoneInfo(self.timezone)))
        return next((due for time in times if (due := time.timestamp()) > now), None)


class BankOptions(Grading):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "model": {"type": "2pl"},
                    "window_days": 30,
                    "schedule": {"cron": "30 2 * * *", "timezone": "Europe/Berlin"},
                }
            ]
        }
    )

    model: BankModel
    window_days: float | None = Field(
        None, gt=0, le=36_500, description="How far a recalibration looks back. Null: all the way."
    )
    schedule: Schedule | None = None
    gate: Gate = Gate()
    scoring: Scoring = "eap"
    whole_versions: int | None = Field(
        3,
        ge=1,
        le=10**6,
        description="How many of the newest versions keep their diagnostics and scores, beside "
        "the published one. Older ones keep their parameters. Null: all keep everything.",
    )
