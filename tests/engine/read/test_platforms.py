"""Exports in the shapes that Moodle and Canvas write, with made-up students."""

import csv
import io
import random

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
        ("lee@example.org", f"{q}1"): 0,
        ("lee@example.org", f"{q}2"): 0,
    }
    assert dataset.summary.platform == "moodle"
    assert "0, 0.5, 1" in warnings(dataset)["partial_credit"]


def test_only_moodles_unanswered_questions_count_as_wrong(read, scores):
    added = scores(read(MOODLE)).items() - scores(read(MOODLE, blanks="missing")).items()
    assert added == {(("lee@example.org", "Q. 1"), 0)}


def test_moodle_without_addresses_goes_by_both_names(read, warnings):
    dataset = read(MOODLE, ignore=["Email address", "Q. 3 /1.00"])
    assert dataset.persons["id"].to_list() == ["Ann Lee", "Bo Roy"]
    assert dataset.items["id"].to_list() == ["Q. 1", "Q. 2"]
    assert "persons_by_name" in warnings(dataset)


@pytest.mark.parametrize("blanks", [None, "wrong"])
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


def test_moodle_with_negative_marks_custom_numbers_and_na(read, scores):
    content = MOODLE.replace("Q. 3", "Q. 2(ii).a").replace("2.50,0.00", "2.50,'-0.33")
    content = content.replace(",,,,,,,", ",NA" * 6 + ",")
    expected = {(p, i.replace("3", "2(ii).a")): s for (p, i), s in scores(read(MOODLE)).items()}
    assert scores(read(content)) == expected
    assert read(content).summary.passed_over == {"ungraded": 1, "unfinished": 3, "repeat": 3}


def test_canvas_in_translation(read, scores):
    header = "Nom,Identifiant,sis,Groupe,groupe_id,Envoyé,Tentative"
    content = CANVAS.replace("name,id,sis_id,section,section_id,submitted,attempt", header)
    assert scores(read(content)) == scores(read(CANVAS))


def test_an_essay_that_canvas_has_not_graded_is_not_wrong(read, warnings):
    """Canvas writes 0.0 for it, and counts it under `n correct`."""
    content = "name,id,section,section_id,submitted,1: Sum,1.0,2: Why?,1.0,n correct,n incorrect\n"
    for n, right in enumerate([1, 0, 1, 0]):
        content += f"N,{n},A,5,2024-03-02 09:00:00 UTC,x,{right}.0,So,0.0,{right + 1},{1 - right}\n"
    dataset = read(content)
    assert dataset.cells["value"].to_list() == [1, 0, 1, 0]
    assert dataset.summary.passed_over == {"ungraded": 4}
    assert "'2'" in warnings(read(content.replace("So,0.0", "So,1.0", 1)))["perhaps_ungraded"]


def form(columns, points, *rows):
    questions = ",".join(columns.format(text) for text in ("Nimi", "2 + 2?", "Miksi?"))
    lines = [f"ID,Alku,Posti,Yhteensä,{questions}"]
    for n, (address, name, *answers) in enumerate(rows, 1):
        cells = [f"{answer},{points(mark, 5)}," for answer, mark in answers]
        details = f"{n},2026-01-{n:02} 09:00,{address},5,{name},{points(None, 0)},"
        lines.append(",".join([details, *cells]))
    return "\n".join(lines)


FORMS = {
    "Google": (
        "{0},{0} [Pisteet],{0} [Palaute]",
        lambda mark, most: f"{'--' if mark is None else f'{mark}.00'} / {most}",
    ),
    "Microsoft": (
        "{0},Pisteet – {0},Palaute – {0}",
        lambda mark, most: "" if mark is None else mark,
    ),
}


@pytest.mark.parametrize("kind", FORMS)
def test_a_form_in_any_language_with_skips_essays_and_retakes(kind, read):
    content = form(
        *FORMS[kind],
        ("a@example.org", "Ann", (4, 5), ("Siksi", None)),
        ("b@example.org", "Bo", ("", None), ("Siksi", 5)),
        ("a@example.org", "Ann", (3, 0), ("En tiedä", 0)),
    )
    dataset = read(content)
    assert dataset.persons["id"].to_list() == ["a@example.org", "b@example.org"]
    assert dataset.counted("person", "item", "value").rows() == [
        (0, 0, 1),
        (1, 0, 0),
        (1, 1, 1),
        (0, 1, 0),
    ]
    assert dataset.items["omitted"].to_list() == [0.5, 0]
    assert read(content, key={"2 + 2?": "3"}).cells["value"][0] == 0


def test_an_anonymous_form_goes_by_the_names_that_it_asked_for(read):
    rows = [("anonymous", name, (4, 5), ("Siksi", 0)) for name in ("Ann Lee", "Bo Roy", "Cy Ek")]
    assert read(form(*FORMS["Microsoft"], *rows)).persons["id"][1] == "Bo Roy"


def test_gradescope(read):
    dataset = read(
        "Name,SID,Email,Total Score,Max Points,Status,Submission ID,Submission Time,"
        "Lateness (H:M:S),View Count,Submission Count,1.1 (0.5 pts),2: Limits (x) (2.0 pts)\n"
        "Ann,7,a@example.org,2.5,2.5,Graded,51,2024-04-02 11:05:00 -0400,00:00:00,1,1,0.5,2.0\n"
        "Bo,8,b@example.org,0.0,2.5,Ungraded,52,2024-04-02 11:06:00 -0400,00:00:00,0,1,0.0,\n"
        "Cy,9,c@example.org,,2.5,Missing\n"
    )
    assert (dataset.summary.n_persons, dataset.cells["value"].to_list()) == (3, [1, 1, 0])
    assert dataset.summary.passed_over == {"ungraded": 1, "unfinished": 2}


def test_zipgrade_keeps_the_choices_unless_the_keys_differ(read, warnings):
    content = (
        "QuizName,QuizClass,FirstName,LastName,StudentID,CustomID,Earned Points,Key Version,"
        "Stu1,PriKey1,Points1,Mark1,Stu2,PriKey2,Points2,Mark2\n"
        "Quiz,7a,Ann,Lee,31,,2,1,B,B,2,C,,A,0,X\nQuiz,7a,Bo,Roy,32,,1,1,C,B,0,X,A,A,1,C\n"
    )
    dataset = read(content)
    assert dataset.persons["id"].to_list() == ["31", "32"]
    assert dataset.cells["value", "choice"].rows() == [(1, "B"), (0, None), (0, "C"), (1, "A")]
    assert "key_versions" in warnings(read(content.replace("C,B,0,X", "C,D,0,X")))


@pytest.mark.parametrize("has_ids", [True, False])
def test_qualtrics_is_a_survey_whose_blanks_are_not_wrong(has_ids, read, scores):
    names = "StartDate,Status,Progress,Finished,ResponseId,Q1_1,Q1_2,Q2_4_TEXT,SC0"
    ids = ",".join(f'"{{""ImportId"":""{name}""}}"' for name in names.split(","))
    dataset = read(
        f"{names}\nAlku,Tyyppi,Eteneminen,Valmis,Tunnus,Miten - A,Miten - B,Muu,Pisteet\n"
        + f"{ids}\n" * has_ids
        + "2025-02-01 09:00:00,0,100,1,R_a,5,1,7,6\n2025-02-01 09:05:00,0,50,0,R_b,2,,,2\n"
    )
    assert scores(dataset) == {("R_a", "Q1_1"): 5, ("R_a", "Q1_2"): 1, ("R_b", "Q1_1"): 2}


def test_moodle_goes_by_an_id_in_any_language_and_never_by_a_duration(read):
    rows = [("Lee,Ann", 7, 540), ("Roy,Bo", 8, 600), ("Lee,Ann", 7, 660)]
    content = "Suku,Etu,Tunnus,Tila,Alku,Kesto,Arvosana/2,K. 1 /1,K. 2 /1\n" + "".join(
        f"{name},{number},Valmis,2024-03-02T09:0{n},{seconds},1,1,0\n"
        for n, (name, number, seconds) in enumerate(rows)
    )
    assert read(content).persons["id"].to_list() == ["7", "8"]
    assert read(content, ignore="Tunnus").persons["id"].to_list() == ["Ann Lee", "Bo Roy"]


def form_in_spanish(n_optional=0):
    """Twelve pupils with different totals. The first comes again, and gets everything right."""
    added = "", " [Puntuación]", " [Comentarios]"
    asked = [f"¿P{n}?{words}" for n in range(12 + n_optional) for words in added]
    rows = [["Marca temporal", "Usuario", "Puntuación total", *asked]]
    for p in range(13):
        cells = [cell for n in range(12) for cell in ("4", f"{int(n < p)}.00 / 1", "")]
        cells += ["sí" * (p % 2), "-- / 0", ""] * n_optional
        rows += [[f"2026/01/22 15:{p:02}:00", f"s{p % 12}@example.org", f"{p}.00 / 12", *cells]]
    return "".join(",".join(row) + "\n" for row in rows)


def in_order(content, order):
    rows = list(csv.reader(io.StringIO(content)))
    places = order(range(len(rows[0])))
    csv.writer(moved := io.StringIO()).writerows([row[n] for n in places] for row in rows)
    return moved.getvalue()


@pytest.mark.parametrize("content", [MOODLE, form_in_spanish()], ids=["Moodle", "Google"])
@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_an_exports_columns_does_not_matter(content, seed, read, scores):
    def order(places):
        return random.Random(seed).sample(places, len(places)) if seed else places[::-1]

    assert scores(read(in_order(content, order))) == scores(read(content))


def test_canvas_is_refused_where_points_have_left_their_questions(refusal):
    assert "were moved" in refusal(in_order(CANVAS, lambda places: places[::-1])).message


def test_a_forms_total_is_no_name(read):
    assert read(form_in_spanish()).persons["id"].to_list() == [
        f"s{p}@example.org" for p in range(12)
    ]


def test_a_response_with_few_details_is_no_average(read):
    dataset = read(form_in_spanish(n_optional=4))
    assert (dataset.summary.n_persons, dataset.summary.skipped_rows) == (12, [])
