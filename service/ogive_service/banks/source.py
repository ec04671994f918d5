"""A bank as the key of a cache, which its changing counts must not spoil."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar, TypeVarTuple

from pydantic_core import from_json

from ogive_engine.schema.banks import Parameters
from ogive_service.services import Services
from ogive_store.banks import items, versions
from ogive_store.banks.catalog import Bank
from ogive_store.database import Database

T = TypeVar("T")
Key = TypeVarTuple("Key")

_MOST_BANKS = 64


@dataclass(frozen=True)
class Source:
    """A cache with this key is asked only about a bank that the request has just found."""

    database: Database
    id: str
    bank: Bank = field(compare=False)

    @classmethod
    def of(cls, running: Services, bank: Bank) -> "Source":
        return cls(running.database, bank.id, bank)

    def item_ids(self) -> list[str]:
        """By number, of at least the items that the bank had when it was found."""
        return _item_ids(self, self.bank.n_items)

    def parameters(self, version: int) -> Parameters:
        with self.database.read() as connection:
            document = versions.document(connection, self.bank, version)
        # Validating the JSON itself would take several times the memory, which a process keeps.
        return Parameters.model_validate(from_json(document))

    def skills(self) -> dict[str, list[str]]:
        return _skills(self, self.bank.n_items, self.bank.n_edits)


def latest_per_bank(build: Callable[[Source, *Key], T]) -> Callable[[Source, *Key], T]:
    """Keeps what was last built for each bank. Its counts only rise, so the rest would be waste."""

    @lru_cache(maxsize=_MOST_BANKS)
    def place_of(source: Source) -> dict[tuple[*Key], T]:
        return {}

    def cached(source: Source, *key: *Key) -> T:
        if (found := (place := place_of(source)).get(key)) is None:
            place.clear()
            found = place[key] = build(source, *key)
        return found

    return cached


@latest_per_bank
def _item_ids(source: Source, n_items: int) -> list[str]:
    with source.database.read() as connection:
        return items.ids_by_number(connection, source.bank)


@latest_per_bank
def _skills(source: Source, n_items: int, n_edits: int) -> dict[str, list[str]]:
    with source.database.read() as connection:
        return items.skills(connection, source.bank)
