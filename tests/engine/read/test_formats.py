"""However a table is saved, it gives the scores that were written into it."""

import gzip
import io
import json
import re
from zipfile import ZipFile

import polars as pl
import pyreadstat
import pytest
import xlsxwriter
import xlwt

from ogive_engine.read.formats import delimited

HEADER = ["person", "q1", "q2", "q3"]
ROWS = [["007", 1, 0, 1], ["José", 0, None, 1], ["p3", 1, 1, 0], ["p4", 0, 0, 1], ["p5", 1, 1, 1]]
SCORES = {
    (row[0], item): score
    for row in ROWS
    for item, score in zip(HEADER[1:], row[1:], strict=True)
    if score is not None
}
FRAME = pl.DataFrame(ROWS, schema=HEADER, orient="row")


def csv(separator=",", spelling=(0, 1), gap="", quote=""):
    words = {0: spelling[0], 1: spelling[1], None: gap}
    return "".join(
        separator.join(f"{quote}{words.get(cell, cell)}{quote}" for cell in row) + "\n"
        for row in [HEADER, *ROWS]
    )


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def old_workbook(rows):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Scores")
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    book.save(file)
    return file.getvalue()


CLEAN = csv()
LINES = CLEAN.splitlines()
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": csv(";", ("0,00", "1,00")),
    "quoted decimal commas": csv(",", ("0,0", "1,0"), quote='"'),
    "tabs": csv("\t"),
    "spaces after commas": csv(", "),
    "spaces before quotes": csv(", ", quote='"'),
    "floats": csv(spelling=("0.0", "1.0"), gap="NaN"),
    "booleans": csv(spelling=("FALSE", "TRUE"), gap="NA"),
    "German booleans": csv(";", ("FALSCH", "WAHR")),
    "words": csv(spelling=("Incorrect", "correct"), gap="-"),
    "yes and no": csv(spelling=("no", "Yes")),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "accents apart": CLEAN.replace("é", "e\u0301"),
    "upper-case header": CLEAN.replace("person", " PERSON "),
    "title": "Results, spring term\n\n" + CLEAN,
    "padded title": "Results,,,\n,,,\nExported:,2024-05-01,,\n" + CLEAN,
    "separator line": "sep=;\n" + csv(";"),
    "group names above": "Who,Algebra,Algebra,Geometry\n" + CLEAN,
    "empty rows": CLEAN.replace("p3", "\n,,,\n  \np3") + ",,,\n" * 30,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the body": CLEAN.replace("1\n", "1,\n"),
    "totals": CLEAN + "\nTotal,3,2,4\nAverage,0.6,0.5,0.8\n",
    "maximum points": CLEAN.replace("007", "Points possible,1,1,1\n007"),
    "pandas index": "\n".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(LINES)),
    "R row names": CLEAN.replace("person", '""'),
    "R write.table": csv("\t").replace("person\t", ""),
    "gzip": gzip.compress(CLEAN.encode()),
    "xlsx": workbook(Scores=[HEADER, *ROWS]),
    "xlsx with notes and title": workbook(Notes=[["Hi"]], Scores=[["Quiz"], [], HEADER, *ROWS]),
    "xls": old_workbook([["Quiz"], HEADER, *ROWS]),
    "parquet": parquet(FRAME),
    "parquet of booleans and floats": parquet(FRAME.cast({"q1": pl.Boolean, "q2": pl.Float32})),
    "parquet in gzip": gzip.compress(parquet(FRAME)),
    "json lines": FRAME.write_ndjson(),
    "json lines without nulls": "\r\n\r\n".join(
        json.dumps({k: v for k, v in row.items() if v is not None}) for row in FRAME.to_dicts()
    ),
    "json lines with NaN": "\n".join(map(json.dumps, FRAME.to_dicts())).replace("null", "NaN"),
    "notes at the foot": CLEAN + "\nExported on 1 May\n",
    "long": FRAME.unpivot(index="person", variable_name="item", value_name="score").write_csv(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_scores(form, read, scores):
    dataset = read(FORMS[form])
    assert scores(dataset) == SCORES
    assert dataset.persons["id"].to_list() == [row[0] for row in ROWS]
    assert dataset.items["id"].to_list() == HEADER[1:]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_not_guessed(encoding, read, refusal, scores):
    content = CLEAN.encode(encoding)
    assert "`encoding`" in refusal(content).message
    assert scores(read(content, encoding=encoding)) == SCORES


@pytest.mark.parametrize(
    ("content", "persons", "first_row"),
    [
        ("1,0,1\n0,1,1\n1,1,0\n", ["1", "2", "3"], [1, 0, 1]),
        ("1,,,\n0,1,1,0\n1,1,0,1\n", ["1", "2", "3"], [1]),
        ("ann,1,0,1\nbo,0,1,1\ncy,1,1,0\n", ["ann", "bo", "cy"], [1, 0, 1]),
        ("533.5,503\n528.1,496\n511.7,482\n", ["1", "2", "3"], [533.5, 503]),
    ],
)
def test_a_table_without_a_header_keeps_its_first_row(content, persons, first_row, read, warnings):
    dataset = read(content)
    assert dataset.persons["id"].to_list() == persons
    assert dataset.cells.filter(person=0)["value"].to_list() == first_row
    assert dataset.items["id"][0] == "item1"
    assert "no_header" in warnings(dataset)


def test_a_long_table_without_a_header(read, scores):
    assert scores(read("a,x,1\na,y,0\nb,x,0\n")) == {("a", "x"): 1, ("a", "y"): 0, ("b", "x"): 0}


@pytest.mark.parametrize("names", ["0,1,2", "1,2,3", "101,205,317", "1.1,1.2,2.1"])
def test_items_may_be_named_by_numbers(names, read):
    dataset = read(f"{names}\n" + "1,0,1\n0,1,1\n1,1,0\n" * 3)
    assert dataset.items["id"].to_list() == names.split(",")
    assert dataset.summary.n_persons == 9


def test_a_bare_data_frame_has_a_header_and_an_index(read, scores):
    assert scores(read(",0,1\n0,1,\n1,,0\n2,1,\n")) == {("0", "0"): 1, ("1", "1"): 0, ("2", "0"): 1}


def test_a_row_that_could_be_a_header_or_scores_needs_the_option(read, refusal):
    content = "1,2,3,4\n2,2,3,4\n4,3,1,1\n"
    assert "`header`" in refusal(content).message
    assert read("a,b,c,d\n" + content).summary.n_persons == 3
    assert [read(content, header=row).summary.n_persons for row in (0, 1)] == [3, 2]


def test_quotes_and_line_breaks_survive_the_ends_of_blocks(read, scores, monkeypatch):
    monkeypatch.setattr(delimited, "read_block", _in_tiny_blocks(delimited.read_block))
    notes = ['"two\nlines, one cell"', '5" disk', '"say ""hi"""', "", '7" disk']
    rows = [f"p{n},{notes[n % 5]},{n % 2},1\n" for n in range(40)]
    dataset = read("person,notes,q1,q2\n" + "".join(rows), header=1)
    assert [scores(dataset)[f"p{n}", "q1"] for n in range(40)] == [0, 1] * 20


def _in_tiny_blocks(read_block):
    return lambda text, length: read_block(text, 25)


def test_a_sheet_can_be_chosen(read, refusal, scores, warnings):
    content = workbook(Autumn=[HEADER, *ROWS[:2]], Spring=[HEADER, *ROWS])
    assert "'Spring'" in warnings(read(content))["other_sheets"]
    assert scores(read(content, sheet="Spring")) == SCORES
    assert "'Autumn', 'Spring'" in refusal(content, sheet="Summer").message


def test_error_cells_in_a_workbook_are_reported(read, warnings):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER, *ROWS]):
            sheet.write_row(number, 0, row)
        sheet.write_formula(2, 2, "=1/0", None, "#DIV/0!")
    assert "error_cells" in warnings(read(file.getvalue()))


def test_spss(read, refusal, scores, tmp_path):
    labels = {"q1": {0: "wrong", 1: "right"}}
    pyreadstat.write_sav(FRAME, tmp_path / "a.sav", variable_value_labels=labels)
    content = (tmp_path / "a.sav").read_bytes()
    assert scores(read(content)) == SCORES
    assert refusal(content[:300]).code == "damaged_file"


@pytest.mark.parametrize("stored", ["<v>0</v>", "<v></v>", ""])
def test_a_formula_without_a_stored_value_is_no_blank(stored, read, refusal):
    """XlsxWriter stores 0 with every formula, and openpyxl nothing."""
    rows = [[None, *HEADER, "Total"], *([None, *row[:3], "=1*1", "=1+1"] for row in ROWS)]
    file = io.BytesIO()
    with ZipFile(io.BytesIO(workbook(Scores=rows))) as source, ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(b"(?<=</f>)<v>0</v>", stored.encode(), source.read(name)))
    error = refusal(file.getvalue())
    assert (error.code, error.columns) == ("formula_without_value", ["q3"])
    assert read(file.getvalue(), ignore="q3").summary.n_items == 2


def test_whole_floats_in_parquet_are_the_same_ids_as_integers(read):
    frame = pl.DataFrame(
        {"id": [7.0, 8.0], "item": [1, 1], "resp": [1, 0], "tags": [[1], [2]], "raw": b"\xff"}
    )
    assert read(parquet(frame)).persons["id"].to_list() == ["7", "8"]


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        ("", "empty_file", "empty"),
        ("person,q1,q2\n", "no_responses", "no rows"),
        (CLEAN + "Doe, Jo,1,0,1\n", "too_many_cells", "Row 7"),
        (CLEAN + '"Jo,1,0,1\np9,1,1,1\n', "broken_quotes", "Row 7"),
        ('{"person": "a", "q1": 1}\n{"person": ', "invalid_json", "Line 2"),
        ('[{"person": "a", "q1": 1}]', "invalid_json", "line per row"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "unknown_format", "xlsx"),
        (FORMS["gzip"][:-9], "damaged_file", "cut short"),
        (FORMS["xlsx"][:-30], "damaged_file", "cut short"),
        (FORMS["parquet"][:-30], "damaged_file", "cut short"),
    ],
    ids=range(10),
)
def test_a_broken_file_is_refused_with_its_cause(content, code, words, refusal):
    error = refusal(content)
    assert error.code == code
    assert words in error.message


def test_nan_is_a_gap_in_json_lines_but_stays_text_in_an_id(read, scores):
    ids = ["mean: NaN, n: 3", '{"loss": NaN}']
    lines = [json.dumps({"person": name, "q1": 1, "q2": float("nan"), "q3": 0}) for name in ids]
    expected = {(name, item): score for name in ids for item, score in (("q1", 1), ("q3", 0))}
    assert scores(read("\n".join(lines))) == expected
