"""What a report says of learners who learn. The figures are the result's own."""

import polars as pl

from ogive_engine import calibrate, read_file, render_report
from tests.support.learners import course
from tests.support.reports import Report


def test_growth_and_each_skill_are_shown():
    result = calibrate(course(skill_sd=0.8).responses(), {"type": "rasch"})
    html = render_report(result)
    report, last = Report(html), result.growth[-1]
    assert f"first 30 answers, learners&#39; mean ability moved by {last.gain:+.2f}" in html
    assert "may be chance" not in html
    described = " ".join(report.pictures)
    for title in "Growth", "Scores over time", "Skill a", "Skill d":
        assert title in described
    skill = result.learning.skills[0]
    assert ["a", "10", f"{skill.share:.1%}", f"{skill.sd:.2f}"] in [row[:4] for row in report.rows]


def test_the_report_says_which_attempts_counted(tmp_path):
    pl.DataFrame(course(n_items=6, order="repeats").columns).write_csv(tmp_path / "log.csv")
    dataset = read_file(tmp_path / "log.csv")
    for ability in "constant", "changing":
        result = calibrate(dataset, {"type": "rasch", "ability": ability})
        html = render_report(result, summary=dataset.summary)
        assert ("only the first answer counts" in html) == (ability == "constant")
        assert ("every attempt counts" in html) == ("Growth" in html) == (ability == "changing")
