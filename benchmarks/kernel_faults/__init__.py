"""Faults of the kinds that accelerators' kernels have, planted in PyTorch below the adapter.

Each module lists its own in `FAULTS`. One counts as caught if a case that the default profile gives the baseline passes
without it, and fails with it.
"""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from torch.utils._python_dispatch import TorchDispatchMode

from dlconform._backends.discovery import Discovery
from dlconform._backends.table import signature_of
from dlconform._cases.cases import Case
from dlconform._cases.derivation import cases_of
from dlconform._cases.spellings import spelled_cases
from dlconform._compare.comparison import judge
from dlconform._compare.extremes import oracle_for
from dlconform._compare.oracle import OracleReference
from dlconform._oracle.registry import SUBJECTS
from dlconform._pytest.profiles import Kind, scope_of
from dlconform.adapters.pytorch.adapter import TorchAdapter

ADAPTER = TorchAdapter()
TARGET = ADAPTER.targets()[0]


class Fault(NamedTuple):
    kind: str
    op: str
    """The catalog's operator whose cases should meet it."""
    words: str
    planted: Callable[[], AbstractContextManager[Any]]


def in_kernel(names: str, wrong: Callable[..., Any]) -> Callable[[], AbstractContextManager[Any]]:
    """Replaces the ATen kernels with these names, such as `mm addmm`, by `wrong(kernel, *args, **kwargs)`."""

    class Planted(TorchDispatchMode):
        def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if kernel.overloadpacket.__name__ in names.split():
                return wrong(kernel, *args, **(kwargs or {}))
            return kernel(*args, **(kwargs or {}))

    return Planted


def faults() -> Iterator[Fault]:
    for module in pkgutil.iter_modules(__path__):
        yield from importlib.import_module(f"{__name__}.{module.name}").FAULTS


def passes(reference: OracleReference, planted: Callable[[], AbstractContextManager[Any]] = nullcontext) -> bool:
    concrete = reference.concrete
    try:
        with planted():
            run = getattr(ADAPTER.open(concrete.graph, concrete.params, TARGET), concrete.method)(concrete.call)
    except Exception:
        return False
    return not judge(reference, run).mismatches


def default_cases(op: str) -> Iterator[Case]:
    scope = scope_of("standard", Kind.BASELINE | Kind.PRIMARY | Kind.FAST)
    yield from cases_of(SUBJECTS[op], scope.tier)
    forms = {key: signature_of(entry) for key, entry in ADAPTER.operators.items() if key.startswith(f"{op}:")}
    for name, signature in Discovery("torch", forms=forms).spellings_of(op).items():
        yield from spelled_cases(SUBJECTS[op], name, signature, scope.spelling_tier)


def first_failures(op: str, planted: Collection[Fault]) -> dict[Fault, Case]:
    """The first case that meets each of an operator's faults."""
    found: dict[Fault, Case] = {}
    for case in default_cases(op):
        left = [fault for fault in planted if fault not in found]
        if left and passes(reference := oracle_for(case.concrete(0))):
            found |= {fault: case for fault in left if not passes(reference, fault.planted)}
    return found


def report(kinds: Collection[str], ops: Collection[str], verbose: bool) -> None:
    by_op, by_kind = defaultdict(list), defaultdict(list)
    for fault in faults():
        if fault.kind in (kinds or [fault.kind]) and fault.op in (ops or [fault.op]):
            by_op[fault.op].append(fault)
            by_kind[fault.kind].append(fault)
    found = {fault: case for op, planted in by_op.items() for fault, case in first_failures(op, planted).items()}
    everything = [fault for planted in by_kind.values() for fault in planted]
    print("\n| Kind of kernel fault | Planted | Operators | Caught by the default profile |\n" + "| --- " * 4 + "|")
    for kind, planted in [*by_kind.items(), ("all", everything)] if everything else ():
        caught = sum(fault in found for fault in planted)
        print(f"| {kind} | {len(planted)} | {len({fault.op for fault in planted})} | {caught / len(planted):.1%} |")
    print(
        f"\nSurvivors: {', '.join(f'{each.op} ({each.words})' for each in everything if each not in found) or 'none'}"
    )
    for fault, case in found.items() if verbose else ():
        print(f"{fault.words}: {case.id}")
