"""What a run is made of: a suite's checks, each with its jobs, each on a site."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dlconform._catalog.cases import Case
from dlconform._interface import Capability, Target
from dlconform._remote.discovery import Discovery

if TYPE_CHECKING:
    from dlconform._run.plan import Plan


@dataclass(frozen=True, eq=False)
class Site:
    """A target of a backend."""

    backend: Discovery
    target: Target
    baseline: "Site | None" = None
    """The backend's plain target, unless this is it."""

    @functools.cached_property
    def name(self) -> str:
        return self.backend.target_name(self.target)

    @property
    def is_plain(self) -> bool:
        """Whether this is the backend's plain target, or an accelerator in the same mode."""
        return self.baseline is None or bool(self.target.hardware and self.target.mode == self.baseline.target.mode)

    @property
    def repeats_kernels(self) -> bool:
        """Whether this is the plain target's mode on another device that is no accelerator."""
        return bool(self.baseline and self.target.mode == self.baseline.target.mode and not self.target.hardware)

    def has(self, *capabilities: Capability) -> bool:
        return all(capability in self.target.capabilities for capability in capabilities)

    def lacks(self, case: Case, needs: Iterable[Capability] = ()) -> str:
        """Why the case cannot run here, as far as the adapter has declared; empty if it can."""
        if missing := [op for op in case.blueprint.graph.ops if op not in self._operators]:
            return f"the framework has no {', '.join(missing)}"
        if case.dtype not in self.target.dtypes:
            return f"this target has no {case.dtype}"
        bare = Capability.OPERATORS if case.subject.kind != "model" else None
        inference = None if case.sample.training else Capability.INFERENCE
        absent = [need for need in (bare, inference, case.variant.needs, *needs) if need and not self.has(need)]
        return f"this target has no {absent[0].value}" if absent else ""

    @functools.cached_property
    def _operators(self) -> frozenset[str]:
        return frozenset(self.backend.operators)


@dataclass(frozen=True, eq=False, slots=True)
class Job:
    """One use of a check, which gives one result."""

    site: Site
    case: Case
    label: str = ""
    """Tells apart a check's jobs on one case and site, such as by route."""
    args: tuple[Any, ...] = ()
    """Passed to the check after the bench."""
    needs: tuple[Capability, ...] = ()


@dataclass(frozen=True, eq=False)
class Check:
    suite: str
    function: Callable[..., None]
    jobs: Callable[["Plan"], Iterable[Job]]
    needs: tuple[Capability, ...]

    @functools.cached_property
    def name(self) -> str:
        return self.function.__name__.removeprefix("test_")

    def id_of(self, job: Job) -> str:
        which = ":".join(filter(None, ["" if self.name == self.suite else self.name, job.label]))
        return "/".join(filter(None, [self.suite, which, job.case.id])) + f"@{job.site.name}"

    def lacks(self, job: Job) -> str:
        return job.site.lacks(job.case, (*self.needs, *job.needs))


def check(
    suite: str, jobs: Callable[["Plan"], Iterable[Job]], *needs: Capability
) -> Callable[[Callable[..., None]], Check]:
    """Make `test_name(bench, *job.args)` a check, parametrized over `jobs(plan)`.

    A job that its site cannot run is `unsupported` on a plain target, and left out on any other.
    """
    return lambda function: Check(suite, function, jobs, needs)
