"""What a run costs with cold kernel caches: its time and its peak memory, and what it checks for that.

    python benchmarks/run_cost.py -n 2 --profile standard

The options are those of `dlconform run`. Memory is the sum over all of the run's processes, shared pages counted once.
REPORT_DIR keeps the report, and CACHE_DIR, a folder that must not exist yet, the compiled kernels.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections import Counter
from pathlib import Path

import psutil

from dlconform._backends.discovery import load_backend
from dlconform._backends.environments import home
from dlconform._model.result import CHECKED

_SECONDS_BETWEEN_SAMPLES = 3


class Scale(threading.Thread):
    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self._root = psutil.Process(pid)
        self.peak = self.most_backends = 0
        self.own_seconds: dict[int, float] = {}
        """The CPU time of pytest's processes, which hold the oracle and the comparison."""

    def run(self) -> None:
        while self._root.is_running():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                family = [self._root, *self._root.children(recursive=True)]
                self.peak = max(self.peak, sum(process.memory_full_info().pss for process in family))
                leaders = [each for each in family[1:] if os.getsid(each.pid) == each.pid]
                self.most_backends = max(self.most_backends, len(leaders))
                session = os.getsid(self._root.pid)  # a backend's process starts a session of its own
                self.own_seconds |= {
                    each.pid: sum(each.cpu_times()[:2]) for each in family if os.getsid(each.pid) == session
                }
            time.sleep(_SECONDS_BETWEEN_SAMPLES)


def steady_defects(backends: set[str]) -> set[str]:
    files = (path for name in backends if (path := load_backend(name).known_defects))
    entries = (entry for path in files for entry in tomllib.loads(path.read_text("utf-8"))["defect"])
    return {entry["id"] for entry in entries if not entry.get("intermittent")}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cold = os.environ.get("CACHE_DIR", scratch)
        os.makedirs(cold, exist_ok=cold == scratch)
        Path(cold, "environments").symlink_to(home() / "environments")
        variables = {**os.environ, "DLCONFORM_HOME": cold}
        folder = Path(os.environ.get("REPORT_DIR", Path(cold, "report")))
        command = [sys.executable, "-m", "dlconform", "run", "--tb=no", f"--report-dir={folder}", *sys.argv[1:]]
        started = time.monotonic()
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
            scale = Scale(run.pid)
            scale.start()
            for line in run.stdout or ():
                print(line.decode(), end="", file=sys.stderr)
        seconds = time.monotonic() - started
        results = json.loads((folder / "results.json").read_text())["results"]
    outcomes = Counter("known" if result["known"] else result["outcome"] for result in results)
    print(f"{len(results):,} results: {', '.join(f'{count:,} {name}' for name, count in outcomes.most_common())}")
    print(f"{seconds:.0f} s, at most {scale.peak / 1e9:.2f} GB, and {scale.most_backends} backend processes")
    share = sum(scale.own_seconds.values()) / (seconds * len(os.sched_getaffinity(0)))
    print(f"dlconform's own processes take {share:.0%} of the cores' time")
    checked = [result for result in results if result["outcome"] in CHECKED]
    compiled = {result["case"] for result in checked if result["target"].endswith("/inductor")}
    steady = steady_defects({result["backend"] for result in results})
    met = {each.get("known") for result in results for each in result["mismatches"]}
    print(
        f"{len(checked):,} checked, {len(compiled):,} cases on Inductor, {len(steady & met)} of {len(steady)} defects"
    )
    by_target: Counter[str] = Counter()
    for result in results:
        by_target[result["target"]] += result["seconds"]
    print("; ".join(f"{target} {spent:.0f} s" for target, spent in by_target.most_common()))


if __name__ == "__main__":
    main()
