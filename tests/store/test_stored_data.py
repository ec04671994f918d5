"""Datasets and frames: they come back as they went in, and go when they are deleted."""

from dataclasses import replace
from io import BytesIO

import polars as pl
import pytest
import sqlalchemy as sa
from polars.testing import assert_frame_equal

from ogive_engine.read.inline import from_matrix
from ogive_store import attempts, calibrations, datasets, frames, jobs, keys, tables, upkeep
from ogive_store.errors import Conflict, NotFound, TooLarge
from tests.support.samples import matrix

DATASET = from_matrix(matrix(300, 6))


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 2_000)
    monkeypatch.setattr(datasets, "BYTES_PER_COMMIT", 2_000)


def rows_left(database):
    """Counts in every table that holds a tenant's data."""
    with database.read() as connection:
        counts = {
            table.name: connection.scalar(sa.select(sa.func.count()).select_from(table))
            for table in tables.metadata.sorted_tables
            if "tenant" in table.c
        }
    return {name: count for name, count in counts.items() if count}


def test_a_dataset_comes_back_whole_from_many_chunks(database):
    cells = DATASET.cells.with_columns(
        time=pl.from_epoch("person").dt.replace_time_zone("UTC"),
        choice=pl.when(pl.col("value") == 1).then(pl.lit("é\0")),
        draws=pl.concat_list(pl.col("item") / 3, float("nan")),
    )
    datasets.save(database, "a", "id", replace(DATASET, cells=cells), "quiz.csv")
    with database.read() as connection:
        loaded = datasets.load(connection, "a", "id")
        for offset, limit in [(0, 1), (40, 500), (1_799, 5), (1_800, 5), (9_999, 1)]:
            page = datasets.stored_frame("a", "id", "cells").read(connection, offset, limit)
            assert_frame_equal(page, cells.slice(offset, limit))
    assert rows_left(database)["dataset_chunks"] > 20
    assert loaded.summary == DATASET.summary
    assert_frame_equal(loaded.cells, cells)
    assert_frame_equal(loaded.persons, DATASET.persons)

    datasets.delete(database, "a", "id")
    assert rows_left(database) == {}


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_a_chunk_holds_no_text_of_other_rows(dtype, monkeypatch):
    def uncompressed(frame, file, compression, **options):
        write_ipc(frame, file, **options)

    write_ipc = pl.DataFrame.write_ipc
    monkeypatch.setattr(pl.DataFrame, "write_ipc", uncompressed)
    both = pl.DataFrame(
        {"id": ["the person who was erased", "the person who stays"]}, {"id": dtype}
    )
    for rest in (both.slice(1), both.filter(pl.Series([False, True]))):
        chunk = frames.encode(rest)
        assert b"stays" in chunk
        assert b"erased" not in chunk
        assert pl.read_ipc(BytesIO(chunk))["id"].to_list() == ["the person who stays"]


def test_a_dataset_in_use_stays(database, settings, order):
    datasets.save(database, "a", "id", DATASET, "quiz.csv")
    job = calibrations.submit(database, settings, "a", order, "id")
    with pytest.raises(Conflict, match=job.id):
        datasets.delete(database, "a", "id")
    with database.write() as connection:
        datasets.load(connection, "a", "id")
        jobs.cancel(connection, "a", job.id)
    datasets.delete(database, "a", "id")
    with pytest.raises(NotFound):
        calibrations.submit(database, settings, "a", order, "id")


def test_inline_data_goes_with_the_last_job_that_uses_it(database, settings, order):
    first = calibrations.submit(database, settings, "a", order, DATASET)
    second = calibrations.submit(database, settings, "a", order, first.dataset_id)
    with database.write() as connection:
        jobs.delete(connection, "a", first.id)
        datasets.load(connection, "a", first.dataset_id)
        jobs.delete(connection, "a", second.id)
    assert rows_left(database) == {}


def test_a_job_too_large_for_memory_is_refused_and_leaves_nothing(database, settings, order):
    cramped = settings.model_copy(update={"max_memory_mb": 0.001})
    with pytest.raises(TooLarge, match="OGIVE_MAX_MEMORY_MB"):
        calibrations.submit(database, cramped, "a", order, DATASET)
    assert rows_left(database) == {}


def test_a_half_written_dataset_is_never_seen_and_is_swept_up(database, settings, monkeypatch):
    def dying(*arguments, chunks=datasets._chunks):
        yield from list(chunks(*arguments))[:5]
        raise SystemExit

    monkeypatch.setattr(datasets, "_chunks", dying)
    monkeypatch.setattr(datasets, "BYTES_PER_COMMIT", 1)
    with pytest.raises(SystemExit):
        datasets.save(database, "a", "id", DATASET, "quiz.csv")
    with database.read() as connection, pytest.raises(NotFound):
        datasets.load(connection, "a", "id")
    upkeep.remove_abandoned_uploads(database, settings)
    assert rows_left(database) == {"datasets": 1, "dataset_chunks": 5}
    upkeep.remove_abandoned_uploads(database, settings.model_copy(update={"max_read_seconds": -1}))
    assert rows_left(database) == {}


def test_retention_removes_only_what_is_old_and_not_needed(database, settings, order):
    for dataset_id in ("old", "needed", "new"):
        datasets.save(database, "a", dataset_id, DATASET, "quiz.csv")
    calibrations.submit(database, settings, "a", order, DATASET)
    attempts.fail(database, attempts.claim(database, settings, "pool"), "code", "detail")
    waiting = calibrations.submit(database, settings, "a", order, "needed")
    with database.write() as connection:
        uploads, every_job = tables.datasets, tables.jobs
        connection.execute(uploads.update().where(uploads.c.id != "new").values(created_at=0))
        connection.execute(every_job.update().values(finished_at=every_job.c.finished_at - 2e5))

    before = rows_left(database)
    upkeep.apply_retention(database, settings)
    upkeep.apply_retention(database, settings.model_copy(update={"retention_days": 1e5}))
    assert rows_left(database) == before
    upkeep.apply_retention(database, settings.model_copy(update={"retention_days": 2}))
    with database.read() as connection:
        assert set(connection.scalars(sa.select(uploads.c.id))) == {"needed", "new"}
        assert [job.id for job in jobs.page(connection, "a", None, 9)] == [waiting.id]


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_neither_deleted_data_nor_any_key_is_in_sqlites_files(database, settings):
    def on_disk():
        return b"".join(path.read_bytes() for path in settings.data_dir.iterdir())

    with database.write() as connection:
        key = keys.create(connection, "a")
    datasets.save(database, "a", "id", DATASET, "class-7b.csv")
    traces = [b"class-7b", frames.encode(DATASET.items)[-300:]]
    assert all(trace in on_disk() for trace in traces)
    datasets.delete(database, "a", "id")
    assert not any(trace in on_disk() for trace in [*traces, key[-48:].encode()])


def test_data_in_an_unknown_format_is_refused_not_misread(database):
    datasets.save(database, "a", "id", DATASET, "quiz.csv")
    with database.write() as connection:
        connection.execute(tables.dataset_chunks.update().values(format=99))
        with pytest.raises(Conflict, match="format 99"):
            datasets.load(connection, "a", "id")
