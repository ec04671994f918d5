"""Input past a limit, and input that is mangled at random, is refused and never crashes."""

import gzip
import io
import os
import random
from contextlib import suppress
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from ogive_engine import InputError
from ogive_engine.limits import MAX_COLUMNS, MAX_ITEMS, MAX_LINE_LENGTH
from ogive_engine.read import assemble
from ogive_engine.read.codebook import Codebook

TABLE = pl.DataFrame(
    {
        "person": ["a", "b", "b", "d"],
        "date": ["2024-03-14 10:00", "2 May 2024", "01/13/2024", None],
        "q1": [1, 0, 2, None],
        "q2": [0.5, 1, 0, 1],
    }
)
PIECES = [*b',;\t"\n\r 019.-\0\xff{}[:', b"NA", b"Total", b"item", b"score", b"1e999", b"Grade/1"]
OPTIONS = [{}, {"blanks": "wrong"}, {"key": {"q1": "1"}}, {"header": 0}, {"weight": "q2"}]


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def test_a_small_file_that_unpacks_to_a_large_one_is_refused(refusal):
    many = pl.DataFrame({"id": ["x" * 100] * 20_000, "a": 1})
    files = gzip.compress(many.write_csv().encode()), saved(many.write_parquet)
    for content in *files, saved(many[:2_000].write_excel):
        assert len(content) < 50_000
        assert refusal(content, max_bytes=50_000).code == "file_too_large"


@pytest.mark.parametrize("line", [b"\0", b"p1,1,0,1,1,0,1,0,0,1,1,0,1,0,0,1\n"])
def test_a_gzip_bomb_is_refused_long_before_its_end(line, refusal):
    """Its tail is damaged, which a reader that went on to the limit would report."""
    member = gzip.compress(line * (2**24 // len(line)))
    content = member * 4 + b"\x1f\x8b" + member[3:] * 400
    assert refusal(content, max_bytes=2**32).code == "file_too_large"


def test_a_stray_cell_far_out_on_a_sheet_is_refused_before_loading(refusal):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "id")
        sheet.write(1_000_000, 30, 1)
    assert "row 1,000,001 and column 31" in refusal(file.getvalue()).message


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: "id,a\n" + "x" * 1_001 + ",1\n", "id_too_long"),
        (lambda: "id," + "a" * 1_001 + "\nx,1\n", "id_too_long"),
        (lambda: "x" * 2 * MAX_LINE_LENGTH, "line_too_long"),
        (lambda: ",".join(f"q{n}" for n in range(900)) + "\n1" * 30_000, "too_few_cells"),
        (lambda: "a," * MAX_COLUMNS + "a\n", "too_many_columns"),
        (
            lambda: "id,item,resp\n" + "".join(f"x,{n},1\n" for n in range(MAX_ITEMS + 1)),
            "too_many_items",
        ),
    ],
)
def test_limits(make, code, refusal):
    assert refusal(make()).code == code


def test_too_many_persons_are_refused_before_the_end_of_the_file(refusal, monkeypatch):
    monkeypatch.setattr(assemble, "MAX_PERSONS", 10)
    content = "id,a\n" + "".join(f"person {n},1\n" for n in range(500_000))
    assert refusal(content.encode() + b"\xff").code == "too_many_persons"


def test_the_codebook_agrees_with_a_dict():
    numbers = np.random.default_rng(0).integers(30_000, size=(8, 10_000))
    book, expected = Codebook(), {}
    for block in numbers:
        texts = [f"student-{n}" if n % 100 else None for n in block]
        codes = [expected.setdefault(text, len(expected)) for text in texts]
        assert book.code(pl.Series(texts)).tolist() == codes
    assert book.texts.to_list() == list(expected)


def mangled(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 6)):
        at, piece = rng.randrange(len(content) + 1), rng.choice(PIECES)
        piece = bytes([piece]) if isinstance(piece, int) else piece
        content[at : at + rng.choice([0, len(piece), len(piece), 12])] = piece
    return bytes(content)


SEEDS = {
    "wide": TABLE.write_csv().encode(),
    "long": TABLE.unpivot(index=["person", "date"], variable_name="item").write_csv().encode(),
    "moodle": b"Name,First,State,Grade/2,Q. 1 /1,Q. 2 /1\na,b,Finished,1,1,-\nAverage,,,1,1,0\n",
    "canvas": b"name,id,attempt,1: a,1.0,2: b,2.0,score\nx,1,2,a,1,,,1\nx,1,1,b,0,c,2,2\n",
    "form": b"At,Mail,a,a [P],a [F],b,b [P],b [F]\n9:00,x@y,c,1.00 / 1,,,-- / 2,\n",
    "key row": b"id,q1,q2,q3\nKEY,A,B,C\nx,A,B,A\ny,C,B,C\nz,A,,C\n",
    "strings": b"p1 010011\np2 110101\np3 001110\n",
    "nested": b'{"id": "x", "r": {"q1": 1, "q2": 0}}\n{"id": "y", "r": {"q1": 0}}\n',
    "jsonl": TABLE.write_ndjson().encode(),
    "gzip": gzip.compress(TABLE.write_csv().encode(), mtime=0),
    "xlsx": saved(TABLE.write_excel),
    "parquet": saved(TABLE.write_parquet),
}


def mangled_inside(workbook, rng):
    """Under the zip archive's checksums, which would catch any other change."""
    file = io.BytesIO()
    with ZipFile(io.BytesIO(workbook)) as source, ZipFile(file, "w") as target:
        chosen = rng.choice(["xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/workbook.xml"])
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, mangled(content, rng) if name == chosen else content)
    return file.getvalue()


@pytest.mark.parametrize("kind", SEEDS)
def test_a_mangled_file_gives_a_sound_dataset_or_a_refusal(kind, read, scores):
    rng = random.Random(kind)
    assert scores(read(SEEDS[kind]))
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 60))):
        mangle = rng.choice([mangled, mangled_inside]) if kind == "xlsx" else mangled
        with suppress(InputError):
            dataset = read(mangle(SEEDS[kind], rng), **rng.choice(OPTIONS))
            assert np.isfinite(list(scores(dataset).values())).all()
            assert dataset.persons["id"].is_unique().all()
            assert dataset.items["id"].is_unique().all()
