"""The process that reads a file is bounded, and its end leaves nothing behind."""

import tempfile
from io import BytesIO

import pytest

from ogive_engine.read.options import ReadOptions
from ogive_store import datasets
from ogive_store.errors import TooLarge
from ogive_worker.uploads import FOLDER_PREFIX, UploadReader, remove_abandoned_files
from tests.support.samples import matrix, wide_csv

pytestmark = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("limit", ["max_memory_mb", "max_read_seconds"])
def test_reading_stops_at_a_limit(database, settings, scratch, limit):
    reader = UploadReader(database, settings.model_copy(update={limit: 0.01}))
    with pytest.raises(TooLarge, match=f"OGIVE_{limit.upper()}"):
        reader.read("a", BytesIO(wide_csv(matrix())), "quiz.csv", ReadOptions())
    with database.read() as connection:
        assert datasets.page(connection, "a", None, 1) == []
    assert list(scratch.iterdir()) == []


def test_files_left_by_a_killed_process_are_removed_once_old(database, settings, scratch):
    for name in (f"{FOLDER_PREFIX}left", "someone-elses"):
        (scratch / name).mkdir()
    remove_abandoned_files(database, settings)
    assert len(list(scratch.iterdir())) == 2
    remove_abandoned_files(database, settings.model_copy(update={"max_read_seconds": -1}))
    assert [path.name for path in scratch.iterdir()] == ["someone-elses"]
