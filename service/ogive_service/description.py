"""The OpenAPI description. `make openapi` writes it to openapi/openapi.json."""

from typing import Any

from fastapi import FastAPI

from ogive_service.access.gate import is_public
from ogive_service.problems import MEDIA_TYPE, Problem

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}


class DescribedApi(FastAPI):
    """Adds what the middleware does, which FastAPI cannot see: keys and problem documents."""

    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        components = description["components"]
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        components["schemas"]["Problem"] = Problem.model_json_schema()
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        for path, operations in description["paths"].items():
            for operation in operations.values():
                operation["security"] = [] if is_public(path) else [{"key": []}]
                responses = operation["responses"]
                responses.pop("422", None)
                responses["4XX"] = {"description": "The request is refused.", "content": _PROBLEM}
                responses["503"] = {"description": "The database is down.", "content": _PROBLEM}
                responses["507"] = {"description": "A disk is full.", "content": _PROBLEM}
        _tuples_as_lists(components)
        return description


def _tuples_as_lists(node: Any) -> None:
    """A tuple of one type is a list of fixed length, which more tools can read."""
    if isinstance(node, dict):
        places = node.get("prefixItems")
        if places and all(place == places[0] for place in places):
            node["items"] = node.pop("prefixItems")[0]
        node = list(node.values())
    if isinstance(node, list):
        for part in node:
            _tuples_as_lists(part)
