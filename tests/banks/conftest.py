from contextlib import closing

import pytest

from ogive_store import keys
from tests.support.banks import Local


@pytest.fixture
def local(database, settings):
    """A client with a bank, on each database in turn. Jobs run only when `work` is called."""
    with database.write() as connection:
        key = keys.create(connection, "school")
    with closing(Local(database, settings, key)) as client, client:
        client.configure()
        yield client
