"""Writes openapi.json from the app: `make openapi`."""

import json
from pathlib import Path

from ogive_service.app import create_app

description = json.dumps(create_app().openapi(), indent=2, ensure_ascii=False)
Path(__file__).with_name("openapi.json").write_text(description + "\n", encoding="utf-8")
