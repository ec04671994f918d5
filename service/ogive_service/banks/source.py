"""A bank as the key of a cache, which its changing counts must not spoil."""

from dataclasses import dataclass, field
from functools import lru_cache

from ogive_service.services import Services
from ogive_store.banks import items
from ogive_store.banks.catalog import Bank
from ogive_store.database import Database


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

    def skills(self) -> dict[str, list[str]]:
        return _skills(self, self.bank.n_items, self.bank.n_edits)


@lru_cache(maxsize=64)
def _item_ids(source: Source, n_items: int) -> list[str]:
    with source.database.read() as connection:
        return items.ids_by_number(connection, source.bank)


@lru_cache(maxsize=16)
def _skills(source: Source, n_items: int, n_edits: int) -> dict[str, list[str]]:
    with source.database.read() as connection:
        return items.skills(connection, source.bank)
