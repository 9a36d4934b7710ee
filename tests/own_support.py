"""Shared by the tests of check_op and check_model. Imports under MXNet's interpreter too, which has no pytest."""

import json
import sys
import traceback
import warnings

import dlconform


def failures(check, *arguments, **options):
    """The failed results of a check that must fail, by variant."""
    try:
        check(*arguments, **options)
    except dlconform.ConformanceError as error:
        return {result.variant: result for result in error.results}
    raise AssertionError("the check passed")


def diagnoses(check, *arguments, **options):
    return {variant: result.diagnosis for variant, result in failures(check, *arguments, **options).items()}


def blamed(check, *arguments, **options):
    """The modules that a check's failures are charged to."""
    return {result.notes.get("module") for result in failures(check, *arguments, **options).values()}


def named(check, *arguments, **options):
    """The tensors and other state that a check's failures name, each with its cause."""
    found = failures(check, *arguments, **options).values()
    return {result.notes["tensor"]: result.notes["cause"] for result in found if "tensor" in result.notes}


def quietly(check, *arguments, **options):
    """The results of a check that must decide everything, by variant."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return {result.variant: result for result in check(*arguments, **options)}


def passes(check, *arguments, **options):
    """The same, where a gradient must be among them."""
    results = quietly(check, *arguments, **options)
    assert any(variant.startswith("d/d") and result.outcome == "pass" for variant, result in results.items())
    return results


def run_cases(namespace):
    """Writes each `case_` function's traceback, or null, to the file named on the command line."""
    outcomes = {}
    for name in [name for name in namespace if name.startswith("case_")]:
        try:
            outcomes[name] = namespace[name]()
        except Exception:
            outcomes[name] = traceback.format_exc()
    with open(sys.argv[1], "w") as file:
        json.dump(outcomes, file)
