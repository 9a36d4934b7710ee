"""How many operators each target can print as a script that needs only the framework.

    python benchmarks/printed_scripts.py TARGET... [--op NAME,...] [--variant NAME] [--show]

For each operator's first case, a script is printed that asserts the oracle's value for one element of a
gradient. It counts if it runs and its assertion holds.
"""

import argparse
import statistics

import numpy as np

from dlconform import fixtures
from dlconform._backends.discovery import discover
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import BackendTarget, targets_of
from dlconform._cases.cases import Case
from dlconform._cases.derivation import cases_of
from dlconform._compare.diagnosis import worst_element
from dlconform._compare.parts import without_weights
from dlconform._model.mismatch import Mismatch
from dlconform._model.remote import FRAMEWORK_ERRORS
from dlconform._oracle.registry import SUBJECTS
from dlconform._repro import script
from dlconform._repro.writer import listing_of


def printed(runner: CaseRunner, target: BackendTarget, case: Case) -> str:
    """The script of a case that passes, after it was run. Empty if the target does not pass the case."""
    try:
        (run, _), comparison = runner.run(target, case)
    except FRAMEWORK_ERRORS:
        return ""
    if comparison.mismatches:
        return ""
    reference = runner.cache.reference(case, target.spec)
    gradients = [key for key in reference.keys("gradients") if run.gradients.get(key.name) is not None]
    concrete, key = without_weights(reference.concrete), (gradients or reference.keys("outputs"))[0]
    tolerance, call = reference.widest(key), concrete.call
    if call.accumulate:
        tolerance = tolerance.added_to(call.prefill or 0, call.passes, reference.precision.relative)
    largest = worst_element(tolerance.value, tolerance, np.abs(tolerance.value))
    mismatch = Mismatch("wrong-value", tensor=reference.label(key), deviation=largest)
    listing = listing_of(runner, target, concrete, key, missing=False)
    body = [*listing["body"], *script.assertion(mismatch, "", ())]
    failed, value = runner.pool.request(target, "try_script", "\n".join(body), "\n".join(listing["cleanup"]))
    assert not failed, f"the script gives {value}, and not {largest.expected}"
    return script.standalone([], listing["head"], body, crashes=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--op", type=lambda names: names.split(","))
    parser.add_argument("--variant", action="append")
    parser.add_argument("--show", action="store_true", help="print the scripts")
    args = parser.parse_args()
    fixtures.load()
    backends = discover(dict.fromkeys(name.partition("/")[0] for name in args.targets), {})
    targets = {target.name: target for backend in backends for target in targets_of(backend)}
    subjects = [SUBJECTS[name] for name in args.op or SUBJECTS if SUBJECTS[name].kind != "model"]
    runner = CaseRunner(0, 180)
    for name in args.targets:
        scripts, lost = [], []
        for subject in subjects:
            cases = cases_of(subject, 3 if args.variant else 0)
            for variant in args.variant or [""]:
                for case in [each for each in cases if each.variant.name == variant][:1]:
                    try:
                        scripts += filter(None, [printed(runner, targets[name], case)])
                    except (*FRAMEWORK_ERRORS, AssertionError) as error:
                        lost.append(f"  {subject.name} {variant}: {str(error).partition(chr(10))[0][:150]}")
        lines = statistics.median(each.count("\n") for each in scripts) if scripts else 0
        print(f"{name}: {len(scripts)} of {len(scripts) + len(lost)} printed, with a median of {lines:g} lines")
        print(*lost, *(scripts if args.show else ()), sep="\n")
    runner.pool.close()


if __name__ == "__main__":
    main()
