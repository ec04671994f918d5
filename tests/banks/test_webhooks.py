import json
import secrets

import pytest

from ogive_store.webhooks import delivery, registry
from ogive_store.webhooks.tables import webhook_messages
from tests.support.banks import sitting
from tests.support.deployments import ok, refused
from tests.support.receiver import receiver


@pytest.fixture
def path():
    return f"/{secrets.token_hex(4)}?to=ogive"


@pytest.fixture
def settings(settings, path):
    return settings.model_copy(update={"webhook_urls": receiver().url + path[1:]})


@pytest.fixture
def webhook(local):
    return ok(local.post("/v1/webhooks", json={"url": local.settings.webhook_urls}), 201)


def deliver(local, settings=None, *, later=False):
    """One round of upkeep in a new process, after every pause is over if `later`."""
    if later:
        with local.database.write() as connection:
            connection.execute(webhook_messages.update().values(due_at=0))
    couriers = [delivery.Courier(), delivery.Courier()]
    for courier in couriers:
        courier(local.database, settings or local.settings)
    for courier in couriers:
        courier.wait()


def cancel_a_job(local):
    job = ok(local.post("/v1/jobs", json={"model": {"type": "2pl"}, "responses": [[0, 1]]}), 202)
    ok(local.post(f"/v1/jobs/{job['id']}/cancel"))


def test_the_signature_is_that_of_the_standard_webhooks_test_vector():
    given = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330
    expected = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    assert delivery.signature(*given, '{"test": 2432232314}') == expected


def test_jobs_and_versions_are_announced_once_and_signed(local, webhook, path):
    local.configure(gate={"strict": True})
    for prefix, size in ("a", 100), ("b", 20):
        local.append(sitting(prefix, size))
        local.recalibrate()
    deliver(local)
    received = receiver().received[path]
    events = sorted(json.loads(body)["type"] for _, body in received)
    assert events == ["job.succeeded", "job.succeeded", "version.held", "version.published"]
    for headers, body in received:
        signed = headers["webhook-id"], int(headers["webhook-timestamp"]), body
        assert headers["webhook-signature"] == delivery.signature(webhook["secret"], *signed)
    assert webhook["secret"] not in local.get("/v1/webhooks").text
    assert not local.rows()["webhook_messages"]


def test_failures_and_redirects_are_retried_and_at_last_given_up(local, webhook, path):
    received = receiver().received
    receiver().statuses[path] = [500, 307, 302, 200] + [503] * 20
    cancel_a_job(local)
    deliver(local)
    deliver(local)
    assert len(received[path]) == 1
    assert "500" in ok(local.get("/v1/webhooks"))["webhooks"][0]["last_failure"]
    for _ in range(4):
        deliver(local, later=True)
    assert [headers["webhook-id"] for headers, _ in received[path][1:]] == [
        received[path][0][0]["webhook-id"]
    ] * 3
    assert not received["/elsewhere"]

    cancel_a_job(local)
    for _ in range(13):
        deliver(local, later=True)
    assert len(received[path]) == 4 + 11


def test_only_listed_destinations_are_called(local, webhook, path):
    for url in receiver().url, webhook["url"] + "&more":
        assert (
            refused(local.post("/v1/webhooks", json={"url": url}), 422)["code"]
            == "destination_not_listed"
        )
    cancel_a_job(local)
    deliver(local, local.settings.model_copy(update={"webhook_urls": ""}))
    assert not receiver().received[path]
    ok(local.delete(f"/v1/webhooks/{webhook['id']}"), 204)
    assert not local.rows()["webhook_messages"]


def test_a_destination_that_is_gone_is_not_called_again(local, webhook, path):
    receiver().statuses[path] = [410]
    for _ in range(2):
        cancel_a_job(local)
        deliver(local, later=True)
    assert len(receiver().received[path]) == 1
    assert not local.rows()["webhook_messages"]
    assert "410" in ok(local.get("/v1/webhooks"))["webhooks"][0]["last_failure"]


def test_a_user_and_password_in_the_address_are_sent_as_basic_authentication(local, path):
    """The pair and its header are the example in RFC 7617."""
    url = local.settings.webhook_urls.replace("//", "//Aladdin:open%20sesame@")
    settings = local.settings.model_copy(update={"webhook_urls": url})
    with local.database.write() as connection:
        registry.create(connection, settings, local.tenant, url, ["job.cancelled"])
    cancel_a_job(local)
    deliver(local, settings)
    [(headers, _)] = receiver().received[path]
    assert headers["authorization"] == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="
