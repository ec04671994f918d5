import pytest

from ogive_engine import InputError
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as an upload, whose name says nothing of its format."""

    def read(content, max_bytes=2**30, **options):
        path = tmp_path / "upload[1]"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, ReadOptions(**options), max_bytes)

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, **options):
        with pytest.raises(InputError) as caught:
            read(content, **options)
        return caught.value

    return refusal


@pytest.fixture
def scores():
    """A dataset's responses that count, as {(person, item): value}."""

    def scores(dataset):
        persons, items = dataset.persons["id"].to_list(), dataset.items["id"].to_list()
        cells = dataset.counted("person", "item", "value").rows()
        assert len(cells) == dataset.summary.n_responses
        return {(persons[person], items[item]): value for person, item, value in cells}

    return scores


@pytest.fixture
def warnings():
    return lambda dataset: {notice.code: notice.message for notice in dataset.summary.warnings}
