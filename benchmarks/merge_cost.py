"""The time and peak memory of `dlconform merge`, by the number of results.

    python benchmarks/merge_cost.py [--results N] [--shards N]

The results are those of report_size.py: made up, with 3% failures that each have their own evidence and script. Last,
the largest merged report is merged again, which reads all its results from one file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from report_size import large_report

from dlconform.reports._format import FILE_NAME, pieces


def write_shards(size: int, folders: list[Path]) -> None:
    whole = large_report(size)
    for index, folder in enumerate(folders):
        environment = whole.environment | {"shard": [index + 1, len(folders)]}
        shard = replace(whole, environment=environment, results=whole.results[index :: len(folders)])
        folder.mkdir(exist_ok=True)
        with open(folder / FILE_NAME, "w") as file:
            file.writelines(pieces(shard))


def measure(label: str, size: int, sources: list[Path], out: Path) -> None:
    command = [sys.executable, "-m", "dlconform", "merge", *map(str, sources), "--report-dir", str(out)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    with open(out / FILE_NAME) as file:
        assert (os.waitstatus_to_exitcode(status), sum(1 for _ in file) - 2) == (1, size)
    seconds = usage.ru_utime + usage.ru_stime
    print(
        f"{size:,} results, {label}: {seconds:.1f} CPU s ({seconds / size * 1e6:.0f} us each), "
        f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB at most, for a file of {(out / FILE_NAME).stat().st_size / 1e6:.0f} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--results", type=int, default=560_000)
    parser.add_argument("--shards", type=int, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders, out = [Path(scratch, str(index)) for index in range(args.shards)], Path(scratch, "out")
        for size in (args.results // 4, args.results):
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
                pool.submit(write_shards, size, folders).result()
            measure(f"{args.shards} shards", size, folders, out)
        measure("one file", args.results, [out], Path(scratch, "again"))


if __name__ == "__main__":
    main()
