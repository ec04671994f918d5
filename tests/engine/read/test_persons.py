"""Whose a row is: ids, names, namesakes, and rows that are nobody's."""

import numpy as np
import polars as pl
import pytest

N = 24
SCORES = np.random.default_rng(4).integers(2, size=(N, 8))
ITEMS = pl.DataFrame(SCORES, schema=[f"Q{n}" for n in range(1, 9)])
SURNAMES = [f"{a}{b}" for a in ("Mo", "Ka", "Ré") for b in ("ran", "lind", "sky", "well")] * 2
GIVEN = [f"{a}{b}" for a in ("Li", "An") for b in ("na", "to", "ko", "ra", "el", "is")]
GIVEN += GIVEN[::-1]
FULL = [f"{given} {surname}" for given, surname in zip(GIVEN, SURNAMES, strict=True)]
NUMBERS = [str(7 * n % N + 1) for n in range(N)]
PLACES = [str(n + 1) for n in range(N)]
MAILS = [f"u{n}@example.org" for n in range(N)]


def sheet(**about):
    return pl.DataFrame(about).hstack(ITEMS).write_csv()


def with_row(content, row, at):
    lines = content.splitlines()
    lines.insert(at, row)
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("about", "expected"),
    [
        ({"Sukunimi": SURNAMES, "Etunimi": GIVEN, "Tunnus": NUMBERS, "Class": "7a"}, NUMBERS),
        ({"Nimi": FULL, "Puhelin": [str(300 + 17 * n) for n in range(N)]}, FULL),
        ({"Etunimi": GIVEN, "Sukunimi": SURNAMES}, FULL),
        ({"Nr.": PLACES, "Nimi": FULL}, FULL),
        ({"Nr.": PLACES, "Nimi": GIVEN}, PLACES),
        ({"Tunnus": ["", *NUMBERS[1:]], "Nimi": FULL}, FULL),
        ({"ID": PLACES, "Start time": "2026-03-02 09:00", "Email": MAILS}, MAILS),
        ({"ID": PLACES, "Email": MAILS}, PLACES),
        ({"Nimi": FULL, "Vanhempi": [MAILS[1], *MAILS[1:]]}, FULL),
        ({"Student": [FULL[1], *FULL[1:]], "Tunnus": NUMBERS}, NUMBERS),
    ],
    ids=range(10),
)
def test_a_column_that_identifies_everybody_is_preferred(about, expected, read):
    dataset = read(sheet(**about))
    assert dataset.persons["id"].to_list() == expected
    assert dataset.cells["value"].to_list() == SCORES.ravel().tolist()


@pytest.mark.parametrize("header", ["Student", "Nimi"])
def test_namesakes_are_kept_apart_unless_they_are_called_repeats(header, read, warnings):
    content = sheet(**{header: [FULL[1], *FULL[1:]]})
    dataset = read(content)
    assert dataset.persons["id"][:2].to_list() == [f"{FULL[1]} (row {n})" for n in (2, 3)]
    assert "`repeats`" in warnings(dataset)["namesakes"]
    assert read(content, repeats="last").summary.n_persons == N - 1


def test_rows_are_numbered_only_without_ids_and_the_summary_says_so_first(read):
    dataset = read("Quiz\n" + sheet(Luokka=["7a", "7b"] * 12, Ikä=[11, 12, 13] * 8))
    assert dataset.persons["id"].to_list() == PLACES
    assert dataset.summary.warnings[0].code == "persons_numbered"


@pytest.mark.parametrize("header", ["id", "Paikka"])
def test_a_number_within_a_class_needs_the_class(header, read, refusal):
    content = sheet(**{header: NUMBERS[:12] * 2, "Luokka": ["7a"] * 12 + ["7b"] * 12})
    assert "Luokka" in refusal(content).columns
    dataset = read(content, person=["Luokka", header], group="Luokka")
    assert dataset.persons.row(12) == (f"7b {NUMBERS[0]}", "7b")


def test_a_lacking_name_is_refused_and_not_replaced_by_numbers(read, refusal):
    content = sheet(Nimi=["", *FULL[1:]])
    assert "`ignore_rows=2`" in refusal(content).message
    assert read(content, ignore_rows=2).persons["id"].to_list() == FULL[1:]


def test_a_top_scorer_is_a_person_if_the_id_or_the_alphabet_shows_it(read, refusal):
    top = ",1" * 8
    assert read(with_row(sheet(Tunnus=NUMBERS), "99" + top, 1)).summary.n_persons == N + 1
    assert read(with_row(sheet(Nimi=sorted(FULL)), "Aa Ek" + top, 1)).summary.n_persons == N + 1
    content = with_row(sheet(Nimi=FULL), "Täydet Pisteet" + top, 1)
    assert refusal(content).options == ["ignore_rows", "include_rows"]
    assert read(content, include_rows=2).summary.n_persons == N + 1
    assert read(content, ignore_rows=2).summary.n_persons == N


@pytest.mark.parametrize("cell", ["absent", "0.5"])
def test_a_person_with_one_odd_value_throughout_is_not_dropped(cell, read):
    content = with_row(sheet(Nimi=FULL), "Jean-Luc Roy" + f",{cell}" * 8, N + 1)
    assert read(content, missing="absent").summary.n_persons == N + 1


def test_averages_between_classes_and_notes_beneath_are_skipped(read):
    content = with_row(sheet(Tunnus=NUMBERS), "Ka 7a,0.4,0.6,0.25,0.3,0.9,0.1,0.5,0.75", 13)
    dataset = read(content + "\n\nKoe pidettiin maanantaina\n")
    assert dataset.persons["id"].to_list() == NUMBERS
    assert [skipped.row for skipped in dataset.summary.skipped_rows] == [14, N + 4]


@pytest.mark.parametrize(
    "content", [sheet(id=NUMBERS), "user_id,item,correct\n1,a,1\n2,a,0\n"], ids=["wide", "long"]
)
def test_a_header_is_never_a_response(content, read, refusal, scores):
    header, _, body = content.partition("\n")
    first, _, rest = body.partition("\n")
    assert scores(read(f"{header}\n{first}\n{header}\n{rest}")) == scores(read(content))
    assert refusal(header + "\n").code == refusal("uid,qid,correct\n").code == "no_responses"
