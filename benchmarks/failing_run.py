"""What failures cost: a run with a sixth of its operators wrong, and one in which they crash, beside the clean run.

    python benchmarks/failing_run.py -n 2 [options of dlconform run]

The faults are planted in PyTorch's eager mode. Failures are retried and get their scripts, as by default.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from planting import run_planted

FAULT = """
import zlib

class Faulty(Wrapper):
    def run(self, call):
        run = self.real.run(call)
        return {} if zlib.crc32(self.graph.ops[0].encode()) % 6 == 0 else run
"""
WRONG = FAULT.format("replace(run, outputs={name: y + np.ones_like(y) for name, y in run.outputs.items()})")


def timed(source: str, *options: str) -> tuple[float, int, int]:
    """The seconds, the new failures and the checks that ran."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        options = ("--target", "planted/cpu/eager", "--suite", "gradients", "--tb=no", *sys.argv[1:], *options)
        outcome = run_planted(Path(folder), source, *options, shipped=True)
        seconds = time.perf_counter() - started
        ran = [each for each in outcome.results if each["outcome"] != "unsupported"]
    return seconds, sum(bool(each["diagnosis"]) and not each["known"] for each in ran), len(ran)


def main() -> None:
    (clean, _, _), (wrong, failed, ran) = timed(""), timed(WRONG)
    print(f"{failed:,} of {ran:,} checks wrong: {wrong:.0f} s, {wrong / clean:.2f} times the clean run's {clean:.0f} s")
    quick = ("--profile", "quick", "-n", "0")
    (clean, _, _), (deadly, crashes, _) = timed("", *quick), timed(FAULT.format("os.abort()"), *quick)
    print(f"{crashes} crashes: {(deadly - clean) / crashes:.2f} s each")


if __name__ == "__main__":
    main()
