"""A full disk is named, takes the service out of readiness, and lets deletions through."""

import gzip
import random
from contextlib import ExitStack

import pytest

from tests.support.deployments import Deployment, ok, refused
from tests.support.disks import filled, may_mount, small_disk
from tests.support.processes import eventually
from tests.support.samples import matrix, records, wide_csv

JOB = {"model": {"type": "rasch"}, "responses": matrix(), "diagnostics": "none"}


def bulky_csv(megabytes):
    """Its ids compress to about this size."""
    ids = (random.randbytes(200).hex() for _ in range(5_000 * megabytes))
    return "\n".join(["person,q1,q2", *(f"p{name},0,1" for name in ids)]).encode()


def upload(api, content):
    return api.post("/v1/datasets", files={"file": content})


@pytest.fixture(scope="module")
def disks(needs):
    needs("A way to mount file systems", may_mount())
    with small_disk(48) as data, small_disk(32) as temporary:
        yield data, temporary


@pytest.fixture(scope="module")
def cramped(tmp_path_factory, disks):
    folder, (data, temporary) = tmp_path_factory.mktemp("cramped"), disks
    with Deployment(folder, data_dir=data, workers=1) as deployment:
        deployment.env["TMPDIR"] = str(temporary)
        deployment.serve().wait_until_ready()
        eventually((data / "ogive.db-reserve").exists)
        yield deployment


def test_a_full_temporary_folder_is_named(cramped, disks):
    def cause(content):
        return refused(upload(api, content), 507)["code"]

    api = cramped.new_tenant()
    with filled(disks[1]):
        assert {cause(wide_csv(matrix())), cause(bulky_csv(1))} == {"temporary_folder_full"}
        assert "TMPDIR" in refused(api.get("/health/ready"), 503)["detail"]
    ok(api.get("/health/ready"))
    assert cause(gzip.compress(b"a,b\n" + b"1,0\n" * 9 * 2**20, 1)) == "temporary_folder_full"
    assert ok(api.get("/v1/datasets"))["datasets"] == []


def test_a_disk_that_others_filled_lets_every_deletion_through(cramped, disks):
    api = cramped.new_tenant()
    dataset, job = api.upload(bulky_csv(3)), api.run(**JOB)
    ok(api.put("/v1/banks/algebra", json={"model": {"type": "rasch"}}), 201)
    ok(api.post("/v1/banks/algebra/responses", json={"records": records(matrix(3_000))}))
    with filled(disks[0]):
        assert "OGIVE_DATA_DIR" in refused(upload(api, bulky_csv(1)), 507)["detail"]
        assert refused(api.get("/health/ready"), 503)["code"] == "database_full"
        for route in ("banks/algebra", f"jobs/{job['id']}", f"datasets/{dataset['id']}"):
            ok(api.delete(f"/v1/{route}"), 204)
        ok(api.get("/health/ready"))
        api.upload(bulky_csv(1))
        api.run(**JOB)
    eventually((disks[0] / "ogive.db-reserve").exists)


def test_uploads_stop_short_of_the_room_that_deletions_need(cramped):
    api, content = cramped.new_tenant(), bulky_csv(4)
    answers = [upload(api, content) for _ in range(12)]
    assert refused(answers[-1], 507)["code"] == "database_full"
    stored = ok(api.get("/v1/datasets"))["datasets"]
    assert len(stored) == sum(answer.is_success for answer in answers) > 4
    ok(api.delete(f"/v1/datasets/{stored[0]['id']}"), 204)
    api.upload(content)


def test_a_full_postgres_is_named_until_it_has_room(tmp_path, postgres, disks):
    with small_disk(32) as disk, ExitStack() as stack:
        url = stack.enter_context(postgres.database_on(disk))
        deployment = stack.enter_context(Deployment(tmp_path, database_url=url, workers=1))
        deployment.migrate()
        deployment.serve().wait_until_ready()
        api = deployment.new_tenant()
        dataset = api.upload(bulky_csv(1))
        with filled(disk):
            assert "Postgres" in refused(upload(api, bulky_csv(1)), 507)["detail"]
            assert refused(api.get("/health/ready"), 503)["code"] == "database_full"
            ok(api.delete(f"/v1/datasets/{dataset['id']}"), 204)
        ok(api.get("/health/ready"))
