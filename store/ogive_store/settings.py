"""The `OGIVE_*` variables. docs/operation.md explains each."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from ogive_engine import cgroups

MIB = 2**20
# The rest is for the container's other processes, and for growth between two checks.
_SHARE_OF_CONTAINER = 0.75


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OGIVE_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("ogive-data")
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    workers: int = Field(3, ge=1)
    lease_seconds: float = Field(30, gt=0)
    retention_days: float | None = Field(None, gt=0)
    webhook_urls: str = Field("", repr=False)  # separated by spaces
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    max_upload_mb: float = Field(2_048, gt=0)
    max_unpacked_mb: float = Field(4_096, gt=0)
    max_json_mb: float = Field(16, gt=0)
    max_queued_jobs: int = Field(2_000, ge=1)
    max_memory_mb: float = Field(8_192, gt=0)
    max_job_seconds: float = Field(6 * 3_600, gt=0)
    max_read_seconds: float = Field(900, gt=0)
    short_job_seconds: float = Field(15, gt=0)

    @property
    def embedded(self) -> bool:
        return self.broker_url is None

    @property
    def memory_mb(self) -> float:
        """What a job, an upload or the heavy requests may use here."""
        return min(self.max_memory_mb, self._container_mb)

    @property
    def memory_allowance(self) -> str:
        """For messages."""
        is_set = self.max_memory_mb <= self._container_mb
        source = "OGIVE_MAX_MEMORY_MB" if is_set else "three quarters of the container's limit"
        return f"it may use {self.memory_mb:,.0f} MiB ({source})"

    @cached_property
    def _container_mb(self) -> float:
        return _SHARE_OF_CONTAINER * cgroups.memory_bytes() / MIB

    @property
    def beat_seconds(self) -> float:
        """The pause between heartbeats, and between rounds of upkeep."""
        return min(1.0, self.lease_seconds / 8)
