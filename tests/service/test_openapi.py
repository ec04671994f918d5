"""The description is current, true, and good enough to generate a client from."""

import json
import os
import subprocess
import sys
from pathlib import Path

from ogive_service.app import create_app
from tests.support.belongings import ROWS, stock
from tests.support.processes import environment
from tests.support.samples import wide_csv

SPEC = Path(__file__).parents[2] / "openapi" / "openapi.json"
# `make test` installs it apart, because it pins other versions of httpx and typer.
GENERATOR = Path(sys.prefix, "client-generator")


def run(*command, **options):
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-8_000:] + done.stderr[-2_000:]
    return done.stdout + done.stderr


def test_the_committed_description_is_current():
    current = json.loads(SPEC.read_text(encoding="utf-8")) == create_app().openapi()
    assert current, "run `make openapi`"


def test_schemathesis_finds_no_server_error_and_no_undescribed_answer(api, embedded, tmp_path):
    """FUZZ_EXAMPLES=100 makes it a long run."""
    examples = os.environ.get("FUZZ_EXAMPLES", "3")
    # With real ids, requests get past the 404. Deleting those would end that, so it is left out.
    known = "\n".join(f'"path.{name}" = {json.dumps(value)}' for name, value in stock(api).items())
    (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{known}\n")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    phases = "examples,fuzzing" + (",coverage" if "FUZZ_EXAMPLES" in os.environ else "")
    report = run(
        *("-m", "schemathesis.cli", "run", SPEC, "--url", embedded.url, "--seed", "1"),
        *("--header", f"Authorization: Bearer {api.key}", "--exclude-method", "DELETE"),
        *("--checks", f"{checks},response_schema_conformance", "--max-examples", examples),
        *("--phases", phases, "--suppress-health-check", "all", "--no-shrink"),
        cwd=tmp_path,
    )
    print(report)


USE_THE_CLIENT = """
import io, sys
from client import AuthenticatedClient
from client.api.datasets import upload_dataset
from client.api.jobs import read_job, submit_job
from client.api.results import list_persons
from client.models import BinaryModel, BinaryModelType, JobRequest, Upload
from client.types import File

client = AuthenticatedClient(base_url=sys.argv[1], token=sys.argv[2])
file = File(io.BytesIO(sys.stdin.buffer.read()), "quiz.csv")
dataset = upload_dataset.sync(client=client, body=Upload(file=file))
request = JobRequest(model=BinaryModel(type_=BinaryModelType("2pl")), dataset_id=dataset.id)
job = submit_job.sync(client=client, body=request)
job = read_job.sync(job.id, client=client, prefer="wait=60")
persons = list_persons.sync(job.id, client=client).persons
print(job.status, len(persons), job.result.items[0].difficulty < job.result.items[-1].difficulty)
"""


def test_a_generated_client_submits_a_job_and_reads_its_result(api, embedded, tmp_path, needs):
    needs("The client generator of `make test`", GENERATOR.is_dir())
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = {"cwd": tmp_path, "env": environment() | {"PYTHONPATH": str(GENERATOR)}}
    run(
        *("-m", "openapi_python_client", "generate", "--path", SPEC, "--meta", "none"),
        *("--output-path", "client", "--config", "config.json", "--fail-on-warning"),
        **options,
    )
    csv = wide_csv(ROWS).decode()
    printed = run("-c", USE_THE_CLIENT, embedded.url, api.key, input=csv, **options)
    assert printed == f"succeeded {len(ROWS)} True\n"
