"""Heavy requests are bounded for each tenant, and stall nobody else."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import sqlalchemy as sa

from ogive_engine import cgroups
from ogive_engine.read.inline import from_matrix
from ogive_service.waiting import Watch
from ogive_store import calibrations
from ogive_store.errors import TooLarge
from ogive_store.settings import Settings
from ogive_worker.request_pool import RequestPool
from tests.support import faulty_ogive as seeds
from tests.support.deployments import WAIT, Deployment, ok, refused
from tests.support.processes import eventually
from tests.support.samples import matrix

LARGE = {"model": {"type": "rasch"}, "responses": matrix(2_000), "diagnostics": "none"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {"workers": 1, "max_memory_mb": 900, "lease_seconds": 4}
    with Deployment(tmp_path_factory.mktemp("heavy"), seeds.PROGRAM, **settings) as deployment:
        deployment.serve().wait_until_ready()
        yield deployment


def test_one_tenants_flood_is_cut_off_and_leaves_a_process_for_others(service):
    greedy, other = service.new_tenant(), service.new_tenant()
    clients = [service.client(greedy.key) for _ in range(2)]
    stalling = LARGE | {"seed": seeds.STALLS_ITS_REQUEST}
    with ThreadPoolExecutor(105) as pool:
        sent = [pool.submit(clients[at % 2].post, "/v1/jobs", json=stalling) for at in range(105)]
        try:
            eventually(lambda: sum(request.done() for request in sent) == 5)
            eventually(lambda: len(list(service.folder.glob("stalled-*"))) == 2)
            assert ok(other.post("/v1/jobs", json=LARGE, headers=WAIT))["status"] == "succeeded"
            ok(greedy.get("/v1/jobs"))
        finally:
            (service.folder / "go-on").touch()
    codes = [request.result().json()["code"] for request in sent]
    assert (codes.count("too_many_requests"), codes.count("stalled")) == (5, 100)


def test_a_request_whose_client_left_while_it_waited_is_not_served(service):
    api, stalling = service.new_tenant(), LARGE | {"seed": seeds.STALLS_ITS_REQUEST}
    for mark in [*service.folder.glob("stalled-*"), *service.folder.glob("go-on")]:
        mark.unlink()
    with ThreadPoolExecutor() as pool:
        for _ in range(2):
            pool.submit(api.post, "/v1/jobs", json=stalling)
        try:
            eventually(lambda: len(list(service.folder.glob("stalled-*"))) == 2)
            with pytest.raises(httpx.ReadTimeout):
                api.post("/v1/jobs", json=LARGE, timeout=1)
        finally:
            (service.folder / "go-on").touch()
    served = api.run(**LARGE)
    assert [job["id"] for job in ok(api.get("/v1/jobs"))["jobs"]] == [served["id"]]


def test_a_request_that_outgrows_the_memory_limit_is_refused_and_stores_nothing(service):
    api = service.new_tenant()
    hungry = api.post("/v1/jobs", json=LARGE | {"seed": seeds.REQUEST_EATS_MEMORY})
    assert "900 MiB (OGIVE_MAX_MEMORY_MB)" in refused(hungry, 413)["detail"]
    assert ok(api.get("/v1/jobs"))["jobs"] == []
    api.run(**LARGE)


def test_of_two_requests_that_fit_only_one_at_a_time_the_newer_comes_again(service):
    api, hoarding = service.new_tenant(), LARGE | {"seed": seeds.REQUEST_HOLDS_MEMORY}
    with ThreadPoolExecutor() as pool:
        older = pool.submit(api.post, "/v1/jobs", json=hoarding)
        try:
            eventually(lambda: list(service.folder.glob("holding-*")))
            assert refused(api.post("/v1/jobs", json=hoarding), 429)["code"] == "memory_in_use"
        finally:
            (service.folder / "let-go").touch()
    ok(older.result(), 202)


def test_a_request_that_fills_the_container_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "share_of_memory_in_use", lambda: 0.95)
    pool = RequestPool(Settings(data_dir=tmp_path, database_url=None), seeds.do_nothing)
    pool.call("a", seeds.do_nothing)
    with pytest.raises(TooLarge, match="container is full"):
        pool.call("a", seeds.eat_memory)


def test_a_request_whose_process_freezes_is_told_to_come_again(service):
    api = service.new_tenant()
    frozen = api.post("/v1/jobs", json=LARGE | {"seed": seeds.FREEZES_ITS_REQUEST})
    assert refused(frozen, 503)["code"] == "request_interrupted"
    api.run(**LARGE)


def test_a_writer_that_is_frozen_takes_the_service_out_of_readiness(service):
    api = service.new_tenant()
    # This process stands for one that is not the server's to kill.
    with service.database.write():
        assert refused(api.get("/health/ready"), 503)["code"] == "database_unavailable"
        ok(api.get("/v1/jobs"))
    ok(api.get("/health/ready"))


def test_one_query_serves_all_who_wait(database, settings):
    async def look():
        watch = Watch()
        looks = (watch.still_runs(database, tenant, job.id, 10) for tenant in "ab" * 250)
        return await asyncio.gather(*looks)

    order = calibrations.CalibrationOrder(model={"type": "rasch"})
    job, statements = calibrations.submit(database, settings, "a", order, from_matrix(matrix())), []
    sa.event.listen(database.engine, "before_cursor_execute", lambda *_: statements.append(1))
    assert asyncio.run(look()) == [True, False] * 250
    # Two if the clock ticks while they arrive.
    assert len(statements) <= 2
