"""What `dlconform search` finds among wrong rewrites, and how fast it goes.

    python benchmarks/search.py rewrites [--minutes 5] [--seed 0] [-n 2]
    python benchmarks/search.py speed torch/cpu/eager --programs 2000

Times are CPU-seconds of all processes, so that other work on the machine does not count.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent / "tests"
REWRITING = ["--preload", "torch=wrong_rewrites", "--compiler", "rewriting", "--target", "torch/cpu/rewriting"]


def search(folder, options):
    """The results, and the CPU-seconds that they took."""
    command = [sys.executable, "-m", "dlconform", "search", "-q", "--tb=no", "-rN", f"--report-dir={folder}", *options]
    # A new home has no compiled kernels.
    environment = os.environ | {"PYTHONPATH": str(TESTS), "DLCONFORM_HOME": str(Path(folder) / "home")}
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads((Path(folder) / "results.json").read_text())["results"], usage.ru_utime + usage.ru_stime


def rewrites_behind(results):
    """For each wrong rewrite, the failures whose scripts fail with that one alone switched on."""
    sys.path.insert(0, str(TESTS))
    import torch
    import wrong_rewrites

    def fails(result, name):
        wrong_rewrites.ENABLED = {name}
        torch.compiler.reset()
        try:
            exec(result["script"], {})
        except SystemExit:  # it has no verdict
            return None
        except Exception:
            return True
        return False

    failures = [each for each in results if each["outcome"] == "fail" and not each["known"] and each["standalone"]]
    found = {name: [] for name in (*wrong_rewrites.REWRITES, *wrong_rewrites.OF_CALLS)}
    for result in (each for each in failures if fails(each, "none") is False):
        # Most failures repeat a fault, so the commonest is tried first.
        names = sorted(found, key=lambda name: -len(found[name]))
        if name := next((name for name in names if fails(result, name)), None):
            found[name].append(result)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["rewrites", "speed"])
    parser.add_argument("target", nargs="?", default="torch/cpu/eager")
    parser.add_argument("--minutes", default="5")
    parser.add_argument("--programs", help="in place of --minutes")
    parser.add_argument("--seed", default="0")
    parser.add_argument("-n", default="2")
    parser.add_argument("--report-dir")
    args = parser.parse_args()
    options = ["--seed", args.seed, "-n", args.n]
    options += ["--programs", args.programs] if args.programs else ["--minutes", args.minutes]
    options += REWRITING if args.what == "rewrites" else ["--target", args.target]
    with tempfile.TemporaryDirectory() as scratch:
        results, seconds = search(args.report_dir or scratch, options)
    outcomes = Counter("known" if each["known"] else each["outcome"] for each in results)
    print(f"{len(results):,} programs in {seconds:.0f} CPU-seconds: {dict(outcomes)}")
    print(f"That is {len(results) / seconds * 120:,.0f} a minute on two cores.")
    print(f"{sum(',draw=' in each['id'] for each in results):,} took the place of one that was refused or shunned.")
    if args.what == "rewrites":
        found = rewrites_behind(results)
        for name, failures in found.items():
            sizes = [(len(json.loads(each["program"])["nodes"]), each["script"].count("\n")) for each in failures]
            smallest = "{} operators and {} lines".format(*min(sizes)) if sizes else ""
            print(f"  {name:30} {len(failures):3} failures  {smallest}")
        print(f"{sum(map(bool, found.values()))} of {len(found)} wrong rewrites were found.")


if __name__ == "__main__":
    main()
