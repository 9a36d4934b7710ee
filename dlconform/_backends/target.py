"""A target together with the backend that has it."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from dlconform._backends.discovery import Discovery
from dlconform._cases.cases import Case
from dlconform._model.dtypes import DTYPES
from dlconform._model.interface import Unsupported
from dlconform._model.remote import Raised
from dlconform._model.target import Capability, Target
from dlconform._oracle.storage import VIEWS


class MissingKernel(Unsupported):
    def __init__(self, reason: str, kernel: str) -> None:
        super().__init__(f"{reason}: {kernel}")
        self.kernel = kernel
        """The framework's own name for it."""


@dataclass(frozen=True, eq=False)
class BackendTarget:
    backend: Discovery
    spec: Target
    """What the adapter declares."""
    baseline: "BackendTarget | None" = None
    """The backend's first target, which this one is compared with. None if this is it."""

    @functools.cached_property
    def name(self) -> str:
        return self.backend.target_name(self.spec)

    @property
    def is_primary(self) -> bool:
        """Whether this is the baseline, or an accelerator in the same mode."""
        return self.baseline is None or bool(self.spec.hardware and self.spec.mode == self.baseline.spec.mode)

    @property
    def repeats_kernels(self) -> bool:
        """Whether this is the baseline's mode on another device that is no accelerator."""
        return bool(self.baseline and self.spec.mode == self.baseline.spec.mode and not self.spec.hardware)

    @property
    def inherits(self) -> bool:
        """Whether a fault that the framework's own CPU targets have too is charged to those."""
        return bool(self.baseline and (self.spec.vendor or self.spec.hardware or self.spec.on_request))

    def is_beside(self, other: "BackendTarget") -> bool:
        """Whether the two are modes of one device."""
        return self.backend is other.backend and self.spec.device == other.spec.device

    def has(self, *capabilities: Capability) -> bool:
        return all(capability in self.spec.capabilities for capability in capabilities)

    def applies(self, case: Case, needs: Iterable[Capability] = ()) -> bool:
        """Whether a check means anything here. Without gradients, one of gradients or of training does not.

        Nor does one in a dtype that the target has not declared, but for the usual floats, whose lack is reported.
        """
        if self.spec.arithmetic and case.variant.extreme:  # the ends of which format?
            return False
        if not (case.dtypes - {case.dtype}.intersection(DTYPES)).issubset(self.spec.dtypes):
            return False
        if case.variant.optional and self.lacks(case):
            return False
        if self.has(Capability.SHARDS):
            # An operator on whole tensors would only repeat the baseline's kernels on each rank.
            return bool(case.variant.shards or case.subject.kind == "model") and not self.lacks(case, needs)
        return self.spec.gradients or not (case.variant.of_gradients or Capability.STEP in needs)

    def lacks(self, case: Case, needs: Iterable[Capability] = ()) -> str:
        """Why the case cannot run here, as far as the adapter has declared; empty if it can."""
        graph = case.blueprint.graph
        if missing := dict.fromkeys(node.entry for node in graph.nodes if node.entry not in self._entries):
            return f"the framework has no {', '.join(missing)}"
        if case.dtype not in self.spec.dtypes:
            return f"this target has no {case.dtype}"
        bare = Capability.OPERATORS if case.subject.kind != "model" else None
        inference = None if case.sample.training else Capability.INFERENCE
        writes = Capability.WRITES if graph.writes else None
        views = Capability.LAYOUTS if writes and VIEWS.intersection(graph.ops) else None
        absent = [
            need for need in (bare, inference, writes, views, case.variant.needs, *needs) if need and not self.has(need)
        ]
        return f"this target has no {absent[0].value}" if absent else ""

    def refusal(self, case: Case, error: Raised) -> Unsupported | None:
        """Whether the error is the framework saying that it lacks a kernel. An operator's first case must run."""
        if self.baseline is None and case.subject.kind == "operator" and case.tier == 0:
            return None
        for each in self.backend.refusals:
            fits = (
                case.dtypes.intersection(each.dtypes)
                and error.stage in each.methods
                and (self.spec.vendor or not each.vendor)
            )
            if (
                fits
                and (not each.ops or set(each.ops) & set(case.blueprint.graph.ops))
                and (match := re.search(each.pattern, str(error)))
            ):
                # What a compiler's eager kernels lack is not missing from the compiler.
                if (
                    self.inherits
                    and (self.spec.hardware or each.vendor)
                    and (kernel := match.groupdict().get("kernel"))
                ):
                    return MissingKernel(
                        each.reason, kernel if "float32" in each.dtypes else f"{kernel} in {case.dtype}"
                    )
                return Unsupported(each.reason)
        return None

    @functools.cached_property
    def _entries(self) -> frozenset[str]:
        return frozenset((*self.backend.operators, *self.backend.forms))


def targets_of(backend: Discovery) -> list[BackendTarget]:
    baseline = [BackendTarget(backend, spec) for spec in backend.targets[:1]]
    return baseline + [BackendTarget(backend, spec, baseline[0]) for spec in backend.targets[1:]]
