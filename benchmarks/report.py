"""Times the HTML report beside the calibration that it describes: `python -m benchmarks.report`."""

import time

from benchmarks.workloads import simulate
from ogive_engine import calibrate, render_report

CASES = {"quiz": "quiz", "exam": "exam", "20,000 items": (20_000, 20_000, "log")}


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def main():
    render_report(calibrate(simulate("quiz", "2pl").responses(), {"type": "2pl"}))  # warms up
    print("| Data (2PL) | Calibration, s | Report, s | Ratio | Size, MB |\n|---|--:|--:|--:|--:|")
    for name, shape in CASES.items():
        result, fitting = timed(calibrate, simulate(shape, "2pl").responses(), {"type": "2pl"})
        html, drawing = timed(render_report, result)
        size = len(html.encode()) / 1e6
        print(f"| {name} | {fitting:.2f} | {drawing:.2f} | {drawing / fitting:.1f} | {size:.1f} |")


if __name__ == "__main__":
    main()
