"""Expected tables are written out by hand from the results above them."""

import csv
import io
import json

import numpy as np
import polars as pl
import pytest

from ogive_engine import InputError, Responses, calibrate
from ogive_engine.export.anchors import read_anchors
from ogive_engine.export.tables import export_items, export_persons
from ogive_engine.schema.models import Anchor

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "'=1+1", "''-x"]
IDS = [*FORMULAS, "007", "NA", "'plain", "<script>", 'a,"b"\nc', "José"]
BINARY = {"status": "estimated", "discrimination": 1.25, "difficulty": -0.1 / 3, "upper": None}
FLAGS = [{"code": "underfit", "message": "Noisy."}, {"code": "dif", "message": "Unfair."}]
ITEMS = [
    {"id": "blank", "status": "no_responses", "se": None, "flags": []},
    {"id": "q1", **BINARY, "se": {"difficulty": 0.5, "thresholds": None}, "flags": FLAGS},
    {
        "id": "essay",
        **BINARY,
        "thresholds": [-1.0, 1.0],
        "categories": [1, 2, 4],
        "se": {"difficulty": 0.25, "thresholds": [0.125, None]},
        "flags": [],
    },
]


def rows(chunks):
    return list(csv.DictReader(io.StringIO(b"".join(chunks).decode("utf-8-sig"))))


def test_items_are_flat():
    blank, binary, essay = rows(export_items({"items": ITEMS}, "csv"))
    assert {name: value for name, value in blank.items() if value} == {
        "id": "blank",
        "status": "no_responses",
    }
    assert (binary["flags"], binary["flag_messages"]) == ("underfit dif", "Noisy. Unfair.")
    assert float(binary["difficulty"]) == -0.1 / 3
    assert [essay[name] for name in ("thresholds_2", "se_thresholds_1")] == ["1.0", "0.125"]
    assert "upper" not in essay


def test_fields_of_any_depth_are_flattened():
    options = [{"choice": "=A", "share": 1, "by_third": [1, 0.5]}, {"choice": "B", "share": 0.25}]
    items = [
        {"id": "a", "dif": None, "options": []},
        {"id": "b", "dif": {"z": 2}, "options": options},
    ]
    assert rows(export_items({"items": items}, "csv"))[1] == {
        "id": "b",
        "dif_z": "2",
        "options_1_choice": "'=A",
        "options_1_share": "1.0",
        "options_1_by_third_1": "1.0",
        "options_1_by_third_2": "0.5",
        "options_2_choice": "B",
        "options_2_share": "0.25",
    }


def test_latent_classes_have_a_row_per_class_and_item():
    classes = [{"weight": w, "items": [{"id": "a", "n": 100 * w}]} for w in (0.75, 0.25)]
    result = {"classes": classes, "items": [{"id": "a", "n": 100, "separation": 2.0}]}
    assert pl.read_parquet(b"".join(export_items(result, "parquet"))).to_dicts() == [
        {"class": 1, "class_weight": 0.75, "id": "a", "n": 75, "separation": 2},
        {"class": 2, "class_weight": 0.25, "id": "a", "n": 25, "separation": 2},
    ]


@pytest.mark.parametrize(("format", "read"), [("csv", pl.read_csv), ("parquet", pl.read_parquet)])
def test_persons_stream_with_their_lists_spread(format, read):
    schema = {"id": pl.String, "draws": pl.List(pl.Float64)}
    draws = {"a": None, "b": [0.5, -1.5], "c": None}
    frames = (pl.DataFrame([row], schema=schema, orient="row") for row in draws.items())
    table = read(b"".join(export_persons(frames, format)))
    assert table.columns == ["id", "draws_1", "draws_2"]
    assert table.rows() == [("a", None, None), ("b", 0.5, -1.5), ("c", None, None)]


def test_csv_starts_before_the_last_frame_is_fetched():
    frames = iter([pl.DataFrame({"id": [name]}) for name in "abc"])
    assert next(export_persons(frames, "csv")) == b'"id"\n"a"\n'
    assert len(list(frames)) == 2


def test_no_text_in_a_csv_file_is_a_formula():
    names = [*FORMULAS, " =1", "\t=1"]
    frame = pl.DataFrame({"id": names, "group": pl.Series(names, dtype=pl.Enum(names)), "x": -1.5})
    assert rows(export_persons([frame], "csv")) == [
        {"id": f"'{name}", "group": f"'{name}", "x": "-1.5"} for name in names
    ]


@pytest.mark.parametrize("format", ["csv", "parquet", "json"])
def test_exported_items_come_back_as_anchors(format, tmp_path):
    result = {"items": ITEMS + [{"id": name, **BINARY} for name in IDS]}
    path = tmp_path / "items"
    if format == "json":
        path.write_text(json.dumps({"id": "job", "result": result}))
    else:
        path.write_bytes(b"".join(export_items(result, format)))
    binary = Anchor(discrimination=1.25, difficulty=-0.1 / 3)
    essay = Anchor(discrimination=1.25, thresholds=[-1, 1], categories=[1, 2, 4])
    assert read_anchors(path) == dict.fromkeys(["q1", *IDS], binary) | {"essay": essay}


@pytest.mark.parametrize(("model", "top_score"), [("2pl", 1), ("gpcm", 2)])
def test_a_fit_anchored_to_its_own_export_has_the_same_likelihood(model, top_score, tmp_path):
    random = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(np.linspace(-1, 1, len(IDS)) - random.normal(size=(400, 1))))
    responses = Responses.from_matrix(random.binomial(top_score, chance), items=IDS)
    free = calibrate(responses, {"type": model, "priors": "none"}, diagnostics="none")
    path = tmp_path / "items.csv"
    path.write_bytes(b"".join(export_items(free.model_dump(mode="json"), "csv")))
    held = calibrate(responses, {"type": model, "anchors": read_anchors(path)}, diagnostics="none")
    assert {item.status for item in held.items} == {"anchored"}
    assert held.log_likelihood == pytest.approx(free.log_likelihood, abs=1e-3)


@pytest.mark.parametrize(
    "content", ["Item;Difficulty\r\nq1;-1,250\r\n;\r\n", '{"q1": {"difficulty": -1.25}}']
)
def test_anchors_may_be_typed_by_hand(content, tmp_path):
    (tmp_path / "anchors").write_text(content)
    assert read_anchors(tmp_path / "anchors") == {"q1": Anchor(difficulty=-1.25)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,difficulty\nq1,1\nq2,hard\n", "'difficulty', row 3"),
        ("id,difficulty\nq1,1\nq1,2\n", "two sets"),
        ("id,guessing\nq1,1.5\n", "'q1' is faulty. guessing"),
        ("id,ability\np1,0.5\n", "no item parameters"),
        ("[1, 2]", "no item parameters"),
        ('{"q1": {"dificulty": 1}, "q2": {"difficulty": 1}}', "'q1' is faulty. dificulty"),
    ],
)
def test_faulty_anchors_are_refused(content, words, tmp_path):
    (tmp_path / "anchors").write_text(content)
    with pytest.raises(InputError, match=words):
        read_anchors(tmp_path / "anchors")
