"""A bank's page, in a browser."""

from playwright.sync_api import expect

from ogive_store.banks import catalog, flags
from tests.support.banks import BANK, sitting
from tests.support.browsing import button
from tests.support.deployments import ok

ODD = "<b>1/2?</b>"


def test_versions_are_published_and_rolled_back_and_flags_acknowledged(tab, api, embedded):
    ok(api.put(BANK, json={"model": {"type": "rasch"}}), 201)
    odd = {"person": "a0", "item": ODD, "score": 1}
    ok(api.post(f"{BANK}/responses", json={"records": [*sitting("a", 50), odd]}))
    assert not api.run(f"{BANK}/recalibrations")["result"]["published"]
    with embedded.database.write() as connection:
        bank = catalog.get(connection, api.tenant, "algebra", hold=True)
        flags.record(connection, bank, 1, {(ODD, "drift"): "It has become easier."})
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.reload()
    tab.get_by_role("link", name="algebra", exact=True).first.click()
    published = tab.locator("#published")
    expect(published).to_have_text("Nothing yet")
    expect(tab.locator("#versions .note")).to_contain_text("persons")

    tab.get_by_role("link", name="Report").click()
    expect(tab.get_by_text("Version 1 was held back")).to_be_visible()
    assert not tab.locator("#verdict.good").count()
    tab.goto("/banks/algebra")

    flagged = tab.locator("#flags li", has_text=ODD)
    flagged.get_by_role("button", name="Acknowledge").click()
    expect(flagged).to_have_count(0)
    button(tab, "Publish version 1").click()
    expect(published).to_contain_text("Version 1")
    ok(api.post(f"{BANK}/responses", json={"records": sitting("b", 300)}))
    button(tab, "Recalibrate now").click()
    expect(tab.locator("#versions li")).to_have_count(2)
    ok(api.post(f"{BANK}/versions/2/publish"))
    tab.reload()
    button(tab, "Roll back to version 1").click()
    expect(published).to_contain_text("Version 1")
    assert ok(api.get(BANK))["published_version"] == 1
