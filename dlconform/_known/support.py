"""What a backend's targets are known to run, so that losing it is a failure and not `unsupported`."""

import functools
import tomllib

import msgspec

from dlconform._backends.discovery import load_backend
from dlconform._backends.target import BackendTarget
from dlconform._cases.cases import Case
from dlconform._known.versions import is_older
from dlconform._model.target import Capability

FILE_NAME = "support.toml"
"""It lies beside the backend's known defects."""
_KINDS_OF_CALL = (
    Capability.FORWARD_MODE,
    Capability.NESTED_FORWARD_MODE,
    Capability.SECOND_ORDER,
    Capability.VMAP,
    Capability.WRITES,
    Capability.COLLECTIVES,
)


class TargetSupport(msgspec.Struct, forbid_unknown_fields=True):
    tier: int
    """The target runs every case of an operator or a chain up to this tier, but for the following."""
    refused: dict[str, list[str]] = msgspec.field(default_factory=dict)
    """By dtype, or by a kind of call such as `forward_mode`: the subjects of which the framework refuses such a case.

    A kind of call that is not listed, even as empty, was not recorded.
    """
    declined: list[str] = msgspec.field(default_factory=list)
    """The subjects whose first case the adapter declares unsupported."""

    def refuses(self, case: Case) -> bool:
        group = group_of(case)
        return case.subject.name in self.refused[group] if group in self.refused else group != case.dtype


class Support(msgspec.Struct, forbid_unknown_fields=True):
    version: str
    targets: dict[str, TargetSupport]


def group_of(case: Case) -> str:
    """A key of `TargetSupport.refused`."""
    kind = Capability.WRITES if case.blueprint.graph.writes else case.variant.needs
    return kind.name.lower() if kind and kind in _KINDS_OF_CALL else case.dtype


def supported_since(target: BackendTarget, case: Case) -> str:
    """The version, this one or an earlier one, that is known to run the case on this target. Empty if none is."""
    record = _record(target.backend.name)
    rules = record and record.targets.get(target.name.partition("/")[2])
    if not (record and rules and _is_recorded(case) and case.tier <= rules.tier):
        return ""
    return "" if is_older(target.backend.version, record.version) or rules.refuses(case) else record.version


def is_expected(target: BackendTarget, case: Case) -> bool:
    """Whether a case that the target declares should run. Where support is recorded, only first cases are sure to.

    A target without a record, such as a GPU, need not run what the baseline, or its own mode on the baseline's device,
    is known not to. Nor need it run an operator that one of the adapter's refusals names.
    """
    record = _record(target.backend.name)
    if record is None:
        return True
    if not _is_recorded(case):
        return bool(case.subject.implementations)
    names = [target.name.partition("/")[2]]
    if names[0] not in record.targets:
        if any(set(refusal.ops) & set(case.blueprint.graph.ops) for refusal in target.backend.refusals):
            return False
        baseline = (target.baseline or target).spec
        names = [f"{baseline.device}/{mode}" for mode in (baseline.mode, target.spec.mode)]
    known = [record.targets[name] for name in names if name in record.targets]
    return case.tier == 0 and not any(rules.refuses(case) or case.subject.name in rules.declined for rules in known)


def _is_recorded(case: Case) -> bool:
    return case.subject.kind != "model" and not (case.subject.implementations or case.spelling)


@functools.cache
def _record(backend: str) -> Support | None:
    defects = load_backend(backend).known_defects
    if defects is None or not (path := defects.with_name(FILE_NAME)).exists():
        return None
    return msgspec.convert(tomllib.loads(path.read_text("utf-8")), Support)
