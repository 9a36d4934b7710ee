"""The contents of results.json. docs/results.md describes the format."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

SCHEMA = 1
SUITES = ("gradients", "device_parity", "weight_sync", "naming", "resources", "programs")
OUTCOMES = ("pass", "fail", "crash", "timeout", "unsupported", "void")
FAILING = frozenset({"fail", "crash", "timeout"})
CHECKED = FAILING | {"pass"}
XFAIL = "xfail-mark"
"""The `known` of a failure that a pytest xfail mark expects."""
MISSING_KERNEL, INHERITED = "missing kernel", "inherited"
"""Topics of notes: the kernel that an unsupported check stopped at, and that the baseline fails in the same way."""
KINDS = {
    "wrong": "silently wrong",
    "raises": "raises or crashes",
    "precision": "loses precision",
    "intended": "intended upstream",
}
"""The kinds of known defect, with the words for each."""
DIAGNOSES = (
    "missing-gradient",
    "zero-gradient",
    "buffer-not-written",
    "not-accumulated",
    "scaled",
    "permuted",
    "non-finite",
    "precision",
    "wrong-value",
    "wrong-shape",
    "wrong-dtype",
    "input-modified",
    "not-repeatable",
    "fell-back",
    "stale-weights",
    "replicas-diverged",
    "tie-broken",
    "name-dependent",
    "leak",
    "raised",
    "crash",
    "timeout",
)


@dataclass(slots=True)
class Result:
    """One check of one case on one target."""

    id: str
    suite: str
    backend: str
    target: str
    ops: list[str]
    attrs: dict[str, Any]
    dtype: str
    outcome: str
    diagnosis: str | None = None
    known: str | None = None
    message: str = ""
    seconds: float = 0.0
    check: str = ""
    """The suite's function, without `test_`."""
    subject: str = ""
    """The operator, chain or model that the case is about."""
    case: str = ""
    """The case's id, which is the same on every target."""
    variant: str = ""
    spelling: str = ""
    """Which of the table's further entries computed the operator. Empty for the main one."""
    hardware: str = ""
    """The accelerator's model; empty on a CPU."""
    blamed: str = ""
    """The target that is wrong, where that is not `target`, or where `target` only inherits its fault."""
    notes: dict[str, str] = field(default_factory=dict)
    """Observations that are not faults, by topic: `kink` is the subgradient convention seen."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """For a failure. `tensor`: its name. `shape`. `worst`: the worst element's index. `origin`: the index at which
    the excerpt starts. `expected`, `actual`, `budget`: rows of an excerpt around the worst element, over the last
    two axes, with non-finite numbers as the strings "nan", "inf", "-inf". `layers`: for a graph, a list of
    {"name", "op", "error"} in execution order, the error in budgets. Any of these may be absent."""
    error: str = ""
    """For the diagnosis `raised`: the exception's type and the first line of its text."""
    mismatches: list[dict[str, Any]] = field(default_factory=list)
    """For a failure, each wrong tensor's measured fields. docs/results.md lists their keys."""
    rerun: str = ""
    """For a failure, the command that runs this check alone."""
    script: str = ""
    """For a failure, the source of a program that reproduces it."""
    standalone: bool = False
    """Whether that program needs only the framework and NumPy."""
    program: str = ""
    """For a generated or stored program that fails, its shrunk form as JSON, which `--replay` takes."""
    traits: list[str] = field(default_factory=list)
    """For such a failure, the shrunk program's traits, by which a known defect can name it."""

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def script_path(self) -> str:
        """Where `script` is written, relative to the report's folder."""
        stem = re.sub(r"[^a-z0-9]+", "-", self.subject.lower()).strip("-")[:40] or "case"
        digest = hashlib.sha256(f"{self.id} {self.hardware}".encode(errors="surrogatepass")).hexdigest()
        return f"repro/{stem}-{digest[:8]}.py"

    @property
    def program_path(self) -> str:
        """Where `program` is written."""
        return self.script_path.removesuffix(".py") + ".jsonl"

    @property
    def is_new_failure(self) -> bool:
        return self.outcome in FAILING and self.known is None


@dataclass
class Report:
    """A run, or several merged."""

    environment: dict[str, Any]
    """`dlconform`, `python`, `platform`, `cpu`, `started`, `profile`: strings. `seed`. `seconds`. `shard`: [I, N] or
    null. `selection`: the filters as given, by option. `operators`: the catalog's size. `gpus`: what the driver
    sees, as {"name", "memory"}. `driver`. `backends`: by name, either {"unavailable", "cure"} or {"version",
    "python", "versions", "operators": [names], "targets": [{"name", "hardware", "dtypes", "routes": [{"name",
    "reach", "source"}]}]}."""
    results: list[Result]
    known_defects: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By id, each entry that covers a case of this run: {"backend", "summary", "upstream", "kind"}."""
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Why the run fails apart from its results: an unmet --require, nothing checked, a fault in dlconform."""
    partial: str | None = None
    """Why some selected checks have no result."""

    @property
    def fixed(self) -> list[str]:
        """Known defects that cover a case of this run and explain no failure."""
        return sorted(set(self.known_defects) - self.defects_met)

    @property
    def defects_met(self) -> set[str]:
        known = (result for result in self.results if result.known)
        return {name for result in known for name in (str(result.known), *result.notes.get("also known", "").split())}

    @property
    def passed(self) -> bool:
        return not (self.errors or self.partial or any(result.is_new_failure for result in self.results))
