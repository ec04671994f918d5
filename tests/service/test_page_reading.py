"""The front page shows how a file was read, and lets the user mend that."""

import os

import pytest
from playwright.sync_api import expect

from tests.support.browsing import (
    KEY,
    as_file,
    button,
    calibrated,
    choices,
    choose,
    give,
    give_key,
    give_role,
    settled,
)
from tests.support.deployments import ok
from tests.support.samples import matrix, wide_csv


def class_list(n_persons=30):
    rows = [
        f"p{n},{'north' if n % 2 else 'south'},{'abc'[n % 3]},{20 + n * 7 % 11}.5,"
        + ",".join(map(str, scores))
        + f",{sum(scores)}"
        for n, scores in enumerate(matrix(n_persons, 5))
    ]
    return "\n".join(["person,school,room,age,q1,q2,q3,q4,q5,Total", *rows])


def shown_roles(tab):
    return tab.locator("#preview option:checked").all_inner_texts()


def only_dataset(api):
    (dataset,) = ok(api.get("/v1/datasets"))["datasets"]
    return dataset


def test_the_first_rows_stand_under_their_roles_and_a_skipped_row_is_greyed(tab):
    choose(tab, class_list() + "\nAverage,,,,0.5,0.4,0.6,0.5,0.3,2.3")
    assert shown_roles(tab) == [
        "Person (auto)",
        *["Left out (auto)"] * 3,
        *["Item (auto)"] * 5,
        "Left out (auto)",
    ]
    rows = tab.locator("#preview tbody tr")
    assert rows.first.locator("td").all_inner_texts() == class_list().splitlines()[1].split(",")
    expect(rows.last.locator("th")).to_contain_text("32skipped")
    expect(rows.last).to_contain_text("Average")
    colour = "(row) => getComputedStyle(row.cells[5]).backgroundColor"
    assert rows.last.evaluate(colour) != rows.first.evaluate(colour)
    for option in "key", "encoding":
        expect(tab.locator(f"[name={option}]")).to_be_visible()


def test_the_menus_give_roles_and_leave_one_copy_of_the_file(tab, api):
    choose(tab, class_list())
    give_role(tab, "room", "Group")
    give_role(tab, "school", "Group")  # takes it from the room
    give_role(tab, "room", "Cluster")
    give_role(tab, "age", "Covariate")
    give_role(tab, "q5", "Left out")
    dataset = only_dataset(api)
    assert dataset["columns"] == {"person": "person", "group": "school", "cluster": "room"}
    assert (dataset["covariates"], dataset["first_items"]) == (["age"], ["q1", "q2", "q3", "q4"])
    assert shown_roles(tab)[1:4] == ["Group", "Cluster", "Covariate"]


def test_the_menus_join_an_items_id_and_name_raters_and_skills(tab, api):
    rows = [
        f"p{n},{part},{number},{judge},{part * 2},{(n + number) % 3}"
        for n in range(8) for part in "ab" for number in (1, 2) for judge in ("Ann", "Bo")
    ]  # fmt: skip
    choose(tab, "\n".join(["person,blick,frob,wug,zib,score", *rows]))
    for column, role in (
        ("blick", "Item id"),
        ("frob", "Item id"),
        ("wug", "Rater"),
        ("zib", "Skill"),
    ):
        give_role(tab, column, role)
    dataset = only_dataset(api)
    assert (dataset["n_items"], dataset["n_responses"]) == (4, 64)
    assert (dataset["columns"]["rater"], dataset["columns"]["skill"]) == ("wug", "zib")


def test_a_menu_turns_a_table_on_its_side(tab, api):
    rows = [
        f"{name},{','.join(map(str, row))}" for name, row in zip("vwxyz", matrix(5, 3), strict=True)
    ]
    choose(tab, "\n".join(["zork,Ann,Bo,Cy", *rows]))
    give_role(tab, "zork", "Item id, with items in rows")
    assert only_dataset(api)["first_items"] == list("vwxyz")
    assert shown_roles(tab)[1:] == ["A person's answers (auto)"] * 3


def test_a_platforms_question_is_found_under_its_longer_name(tab):
    head = "Surname,Email address,State,Time taken,Grade/2.00,Q. 1 /1.00,Q. 2 /0.00,Q. 3 /1.00"
    rows = [
        f"N{n},n{n}@example.org,Finished,{n} mins,1.00,{n % 2}.00,0.00,{1 - n % 2}.00"
        for n in range(9)
    ]
    choose(tab, "\n".join([head, *rows]))
    assert shown_roles(tab)[-3:] == ["Item (auto)", "Left out (auto)", "Item (auto)"]


def test_ability_is_regressed_on_a_ticked_covariate(tab, api):
    choose(tab, class_list(60))
    give_role(tab, "school", "Covariate")
    give_role(tab, "age", "Covariate")
    tab.locator("#choice").get_by_label("age", exact=True).check()
    assert [row["term"] for row in calibrated(tab, api)["result"]["regression"]] == ["age"]
    tab.get_by_role("link", name="Choose another model").click()
    expect(tab.locator("[name=regression]:checked")).to_have_value("age")


def test_a_reading_that_a_job_uses_is_not_replaced(tab, api):
    choose(tab, class_list())
    api.run(model={"type": "rasch"}, dataset_id=only_dataset(api)["id"], diagnostics="none")
    give_role(tab, "school", "Group")
    assert len(ok(api.get("/v1/datasets"))["datasets"]) == 2


def test_a_refusal_shows_the_one_control_that_mends_it(tab, api):
    controls = tab.locator("#refusal").locator("input, select, textarea")
    choose(tab, class_list().replace("p1,", "Núria,").encode("cp1252"))
    expect(controls).to_have_attribute("name", "encoding")
    give(tab, "encoding", "no-such")
    expect(tab.get_by_role("alert")).to_contain_text("encoding must name a text encoding")
    give(tab, "encoding", "cp1252")
    expect(tab.locator("#preview")).to_contain_text("Núria")

    log = [f"p{n},{'xyz'[k]},{(n + k) % 2}" for n in range(9) for k in range(3)]
    choose(tab, "\n".join(["zork,item,score", *log]), "log.csv")
    expect(tab.locator("#refusal")).to_contain_text("Choose the column for person")
    controls.select_option(label="zork")
    expect(tab.locator("#reading")).to_contain_text("27 responses of 9 persons to 3 items")
    assert shown_roles(tab) == ["Person", "Item id (auto)", "Score (auto)"]


def test_a_changed_option_must_be_read_before_it_is_fitted(tab):
    choose(tab, class_list())
    tab.locator("[name=key]").fill("q1 0")
    expect(button(tab, "Calibrate")).to_have_count(0)


def test_an_edited_file_is_read_when_it_is_chosen_again(tab, api, tmp_path):
    def pick():
        with tab.expect_file_chooser() as dialog:
            tab.get_by_text("Drop a file of answers here").click()
        dialog.value.set_files(path)

    (path := tmp_path / "quiz.csv").write_text(class_list(30))
    pick()
    expect(tab.locator("#reading")).to_contain_text("of 30 persons")
    # A browser's dialog reports no change if the input still holds that file.
    assert tab.locator("#upload [type=file]").input_value() == ""
    path.write_text(class_list(35))
    os.utime(path, (1e9, 1e9))
    give_role(tab, "school", "Group")
    expect(tab.get_by_role("alert")).to_contain_text("quiz.csv has changed")
    expect(button(tab, "Calibrate")).to_have_count(0)
    pick()
    expect(tab.locator("#reading")).to_contain_text("of 35 persons")
    assert only_dataset(api)["n_persons"] == 35


@pytest.mark.parametrize("goes_back", [True, False])
def test_the_next_quiz_is_not_scored_with_the_old_key(tab, api, goes_back):
    choose(tab, choices())
    give_key(tab)
    expect(tab.locator("#preview .key td")).to_have_text(["", *KEY.values()])
    if goes_back:
        calibrated(tab, api)
        tab.go_back()
    choose(tab, choices(25, seed=2))
    expect(tab.locator("#refusal")).to_contain_text("key")
    expect(tab.locator("[name=key]")).to_have_value("")
    expect(button(tab, "Calibrate")).to_have_count(0)
    if not goes_back:
        button(tab, "Use them again").click()
        expect(tab.locator("#reading")).to_contain_text("of 25 persons")


def test_an_item_sheet_fills_the_key_and_the_models_options(tab):
    choose(tab, choices())
    tab.locator("[name=item_sheet]").set_input_files(as_file("item,key\nq1,A\nq1,B"))
    expect(tab.locator("#refusal")).to_contain_text("The item sheet was not used")
    rows = [f"{item},{answer},{'t' * (item < 'q3')},hm" for item, answer in KEY.items()]
    sheet = as_file("\n".join(["item,key,testlet,remark", *rows]))
    tab.locator("#refusal [name=item_sheet]").set_input_files(sheet)
    expect(tab.locator("#reading")).to_contain_text("were not read: remark")
    expect(tab.locator("#preview .key td")).to_have_text(["", *KEY.values()])
    give_role(tab, "person", "Person")  # what it said outlasts another reading
    expect(tab.locator("#choice").get_by_label("testlets 't'")).to_be_checked()
    tab.get_by_label("From the item sheet").click()
    settled(tab)
    expect(tab.locator("[name=kept]")).to_have_count(0)


def test_an_item_sheets_options_reach_the_job(tab, api):
    choose(tab, wide_csv(matrix(80)))
    rows = ["item,reversed,type", "q0,yes,", "q1,no,", "q2,,gpcm"]
    tab.locator("[name=item_sheet]").set_input_files(as_file("\n".join(rows)))
    expect(tab.locator("#choice").get_by_label("reverse 'q0'")).to_be_checked()
    tab.locator("[value='2pl']").check()
    model = calibrated(tab, api)["result"]["model"]
    assert (model["reverse"], model["item_types"]) == (["q0"], {"q2": "gpcm"})


def test_answer_strings_are_shown_as_items(tab):
    rows = [row.split(",") for row in choices().splitlines()[1:]]
    choose(tab, "\n".join(f"{person} {''.join(answers)}" for person, *answers in rows), "a.txt")
    give(tab, "key", "".join(KEY.values()))
    expect(tab.locator("#preview .key td")).to_have_text(["", *KEY.values()])


def test_a_very_wide_table_shows_both_its_ends(tab):
    choose(tab, wide_csv(matrix(20, 700)))
    expect(tab.locator("#reading")).to_contain_text("501 columns in the middle are not shown")
    give_role(tab, "q699", "Left out")
    expect(tab.locator("#reading")).to_contain_text("to 699 items")


def test_a_file_is_read_and_fitted_without_scripts(browser, embedded, api):
    headers = {"Authorization": f"Bearer {api.key}"}
    with browser.new_context(
        base_url=embedded.url, java_script_enabled=False, extra_http_headers=headers
    ) as context:
        (tab := context.new_page()).goto("/")
        tab.locator("[name=file]").set_input_files(as_file(class_list()))
        button(tab, "Read the file").click()
        tab.get_by_label("Role of school").select_option(label="Group")
        tab.get_by_label("Choose the file once more").set_input_files(as_file(class_list()))
        button(tab, "Read the file again").click()
        expect(tab.locator("#reading")).to_contain_text("'school' as group")
        assert calibrated(tab, api)["dataset_id"] == only_dataset(api)["id"]
