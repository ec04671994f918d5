"""Answer keys in a text box, and the stored dataset that goes with each."""

import json
import re
from contextlib import suppress

import sqlalchemy as sa

from ogive_engine.errors import InputError
from ogive_engine.read.key import as_key, key_from_rows
from ogive_engine.read.rescoring import key_of, rescored
from ogive_store import datasets
from ogive_store.database import Database, new_id
from ogive_store.idempotency import Idempotency
from ogive_store.settings import Settings


def typed_key(text: str) -> dict[str, str]:
    """Beside what the API takes, a line such as `q1 B` or `q1: B` for each item."""
    lines = [line.strip(" ") for line in text.splitlines() if line.strip()]
    is_table = len(lines) == 2 and all(len(re.findall("[,;]", line)) > 1 for line in lines)
    if is_table or re.match(r"\s*([{\[]|\w+\s*$)", text):
        return {item: str(answer) for item, answer in dict(as_key(text)).items()}
    return key_from_rows([_cells(line) for line in lines])


def _cells(line: str) -> list[str]:
    cells = line.split("\t") if "\t" in line else re.split("[=:;,]", line, maxsplit=1)
    return [cell.strip() for cell in cells] if cells[1:] else line.rsplit(maxsplit=1)


def key_text(key: dict[str, str]) -> str:
    """The plainest text that `typed_key` turns back into this key."""
    for gap in " ", "\t":
        text = "\n".join(item + gap + answer for item, answer in key.items())
        with suppress(InputError):
            if typed_key(text) == key:
                return text
    return json.dumps(key, ensure_ascii=False, indent=0)


def stored_key(connection: sa.Connection, tenant: str, dataset_id: str) -> dict[str, str]:
    items = datasets.stored_frame(tenant, dataset_id, "items").read(connection)
    return {} if items is None else key_of(items)


def dataset_for_key(
    database: Database,
    settings: Settings,
    tenant: str,
    dataset_id: str,
    text: str,
    once: Idempotency | None,
) -> str:
    """This dataset's id if the key is its own, or else that of a copy which the key has scored."""
    key = typed_key(text)
    with database.snapshot() as connection:
        name = datasets.get(connection, tenant, dataset_id).name
        if key == stored_key(connection, tenant, dataset_id):
            return dataset_id
        dataset = datasets.load(connection, tenant, dataset_id)
    return datasets.save(database, tenant, new_id(), rescored(dataset, key), name or "Data", once)
