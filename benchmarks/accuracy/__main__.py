"""Runs the study, or cells of it: python -m benchmarks.accuracy STUDY [CELL ...]"""

import argparse

from benchmarks.accuracy import estimators, fit_tests, propagation, structures

STUDIES = {
    "estimators": estimators,
    "propagation": propagation,
    "structures": structures,
    "tests": fit_tests,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", choices=STUDIES)
parser.add_argument("cells", nargs="*", metavar="CELL")
parser.add_argument("--replications", type=int, default=1_000)
options = parser.parse_args()
study = STUDIES[options.study]
for cell in options.cells or study.CELLS:
    print(f"{cell} | {' | '.join(study.run(cell, options.replications))}", flush=True)
