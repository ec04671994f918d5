import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_examples_are_what_their_script_writes(tmp_path):
    runpy.run_path(str(EXAMPLES / "make_examples.py"))["write"](tmp_path)
    for name in (path.name for path in EXAMPLES.glob("*.*") if path.suffix != ".py"):
        assert (tmp_path / name).read_text() == (EXAMPLES / name).read_text()


def test_the_choices_and_their_key_give_the_scored_example(read, scores):
    key = (EXAMPLES / "quiz_key.json").read_text()
    by_key = read((EXAMPLES / "quiz_choices.csv").read_text(), key=key)
    assert scores(by_key) == scores(read((EXAMPLES / "quiz.csv").read_text()))
    assert by_key.summary.n_responses == 500 * 20
