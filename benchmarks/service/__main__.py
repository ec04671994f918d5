"""python -m benchmarks.service {whole-job,start,throughput,platform} [--seed N]"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.service.platform import platform
from benchmarks.service.start import start
from benchmarks.service.throughput import throughput
from benchmarks.service.whole_job import whole_job

BENCHMARKS = {
    "whole-job": whole_job,
    "start": start,
    "throughput": throughput,
    "platform": platform,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        BENCHMARKS[options.benchmark](Path(folder), options.seed)
