"""Keys in a browser: the cookie, and what other sites cannot do with it."""

import pytest

from ogive_store import keys
from ogive_store.tables import sign_ins
from tests.support.deployments import ok, refused
from tests.support.samples import matrix

JOB = {"model": {"type": "rasch"}, "responses": matrix(), "diagnostics": "none"}
OURS = {"Sec-Fetch-Site": "same-origin"}


@pytest.fixture
def browser(embedded):
    return embedded.client()


def sign_in(browser, key, headers=OURS, **fields):
    return browser.post("/sign-in", data={"key": key, **fields}, headers=headers)


def test_a_browser_is_sent_to_sign_in_and_back(api, browser):
    route = f"/v1/jobs/{api.run(**JOB)['id']}"
    page = browser.get(route, headers={"Accept": "text/html"}, follow_redirects=True)
    assert f'value="{route}"' in page.text
    assert sign_in(browser, "wrong").status_code == 401
    refused(browser.get(route), 401)

    signed_in = sign_in(browser, api.key, next=route)
    assert signed_in.headers["location"] == route
    assert "httponly" in signed_in.headers["set-cookie"].lower()
    assert ok(browser.get(route))["status"] == "succeeded"
    browser.post("/sign-out", headers=OURS)
    refused(browser.get(route), 401)


@pytest.mark.parametrize("ending", ["signing out", "signing in again", "time", "revoking"])
def test_the_cookie_is_no_key_and_a_copy_ends_with_the_sign_in(api, browser, embedded, ending):
    [(name, token)] = sign_in(browser, api.key).cookies.items()
    copy = {"Cookie": f"{name}={token}"}
    ok(embedded.client().get("/v1/jobs", headers=copy))
    refused(embedded.client(token).get("/v1/jobs"), 401)
    refused(embedded.client().get("/v1/jobs", headers={"Cookie": f"{name}={api.key}"}), 401)

    if ending == "signing out":
        browser.post("/sign-out", headers=OURS)
    if ending == "signing in again":
        sign_in(browser, api.key)
    with embedded.database.write() as connection:
        assert token not in str(connection.execute(sign_ins.select()).all())
        if ending == "time":
            connection.execute(sign_ins.update().values(ends_at=sign_ins.c.ends_at - 12 * 3_600))
        if ending == "revoking":
            keys.revoke(connection, api.key.split("_")[1])
    refused(embedded.client().get("/v1/jobs", headers=copy), 401)


def test_only_our_own_pages_can_post_with_the_cookie(api, browser, embedded):
    sign_in(browser, api.key)
    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Origin": embedded.url},
    ):
        refused(browser.post("/v1/jobs", json=JOB, headers=headers), 403)
        refused(sign_in(browser, api.key, headers), 403)
    assert ok(api.get("/v1/jobs"))["jobs"] == []
    for headers in (OURS, {"Origin": embedded.url}):
        ok(browser.post("/v1/jobs", json=JOB, headers=headers), 202)


def test_the_cookie_stays_on_https_if_it_was_set_there(api, browser):
    behind_proxy = OURS | {"Origin": "https://ogive.example"}
    assert "secure" in sign_in(browser, api.key, behind_proxy).headers["set-cookie"].lower()


@pytest.mark.parametrize("target", ["//a.example", "/\\a.example", "https://a.example", '"><b>'])
def test_signing_in_leads_nowhere_else(api, browser, target):
    assert sign_in(browser, api.key, next=target).headers["location"] == "/"
    assert '"><b>' not in browser.get("/sign-in", params={"next": target}).text
