"""One JSON object per line on standard error, with ids and never response data."""

import json
import logging
import traceback
from datetime import UTC, datetime

from ogive_store.settings import Settings

_logger = logging.getLogger("ogive")


def log(
    event: str, *, level: int = logging.INFO, error: BaseException | None = None, **fields: object
) -> None:
    _logger.log(level, event, exc_info=error, extra={"fields": fields})


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = type(error).__name__
            frames = traceback.extract_tb(error.__traceback__)
            line["traceback"] = [f"{at.filename}:{at.lineno} {at.name}" for at in frames]
            # An exception's text may quote a person's id or answers.
            if _logger.isEnabledFor(logging.DEBUG):
                line["message"] = str(error)
        return json.dumps(line, default=str)


def configure_logs(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(settings.log_level.upper())
