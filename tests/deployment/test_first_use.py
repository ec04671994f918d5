"""A new user's path: serve without a key, follow the README, add a key."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.deployments import Deployment, ok, refused

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("fresh"), workers=1) as deployment:
        deployment.serve().wait_until_ready()
        yield deployment


def test_the_readmes_example_returns_a_calibration(fresh, needs):
    needs("curl", shutil.which("curl"))
    example = re.search(r"^curl .*?(?=^```)", (ROOT / "README.md").read_text(), re.M | re.S)[0]
    command = example.replace("http://127.0.0.1:8000", fresh.url)
    job = json.loads(subprocess.run(command, shell=True, check=True, capture_output=True).stdout)
    assert (job["status"], job["result"]["converged"]) == ("succeeded", True)
    difficulties = [item["difficulty"] for item in job["result"]["items"]]
    assert difficulties == sorted(difficulties)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example:8000"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"X-Forwarded-For": "203.0.113.7"},
        {"X-Forwarded-Host": "ogive.example"},
        {"Forwarded": "for=203.0.113.7"},
        {"Via": "1.1 proxy"},
    ],
    ids=str,
)
def test_the_open_service_refuses_other_hosts_sites_and_proxies(fresh, headers):
    assert refused(fresh.client().post("/v1/jobs", headers=headers), 403)["code"] == "not_local"


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:8000", "127.0.0.1"])
def test_the_open_service_answers_its_own_pages(fresh, host):
    ok(fresh.client().get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}))


def test_the_first_key_closes_the_service_for_good(fresh):
    stranger = fresh.client()
    job = stranger.submit(model={"type": "rasch"}, responses=[[1, 0], [0, 1]])
    key = fresh.ogive("keys", "create", "default").stdout.removesuffix("\n")
    refused(stranger.get("/v1/jobs"), 401)
    ok(fresh.client(key).get(f"/v1/jobs/{job['id']}"))

    key_id, tenant, _, state = fresh.ogive("keys", "list").stdout.split()
    assert (key_id, tenant, state) == (key.split("_")[1], "default", "active")
    assert fresh.ogive("keys", "revoke", key_id).returncode == 0
    refused(fresh.client(key).get("/v1/jobs"), 401)
    refused(stranger.get("/v1/jobs"), 401)


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert shipped == {
        path.relative_to(package.parent).as_posix()
        for package in ROOT.glob("*/ogive_*")
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
