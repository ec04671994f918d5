"""Exports in the shapes that Moodle and Canvas write, with made-up students."""

import pytest

MOODLE = """\
Surname,First name,Email address,State,Started on,Completed,Time taken,Grade/4.00,Q. 1 /1.00,Q. 2 /2.00,Q. 3 /1.00
Lee,Ann,ann@example.org,Finished,9 March 2024  9:00 AM,9 March 2024  9:10 AM,10 mins,4.00,1.00,2.00,1.00
Lee,Ann,ann@example.org,Finished,2 March 2024  9:00 AM,2 March 2024  9:10 AM,10 mins,2.50,0.00,2.00,0.50
Lee,Ann,lee@example.org,Finished,2 March 2024  9:00 AM,2 March 2024  9:10 AM,10 mins,Not yet graded,-,0.00,Requires grading
Roy,Bo,bo@example.org,In progress,2 March 2024  9:00 AM,-,-,-,1.00,-,-
Overall average,,,,,,,3.25,0.50,1.33,0.75
"""  # noqa: E501
GERMAN = {
    ",": ";",
    ".00": ",00",
    ".50": ",50",
    "Q. ": "F ",
    "Surname": "Nachname",
    "Email address": "E-Mail-Adresse",
    "Started on": "Begonnen am",
    "Grade/": "Bewertung/",
    " March": ". März",
    "Finished": "Beendet",
    "In progress": "In Bearbeitung",
    "Requires grading": "Bewertung notwendig",
    "Overall average": "Gesamtdurchschnitt",
}
CANVAS = """\
name,id,sis_id,section,section_id,submitted,attempt,"11: Pick one,
of these",1.0,12: What is 2 + 2?,2.0,13: Read this,0.0,14: Explain,1.0,n correct,n incorrect,score
Ann Lee,007,s1,A,5,2024-03-09 09:00:00 UTC,2,red,1.0,4,2.0,,0.0,,,2,0,3.0
Ann Lee,007,s1,A,5,2024-03-09 09:00:00 UTC,1,blue,0.0,4,2.0,,0.0,,,1,1,2.0
Bo Roy,8,s2,A,5,2024-03-02 09:00:00 UTC,1,,,,0.0,,0.0,"Because, well",1.0,1,1,1.0
"""


def translated(text):
    for english, german in GERMAN.items():
        text = text.replace(english, german)
    return text


@pytest.mark.parametrize(("content", "q"), [(MOODLE, "Q. "), (translated(MOODLE), "F ")])
def test_moodle(content, q, read, scores, warnings):
    dataset = read(content)
    assert dataset.persons["id"].to_list() == [f"{n}@example.org" for n in ("ann", "lee", "bo")]
    assert scores(dataset) == {
        ("ann@example.org", f"{q}1"): 0,
        ("ann@example.org", f"{q}2"): 1,
        ("ann@example.org", f"{q}3"): 1,
        ("lee@example.org", f"{q}2"): 0,
    }
    assert dataset.summary.platform == "moodle"
    assert "0, 0.5, 1" in warnings(dataset)["partial_credit"]


def test_only_moodles_unanswered_questions_count_as_wrong(read, scores):
    added = scores(read(MOODLE, blanks="wrong")).items() - scores(read(MOODLE)).items()
    assert added == {(("lee@example.org", "Q. 1"), 0)}


def test_moodle_without_addresses_goes_by_both_names(read, warnings):
    dataset = read(MOODLE, ignore=["Email address", "Q. 3 /1.00"])
    assert dataset.persons["id"].to_list() == ["Ann Lee", "Bo Roy"]
    assert dataset.items["id"].to_list() == ["Q. 1", "Q. 2"]
    assert "persons_by_name" in warnings(dataset)


@pytest.mark.parametrize("blanks", ["missing", "wrong"])
def test_canvas(blanks, read, scores):
    dataset = read(CANVAS, blanks=blanks, group="section")
    assert scores(dataset) == {("007", "11"): 0, ("007", "12"): 1, ("8", "12"): 0, ("8", "14"): 1}
    assert dataset.persons.rows() == [("007", "A"), ("8", "A")]
    assert dataset.summary.platform == "canvas"
    assert scores(read(CANVAS, repeats="last"))["007", "11"] == 1


def test_canvas_after_pandas_has_renamed_its_repeated_headers(read, scores):
    assert scores(read(CANVAS.replace("Explain,1.0", "Explain,1.0.1"))) == scores(read(CANVAS))


@pytest.mark.parametrize(
    ("columns", "points"),
    [("{0},{0} [Score],{0} [Feedback]", "{}.00 / 1"), ("{0},Points - {0},Feedback - {0}", "{}")],
    ids=["Google", "Microsoft"],
)
def test_only_the_points_of_a_form_are_items(columns, points, read):
    right, wrong = points.format(1), points.format(0)
    header = f"Username,{columns.format('2 + 2?')},{columns.format('3 + 3?')}"
    dataset = read(f"{header}\nx,4,{right},,5,{wrong},\ny,3,{wrong},,6,{right},\n")
    assert (dataset.summary.n_items, dataset.cells["value"].to_list()) == (2, [1, 0, 0, 1])
