"""The size of a report of 100,000 results, and the time until its page is usable. Needs `chromium` on PATH.

    python benchmarks/report_size.py [--results N] [--keep DIR]

The results are made up. 3% fail, each with evidence and a script of random numbers that no other failure shares,
which is the worst case for compression.
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from dlconform._model.result import SUITES, Report, Result
from dlconform.reports import write

TARGETS = [f"{backend}/cpu/{mode}" for backend in "abcde" for mode in ("eager", "graph", "compiled", "lazy", "plain")]


def large_report(size: int) -> Report:
    rng = random.Random(0)
    results = []
    for number in range(size):
        target = TARGETS[number % len(TARGETS)]
        if target == TARGETS[0]:
            op, suite = f"Operator{rng.randrange(150)}", rng.choice(SUITES)
            shape = "x".join(str(rng.randint(1, 33)) for _ in range(4))
            case, dtype = f"{op}(x={shape},size={number})", rng.choice(["float32", "float64"])
        result = Result(f"{suite}/{case}/{dtype}@{target}", suite, target[0], target, [op], {}, dtype, "pass")
        result.subject, result.case, result.seconds = op, case, rng.random()
        draw = rng.random()
        if draw < 0.03:
            _make_fail(result, rng)
        elif draw < 0.15:
            result.outcome, result.message = "unsupported", f"{target} has no {op}"
        results.append(result)
    return Report({"operators": 150}, results, {result.known: {} for result in results if result.known})


def _make_fail(result: Result, rng: random.Random) -> None:
    def numbers() -> list[list[float]]:
        return [[rng.gauss(0, 1) for _ in range(8)] for _ in range(8)]

    result.outcome, result.diagnosis = "fail", "wrong-value"
    result.known = f"defect-{result.subject}" if rng.random() < 0.9 else None
    result.message = f"wrong-value: d/dx[0,0,0,3] is {rng.random():.4g}, should be {rng.random():.4g}"
    result.evidence = {"tensor": "d/dx", "shape": [8, 8], "worst": [0, 3], "origin": [0, 0]}
    result.evidence |= {"expected": numbers(), "actual": numbers(), "budget": [[1e-6] * 8] * 8}
    result.rerun = f"dlconform run --op {result.subject} --target {result.target} -k '{result.case}'"
    result.script = "import numpy as np\n" + "".join(f"{name} = np.array({numbers()})\n" for name in ("x", "w", "dy"))


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def seconds_to_usable(browser: Browser, index: Path) -> float:
    """From the start of loading until every result is unpacked and the whole matrix is painted."""
    with browser.new_page() as page:
        page.goto(f"{index.resolve().as_uri()}#view=matrix")
        page.wait_for_selector("body[data-ready] #matrix td a")
        painted = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
        return float(page.evaluate(painted)) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the report here")
    args = parser.parse_args()
    report = large_report(args.results)
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        index = write(report, args.keep or Path(scratch))
        print(f"{args.results:,} results written in {time.perf_counter() - started:.1f} s")
        print(f"index.html: {index.stat().st_size / 1e6:.1f} MB")
        with chromium() as browser:
            times = [seconds_to_usable(browser, index) for _ in range(5)]
        print(f"usable after {statistics.median(times):.2f} s (median of 5; slowest {max(times):.2f} s)")


if __name__ == "__main__":
    main()
