"""Class sheets that hold more than one plain table. Each must give the scores it was made from."""

import numpy as np
import pytest

SCORES = np.random.default_rng(2).binomial([2, 3, 4, 2, 5, 3], 0.55, size=(16, 6))
MAXIMA = [2, 3, 4, 2, 5, 3]
ITEMS = [f"A{n + 1}" for n in range(6)]
NAMES = [f"{a} {b}" for a in ("Ida", "Ben", "Ute", "Kai") for b in ("Roth", "Abel", "Xu", "Ott")]
EXPECTED = {(NAMES[p], ITEMS[i]): score for (p, i), score in np.ndenumerate(SCORES)}
HEADER = ["Nimi", *ITEMS]
PUPILS = [[name, *row] for name, row in zip(NAMES, SCORES.tolist(), strict=True)]


def text(*rows):
    return "".join(";".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("above", "between", "beneath"),
    [
        ([["Luokka 7a"]], [[], ["Luokka 7b"], HEADER], []),
        ([["Tytöt"]], [[], ["Pojat"]], []),
        ([], [["Median", *[1] * 6], []], [["Median", *[2] * 6]]),
        ([["max. Punkte", *MAXIMA]], [[], HEADER, ["max. Punkte", *MAXIMA]], []),
        ([], [], [[], ["Huom: A4 oli vaikea"], ["Tarkastanut JS", "12/3/2026"]]),
    ],
    ids=["classes", "headings", "medians", "maxima", "signature"],
)
def test_rows_around_each_class_are_no_persons(above, between, beneath, read, scores):
    dataset = read(text(HEADER, *above, *PUPILS[:8], *between, *PUPILS[8:], *beneath))
    assert (scores(dataset), dataset.persons["id"].to_list()) == (EXPECTED, NAMES)


def test_an_absent_pupil_is_no_heading(read):
    dataset = read(text(HEADER, ["Eva Lang"], *PUPILS[:8], ["Jo van der Aa"], *PUPILS[8:]))
    assert dataset.summary.n_persons == 18


def test_a_second_header_in_another_order_is_refused(refusal):
    second = [[name, *row[::-1]] for name, *row in [HEADER, *PUPILS[8:]]]
    assert "Row 10 names the columns again" in refusal(text(HEADER, *PUPILS[:8], *second)).message


def test_each_class_may_have_the_key_but_not_another(read, refusal, scores):
    rows = [[name, *("AB"[score > 1] for score in row)] for name, *row in PUPILS]
    first = text(HEADER, ["Key", *"BBBBBB"], *rows[:8])
    dataset = read(first + text(["Key", *"BBBBBB"], *rows[8:]))
    assert scores(dataset) == {cell: score > 1 for cell, score in EXPECTED.items()}
    assert dataset.summary.n_persons == 16
    other = first + text(["Key", *"ABABAB"], *rows[8:])
    assert "Rows 2 and 11 hold different keys" in refusal(other).message
    assert scores(read(other, ignore_rows=[11])) == scores(dataset)


def test_maxima_are_not_taken_for_a_key(read, scores):
    points = np.where(SCORES > 1, MAXIMA, SCORES)
    rows = [[n + 1, NAMES[n], *row] for n, row in enumerate(points)]
    dataset = read(text(["Nr.", *HEADER], ["", "Enintään", *MAXIMA], *rows))
    assert list(scores(dataset).values()) == points.ravel().tolist()


@pytest.mark.parametrize("items", [ITEMS, ["Murto", "Kulma", "Korko", "Ala", "Kuvaaja", "Suhde"]])
def test_names_above_the_columns_are_asked_about(items, read, refusal):
    content = text(["Tehtävä", *NAMES], *zip(items, *SCORES, strict=True))
    assert "`layout=items-in-rows`" in refusal(content).message
    assert read(content, layout="items-in-rows").persons["id"].to_list() == NAMES


def test_figures_about_items_in_rows_are_no_persons(read, refusal, scores):
    figures = SCORES.mean(axis=0).round(2), SCORES.sum(axis=0)
    content = text(
        ["Question", "Max", *NAMES, "Keskiarvo", "Pisteet"],
        *zip(ITEMS, MAXIMA, *SCORES, *figures, strict=True),
        ["Yhteensä", sum(MAXIMA), *SCORES.sum(axis=1)],
    )
    assert refusal(content).columns == ["Max"]
    dataset = read(content, ignore=["Max"])
    assert (scores(dataset), dataset.persons["id"].to_list()) == (EXPECTED, NAMES)


@pytest.mark.parametrize("step", [1, 3])
def test_a_log_of_numbers_is_no_wide_table(step, read, refusal):
    cells = [(p + 1, i + 1, (p + i) % 2) for p in range(30) for i in range(10)][::step]
    content = text(["Oppilas", "Tehtävä", "Pisteet"], *cells)
    assert "`person`, `item` and `score`" in refusal(content).message
    dataset = read(content, person="Oppilas", item="Tehtävä", score="Pisteet")
    assert (dataset.summary.n_persons, dataset.summary.n_responses) == (30, len(cells))


def test_ticks_are_read_as_advised(read, refusal):
    content = text(HEADER, *([name, *("✗✓"[s > 1] for s in row)] for name, *row in PUPILS))
    assert "`ratings`" in refusal(content).message
    values = read(content, ratings=["✗", "✓"]).cells["value"]
    assert values.to_list() == (SCORES > 1).ravel().tolist()


FIRST_NAMES = ["Ida", "Ben", "Ute", "Kai", "Lena", "Omar", "Zoe", "Finn", "Mia", "Paul"]
TOPICS = ["Fractions", "Angles", "Percentages", "Area", "Equations", "Ratio", "Decimals", "Graphs"]
WITH_A_TOP_SCORER = [*PUPILS[:3], ["Eva Lang", *MAXIMA], *PUPILS[3:]]


@pytest.mark.parametrize(
    ("pupils", "label"),
    [
        (WITH_A_TOP_SCORER, "Full Marks"),
        (WITH_A_TOP_SCORER, "Max Possible"),
        (sorted(WITH_A_TOP_SCORER), "Enintään Yhteensä"),
        (sorted(WITH_A_TOP_SCORER, key=lambda row: -sum(row[1:])), "Enintään Yhteensä"),
    ],
)
def test_maxima_that_look_like_a_person_are_asked_about(pupils, label, read, refusal, scores):
    content = text(HEADER, *pupils, [label, *MAXIMA])
    assert "`ignore_rows=19`" in refusal(content).message
    assert scores(read(content, ignore_rows=[19])) == scores(read(text(HEADER, *pupils)))


def test_the_last_of_several_top_scorers_is_a_person(read, warnings):
    last = ["Zoe Wirth", *MAXIMA]
    in_order = read(text(HEADER, *sorted(WITH_A_TOP_SCORER), last))
    assert (in_order.summary.n_persons, list(warnings(in_order))) == (18, ["perhaps_maxima"])
    by_chance = read(text(HEADER, *sorted(WITH_A_TOP_SCORER), ["Volle Max", *MAXIMA]))
    assert "`ignore_rows=19`" in warnings(by_chance)["perhaps_maxima"]
    unordered = read(text(HEADER, *WITH_A_TOP_SCORER, last))
    assert unordered.summary.n_persons == 18
    assert "`ignore_rows=19`" in warnings(unordered)["perhaps_maxima"]


@pytest.mark.parametrize(
    ("header", "labels", "label"),
    [
        (["Nimi"], [[name.split()[1] + "a" * n] for n, name in enumerate(sorted(NAMES))], ["Ziel"]),
        (["id"], [[n] for n in range(1, 17)], [99]),
        (["No", "Name"], list(enumerate(NAMES, 1)), [17, "Model Answer"]),
        ([], [[]] * 16, []),
    ],
    ids=["a word", "a number", "both", "no labels"],
)
@pytest.mark.parametrize("n_items", [3, 6])
def test_maxima_that_pass_for_a_person_are_named(header, labels, label, n_items, read, warnings):
    rows = [[*own, *row[:n_items]] for own, row in zip(sorted(labels), SCORES, strict=True)]
    dataset = read(text([*header, *ITEMS[:n_items]], *rows, [*label, *MAXIMA[:n_items]]))
    assert dataset.summary.n_persons == 17
    assert "`ignore_rows=18`" in warnings(dataset)["perhaps_maxima"]


def test_one_more_of_many_top_scorers_is_no_news(read, warnings):
    rows = [[n, *row] for n, row in enumerate([*SCORES, *[MAXIMA] * 6], 1)]
    dataset = read(text(["id", *ITEMS], *rows))
    assert (dataset.summary.n_persons, warnings(dataset)) == (22, {})


def test_a_top_scorer_who_was_taken_for_maxima_can_be_kept(read, warnings):
    content = text(["id", *ITEMS], *([n, *row] for n, row in enumerate(SCORES)), ["guest", *MAXIMA])
    said = warnings(read(content))["skipped_rows"]
    assert said.endswith("18 (maxima). If one is a person, name it under `include_rows`.")
    assert read(content, include_rows=[18]).persons["id"][-1] == "guest"


@pytest.mark.parametrize("corner", ["", "Topic", "Skill", "Name", "Aihe"])
@pytest.mark.parametrize("names", [FIRST_NAMES[:6], FIRST_NAMES, NAMES])
def test_names_above_topics_are_asked_about(corner, names, read, refusal):
    marks = SCORES[: len(names)]
    content = text([corner, *names], *zip(TOPICS[:6], *marks, strict=True))
    assert "`layout=items-in-rows`" in refusal(content).message
    assert read(content, layout="items-in-rows").persons["id"].to_list() == names


@pytest.mark.parametrize("corner", ["", "Name", "Nimi"])
@pytest.mark.parametrize("names", [FIRST_NAMES, FIRST_NAMES[:5], NAMES[:5]])
def test_topics_above_names_are_an_ordinary_sheet(corner, names, read):
    rows = zip(names, *SCORES[: len(names)].T, strict=True)
    assert read(text([corner, *TOPICS[:6]], *rows)).persons["id"].to_list() == names


@pytest.mark.parametrize("label", ["Key", "Answer", "Oikea", ""])
@pytest.mark.parametrize("between", [[], [[]], [["Points", *[1] * 6]]])
def test_a_key_above_the_header_marks_the_sheet(label, between, read, scores):
    key = "BADCAB"
    rows = [
        [
            name,
            *(right if s > 1 else "CDAB"[(s + n) % 4] for s, right in zip(row, key, strict=True)),
        ]
        for n, (name, *row) in enumerate(PUPILS)
    ]
    clean = scores(read(text(HEADER, *rows), key=dict(zip(ITEMS, key, strict=True))))
    content = text([label, *key], *between, HEADER, *rows)
    assert scores(read(content)) == scores(read(content, key_row=1)) == clean
    assert scores(read(content.replace("Nimi", ""))) == clean


@pytest.mark.parametrize("above", [["Max", *MAXIMA], ["Key", *"BADCAB"], ["", *[1] * 6]])
def test_above_the_header_of_scores_a_row_is_only_a_note(above, read, scores):
    assert scores(read(text(above, HEADER, *PUPILS))) == EXPECTED


@pytest.mark.parametrize("key_at", [0, 1])
def test_beside_the_sheets_own_key_a_top_scorer_is_a_person(key_at, read):
    rows = [HEADER, ["Eva Lang", *"BBBBBB"]]
    rows += [[name, *("AB"[score > 1] for score in row)] for name, *row in PUPILS]
    rows.insert(key_at, ["Key", *"BBBBBB"])
    assert read(text(*rows)).persons["id"].to_list() == ["Eva Lang", *NAMES]
