"""Keys and item sheets, in the forms that people write them."""

import polars as pl
import pytest

from ogive_engine import InputError
from ogive_engine.read.item_sheet import read_item_sheet
from ogive_engine.read.options import ReadOptions

KEY = {"q1": "A", "q2": "B|C", "q3": "*"}
SHEET = """\
Item;Key;Type;Maximum;Reversed;Dimension;Testlet;Author
q1;A;3PL;;;maths;;Lee
q2;B|C;;;no;maths;story;Lee
r1;;grm;4,0;x;mood;story;Roy
"""


@pytest.fixture
def sheet(tmp_path):
    def sheet(content):
        (tmp_path / "sheet").write_text(content)
        return read_item_sheet(tmp_path / "sheet")

    return sheet


@pytest.mark.parametrize(
    "text",
    [
        '{"q1": "A", "q2": ["B", "C"], "q3": "*"}',
        "\ufeffitem,key\r\nq1,A\r\nq2,B|C\r\nq3,*\r\n",
        "Frage;Lösung\nq1;A\nq2;B|C\nq3;*\n",
        "q1,A\n\nq2,B|C\nq3,*\nq4,\n",
        "q1\tq2\tq3\nA\tB|C\t*\n",
        "ID,q1,q2,q3\nKEY,A,B|C,*\n",
    ],
)
def test_a_key_is_json_or_csv_as_text_or_as_a_file(text, sheet):
    assert ReadOptions(key=text).key == sheet(text).key == KEY


def test_several_right_answers_and_credit_for_all(read):
    dataset = read("id,q1,q2,q3\nx,A,b,D\ny,B,C,\nz,A,A,A\n", key=KEY, blanks="wrong")
    assert dataset.cells["value"].to_list() == [1, 1, 1, 0, 1, 1, 1, 0, 1]


def test_an_item_sheet_fills_the_key_and_the_models_options(sheet, tmp_path):
    found = sheet(SHEET)
    assert found.key == {"q1": "A", "q2": "B|C"}
    assert found.model_options == {
        "item_types": {"q1": "3pl", "r1": "grm"},
        "max_score": {"r1": 4},
        "reverse": ["r1"],
        "dimensions": {"maths": ["q1", "q2"], "mood": ["r1"]},
        "testlets": {"story": ["q2", "r1"]},
    }
    assert found.unread == ["Author"]
    frame = pl.read_csv(SHEET.encode(), separator=";")
    for write in frame.write_excel, frame.write_parquet, frame.write_ndjson:
        write(tmp_path / "other.xlsx")
        assert read_item_sheet(tmp_path / "other.xlsx") == found


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SHEET.replace("q2", "q1"), "'q1'"),
        (SHEET.replace("4,0", "2,5"), "maximum of 'r1'"),
        (SHEET.replace(";x;", ";perhaps;"), "'perhaps'"),
        (SHEET.replace("Item", "Nr"), "a column 'item'"),
        ('{"q1": "A",}', "not valid JSON"),
    ],
)
def test_a_faulty_item_sheet_is_refused_with_the_place(content, words, sheet):
    with pytest.raises(InputError, match=words):
        sheet(content)
