"""Keys and item sheets, in the forms that people write them."""

import numpy as np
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
    dataset = read("id,q1,q2,q3\nx,A,b,D\ny,B,C,\nz,A,A,A\n", key=KEY)
    assert dataset.cells["value"].to_list() == [1, 1, 1, 0, 1, 1, 1, 0, 1]


def test_an_item_sheet_fills_the_key_and_the_models_options(sheet, tmp_path):
    found = sheet(SHEET)
    assert found.key == {"q1": "A", "q2": "B|C"}
    assert found.model_options == {
        "item_types": {"q1": "3pl", "r1": "grm"},
        "max_score": 4,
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


def choices(n=60, k=12, letters="ABCD"):
    """With their key; six in ten are right."""
    random = np.random.default_rng(7)
    key = random.choice(list(letters), k)
    return np.where(random.random((n, k)) < 0.5, key, random.choice(list(letters), (n, k))), key


def as_sheet(cells, *above):
    rows = [["id", *(f"q{n}" for n in range(cells.shape[1]))], *above]
    return "\n".join(map(",".join, rows + [[f"s{n}", *row] for n, row in enumerate(cells)]))


def marked(read, cells, key, **options):
    return read(as_sheet(cells), key={f"q{n}": right for n, right in enumerate(key)}, **options)


@pytest.mark.parametrize(
    ("label", "letters", "options"),
    [
        ("KEY", "ABCD", {}),
        ("Avain", "ABCD", {}),
        ("", "ABCD", {}),
        ("Answer key", "1234", {}),
        ("s999", "ABCD", {"key_row": 2}),
        ("Avain", "1234", {"key_row": 2}),
    ],
)
def test_a_row_of_the_sheet_may_be_the_key(label, letters, options, read, refusal):
    cells, key = choices(letters=letters)
    content = as_sheet(cells, [label, *key])
    if options:
        assert "key_row" in refusal(content).options
    assert read(content, **options).cells["value"].to_list() == (cells == key).ravel().tolist()


def test_a_key_that_is_given_corrects_the_row(read):
    cells, key = choices()
    dataset = read(as_sheet(cells, ["KEY", *key]), key={"q0": "*"})
    assert dataset.items["key"].to_list() == ["*", *key[1:]]


def test_a_skipped_question_is_wrong_but_an_absentee_has_no_score(read):
    cells, key = choices()
    cells[0], cells[1, 3], cells[2, 5] = "", "", "9"
    for n in range(3, 27):  # out of time, each at a different point
        cells[n, 6 + n % 6 :] = ""
    summary = marked(read, cells, key, missing="9").summary
    assert summary.passed_over == {"blank": 12, "missing_code": 1}
    assert summary.blanks_scored_wrong == (cells[1:] == "").sum()
    assert marked(read, cells, key, blanks="missing").summary.blanks_scored_wrong == 0


@pytest.mark.parametrize(
    "lacking", [[slice(0, 4), slice(4, 8), slice(8, 12)], [slice(0), slice(8, 12)]]
)
def test_what_a_booklet_lacks_is_not_wrong(lacking, read):
    cells, key = choices()
    for n, row in enumerate(cells):
        row[lacking[n % len(lacking)]] = ""
    n_lacking = (cells == "").sum()
    cells[0, 6] = ""
    summary = marked(read, cells, key).summary
    assert (summary.passed_over, summary.blanks_scored_wrong) == ({"blank": n_lacking}, 1)


def test_items_drawn_at_random_are_not_wrong_where_blank(read):
    cells, key = choices()
    cells[np.random.default_rng(8).random(cells.shape).argsort(axis=1) < 3] = ""
    assert marked(read, cells, key).summary.blanks_scored_wrong == 0


@pytest.mark.parametrize(
    ("marks", "skipped"),
    [(["0,2", "3,0", "1,1"], 0), (["0,", ",0", "3,"], None), (["1,2", "3,1", "2,2"], None)],
    ids=["compulsory", "a choice", "ratings"],
)
def test_a_skipped_essay_scores_nothing_only_where_all_had_to_write_it(
    marks, skipped, read, scores
):
    rows = [f"p{n},{'AB'[n % 2]},B,{marks[n % 3]}" for n in range(12)]
    sheet = "\n".join(["id,q1,q2,essay1,essay2", *rows, "skips,A,B,,2", "absent,,,,"])
    found = scores(read(sheet, key={"q1": "A", "q2": "B"}))
    assert found.get(("skips", "essay1")) == skipped
    assert "absent" not in {person for person, _ in found}
