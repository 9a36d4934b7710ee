"""Detection power: faults injected into each operator of the real PyTorch adapter, beside torch.autograd.gradcheck.

    python benchmarks/detection.py [--op NAME ...] [--dtype NAME ...]
    python benchmarks/detection.py --kernels [KIND ...] [--op NAME ...] [--verbose]

With --kernels, the faults are those of kernel_faults/. Otherwise a fault sits in the backward pass between an operator
and its first differentiable input. dlconform meets it with the operator's cases of `--profile full` in one dtype, and
the first failure's diagnosis counts. gradcheck meets it at its defaults, on the first sample. A fault that leaves that
sample's gradient as it was is not counted.
"""

import argparse
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import kernel_faults
import numpy as np
import torch
from kernel_faults import ADAPTER, TARGET

from dlconform import fixtures
from dlconform._backends.table import Table, bind
from dlconform._cases.cases import Case
from dlconform._cases.derivation import cases_of
from dlconform._compare.comparison import judge
from dlconform._compare.extremes import oracle_for
from dlconform._compare.oracle import OracleReference
from dlconform._model.call import Run
from dlconform._model.concrete import ConcreteCase
from dlconform._oracle.registry import SUBJECTS
from dlconform.adapters.pytorch.executor import FunctionExecutor
from dlconform.adapters.pytorch.tensors import to_tensor

Fault = Callable[[Any, Any], Any]


def one_element(gradient: Any, leaf: Any) -> Any:
    flat = gradient.flatten().clone()
    flat[len(flat) // 3] += 0.1 * flat.abs().max()
    return flat.reshape(gradient.shape)


def last_row(gradient: Any, leaf: Any) -> Any:
    rows = gradient.reshape(-1, gradient.shape[-1]).clone()
    rows[-1] = 0
    return rows.reshape(gradient.shape)


def transposed(gradient: Any, leaf: Any) -> Any:
    return gradient.mT.reshape(gradient.shape) if gradient.dim() > 1 else gradient


def not_accumulated(gradient: Any, leaf: Any) -> Any:
    if leaf.grad is not None:
        leaf.grad.zero_()
    return gradient


def scaled(factor: float) -> tuple[Fault, str]:
    return (lambda gradient, leaf: (gradient.double() * factor).to(gradient.dtype)), "scaled"


FAULTS: dict[str, tuple[Fault, str]] = {
    "zeroed": (lambda gradient, leaf: gradient * 0, "zero-gradient"),
    "negated": (lambda gradient, leaf: -gradient, "scaled"),
    "scaled by 1.001": scaled(1.001),
    "one element": (one_element, "wrong-value"),
    "last row only": (last_row, "zero-gradient"),
    "transposed": (transposed, "permuted"),
    "not accumulated": (not_accumulated, "not-accumulated"),
    "half precision": (lambda gradient, leaf: gradient.half().to(gradient.dtype), "precision"),
}
FAULTS_IN = {
    "float32": FAULTS,
    "float64": FAULTS,
    "float16": {"scaled by 1.003": scaled(1.003), "scaled by 1.006": scaled(1.006)},
    "bfloat16": {"scaled by 1.02": scaled(1.02), "scaled by 1.04": scaled(1.04)},
}


class Inject(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, leaf: Any, fault: Fault) -> Any:
        context.leaf, context.fault = leaf, fault
        return leaf.clone()

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return context.fault(gradient, context.leaf), None


class FaultyExecutor(FunctionExecutor):
    def __init__(self, concrete: ConcreteCase, table: Table, fault: Fault) -> None:
        super().__init__(concrete.graph, TARGET, table)
        self.victim, self.fault = concrete.call.wrt[0], fault

    def _function(self, training: bool) -> Any:
        sound = super()._function(training)
        return lambda leaves: sound({**leaves, self.victim: Inject.apply(leaves[self.victim], self.fault)})


def run(concrete: ConcreteCase, fault: Fault | None) -> Run | None:
    """None for a case that PyTorch or the fault cannot take."""
    try:
        if fault is None:
            return ADAPTER.open(concrete.graph, {}, TARGET).run(concrete.call)
        return FaultyExecutor(concrete, ADAPTER.operators, fault).run(concrete.call)
    except Exception:
        return None


class Subject:
    """One operator's cases in one dtype, with those left out that fail without any fault."""

    def __init__(self, name: str, dtype: str) -> None:
        cases = [case for case in cases_of(SUBJECTS[name]) if case.dtype == dtype and case.variant.method == "run"]
        cases = [case for case in cases if not case.variant.frozen and "prefilled" not in case.id]
        # Plain values come first, since gradcheck gets the first case and rejects any with a NaN.
        self.cases = sorted(cases, key=lambda case: bool(case.variant.name))
        self._sound: dict[Case, OracleReference | None] = {}

    def expectation(self, case: Case) -> OracleReference | None:
        if case not in self._sound:
            expected = oracle_for(case.concrete(0))
            result = run(expected.concrete, None) if expected.concrete.call.wrt else None
            self._sound[case] = expected if result and not judge(expected, result).mismatches else None
        return self._sound[case]

    def first(self) -> ConcreteCase | None:
        return next((expected.concrete for case in self.cases if (expected := self.expectation(case))), None)

    def diagnosis(self, fault: Fault) -> str | None:
        accumulating = fault is not_accumulated  # no other case can see it, so they are spared
        for case in [each for each in self.cases if each.variant.name == "accumulate" or not accumulating]:
            if (expected := self.expectation(case)) and (result := run(expected.concrete, fault)):
                for mismatch in judge(expected, result).mismatches:
                    return mismatch.diagnosis
        return None


def changes_something(concrete: ConcreteCase, fault: Fault) -> bool:
    concrete = replace(concrete, call=replace(concrete.call, accumulate=True, prefill=0.0, passes=2))
    sound, faulty = run(concrete, None), run(concrete, fault)
    name = concrete.call.wrt[0]
    return bool(sound and faulty and not np.array_equal(sound.gradients.get(name), faulty.gradients.get(name)))


def gradcheck_objects(concrete: ConcreteCase, fault: Fault | None) -> bool:
    graph, call = concrete.graph, concrete.call
    leaves = {name: to_tensor(array, graph.dtype, torch.device("cpu")) for name, array in call.inputs.items()}
    program = bind(graph, ADAPTER.operators, training=call.training)

    def function(x: Any) -> Any:
        outputs = program({**leaves, call.wrt[0]: Inject.apply(x, fault) if fault else x})
        return tuple(outputs[name] for name in call.cotangents)

    try:
        return not torch.autograd.gradcheck(function, leaves[call.wrt[0]].requires_grad_(), raise_exception=False)
    except RuntimeError:
        return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", nargs="+", help="only these operators")
    parser.add_argument("--dtype", nargs="+", choices=FAULTS_IN, default=list(FAULTS_IN))
    parser.add_argument("--kernels", nargs="*", metavar="KIND", help="plant kernels' faults: all, or these kinds")
    parser.add_argument("--verbose", action="store_true", help="name the case that meets each of them")
    fixtures.load()
    options = parser.parse_args()
    names = options.op or [name for name in ADAPTER.operators if name in SUBJECTS]
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    if options.kernels is not None:
        kernel_faults.report(options.kernels, options.op or (), options.verbose)
        return
    for dtype in options.dtype:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        survivors, misnamed, tried, false_alarms = [], [], 0, 0
        for name in names:
            subject = Subject(name, dtype)
            if (concrete := subject.first()) is None:
                continue
            cries_wolf = gradcheck_objects(concrete, None)
            tried, false_alarms = tried + 1, false_alarms + cries_wolf
            for kind, (fault, right) in FAULTS_IN[dtype].items():
                if not changes_something(concrete, fault):
                    continue
                found = subject.diagnosis(fault)
                theirs = not cries_wolf and gradcheck_objects(concrete, fault)
                for row in (kind, "all"):
                    counts[row].update(faults=1, caught=found is not None, named=found == right, gradcheck=theirs)
                survivors += [f"{name} ({kind})"] if found is None else []
                misnamed += [f"{name} ({kind}: {found})"] if found not in (None, right) else []
        print(f"\n{dtype}, {tried} operators\n\n| Fault | Injected | Caught | Named rightly | gradcheck caught |")
        print("| --- " * 5 + "|")
        for row in [kind for kind in (*FAULTS_IN[dtype], "all") if counts[kind]]:
            shares = [f"{counts[row][key] / counts[row]['faults']:.1%}" for key in ("caught", "named", "gradcheck")]
            print(f"| {row} | {counts[row]['faults']:,} | {' | '.join(shares)} |")
        print(
            f"\ngradcheck rejects {false_alarms} of the {tried} operators without any fault; those count as not caught."
        )
        print(f"Survivors: {', '.join(survivors) or 'none'}\nNamed otherwise: {', '.join(misnamed) or 'none'}")


if __name__ == "__main__":
    main()
