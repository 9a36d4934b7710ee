"""The catalog's entries (operators, chains and models) and the decorators that add them."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from dlconform._model.backend import Implementation
from dlconform._model.dtypes import ALL_DTYPES, DTYPES
from dlconform._model.errors import UsageError
from dlconform._model.graph import Array, Graph, Node
from dlconform._model.samples import Sample, describe, frozen, sample

Function = TypeVar("Function", bound=Callable[..., Any])
REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Slack:
    """A wider budget for one operator, with the numerical reason that holds for every sound implementation."""

    reason: str
    factor: float = 1.0
    floor: float = 0.0
    """The size of the terms that cancel inside the operator, which the result is only accurate relative to."""
    _aligned: bool = False
    """Whether its rounding errors may all share a sign, which random jitter understates."""
    _when: Callable[[Graph, Node], bool] | None = None
    """The calls that it is limited to. It then widens only the last of their tolerances."""


@dataclass(frozen=True, eq=False)
class Subject:
    """What a case is about. An operator's function is its reference; a chain's or a model's builds a graph."""

    name: str
    kind: str
    function: Callable[..., Any]
    samples: tuple[Sample, ...]
    outputs: int | Callable[[dict[str, Any]], int] = 1
    exact: bool = False
    slack: Slack | None = None
    updates: tuple[str, ...] = ()
    """The inputs that a framework may update in place in training, such as running statistics."""
    differentiable: bool = True
    implementations: Mapping[str, Implementation] = field(default_factory=dict)
    """A user's own operator, by backend."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """What a user's own model calls each identifier of its graph."""
    dtypes: tuple[str, ...] = DTYPES
    any_width: bool = False
    ieee: bool = False
    undefined: Callable[..., Array] | None = None
    shadows: str = ""
    """The shipped subject whose name a user's operator has. That one's own cases then give way to these."""
    _parameters: list[inspect.Parameter] = field(default_factory=list)

    @property
    def key(self) -> str:
        """Its name in SUBJECTS, in graphs and in tables, where the shipped operator of its name stays as it is."""
        return own_key(self.name) if self.shadows else self.name

    @property
    def dtype(self) -> str:
        """The one that all its samples are checked in."""
        return "float32" if "float32" in self.dtypes else self.dtypes[0]

    @functools.cached_property
    def converts(self) -> bool:
        """Whether its attribute `to` names its output's dtype."""
        return all(base.attrs.get("to", self.defaults.get("to")) in ALL_DTYPES for base in self.samples)

    @functools.cached_property
    def index_inputs(self) -> frozenset[int]:
        """The positions of the inputs that keep their type in an integer case, such as indices and masks."""
        return frozenset(at for at, spec in enumerate(self.samples[0].inputs) if spec and not spec.differentiable)

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        """Every attribute, with REQUIRED where it has no default."""
        keywords = [p for p in self._parameters if p.kind is p.KEYWORD_ONLY and p.name != "training"]
        return {parameter.name: frozen(parameter.default) for parameter in keywords}

    @functools.cached_property
    def takes_training(self) -> bool:
        return any(parameter.name == "training" for parameter in self._parameters)

    @functools.cached_property
    def optional(self) -> frozenset[str]:
        return frozenset(p.name for p in self._parameters if p.kind is not p.KEYWORD_ONLY and p.default is None)

    def input_names(self, count: int) -> list[str]:
        """The names of all fixed inputs, then of as many variadic ones as make up `count`."""
        names = [p.name for p in self._parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in self._parameters):
            names += [f"x{position}" for position in range(len(names), count)]
        return names

    def in_own_words(self, text: str) -> str:
        """A message with the user's names in place of identifiers, which may follow the `/d` of a derivative."""
        return re.sub(r"(?<=/d)\w+|(?!(?<=/)d)\w+", lambda word: self.titles.get(word[0], word[0]), text)

    def describe(self, base: Sample) -> str:
        return f"{self.name}({describe(self.input_names(len(base.inputs)), base)})"


SUBJECTS: dict[str, Subject] = {}


def own_key(name: str) -> str:
    return f"own.{name}"


def by_name() -> dict[str, Subject]:
    """The subjects as users name them, which leaves out those that a user's operator shadows."""
    hidden = {subject.shadows for subject in SUBJECTS.values()}
    return {subject.name: subject for key, subject in SUBJECTS.items() if key not in hidden}


def operator(
    name: str,
    *,
    samples: Iterable[Sample],
    outputs: int | Callable[[dict[str, Any]], int] = 1,
    exact: bool = False,
    slack: Slack | None = None,
    updates: tuple[str, ...] = (),
    differentiable: bool = True,
    implementations: Mapping[str, str] | None = None,
    dtypes: Sequence[str] = DTYPES,
    any_width: bool = False,
    undefined: Callable[..., Array] | None = None,
    ieee: bool = False,
) -> Callable[[Function], Function]:
    """Add an operator, given its float64 reference in `autograd.numpy`.

    Inputs are positional, optional ones defaulting to None. Attributes are keyword-only; one named `training` gets
    the run's mode instead. Several `outputs` are returned as a tuple. An `exact` operator only moves or selects values.
    One that is not `differentiable`, such as an optimizer, only runs forward.
    An operator of your own names its `implementations`, as "module:function" by backend.

    In those of its `dtypes` that are no floats, the reference gets arrays of that dtype, and must compute in integers.
    `any_width` lets frameworks choose the width of integer results, such as indices. `undefined` takes the reference's
    arguments, and gives a mask of the results that the frameworks leave open.

    An `ieee` operator is one of IEEE 754 or the C library, which rule on its every input, signed zeros included.
    """
    if not (isinstance(name, str) and name.isascii() and name.isidentifier() and name[0] != "_"):
        raise UsageError(f"an operator's name is one word of letters and digits, not {name!r}")
    if not isinstance(slack, Slack | None):
        raise UsageError(f"the slack of {name} must be Slack(reason, factor), not {slack!r}")
    if not (isinstance(dtypes, tuple | list) and dtypes and all(each in ALL_DTYPES for each in dtypes)):
        raise UsageError(f"the dtypes of {name} must be a tuple out of {', '.join(ALL_DTYPES)}, not {dtypes!r}")
    options: dict[str, Any] = {"outputs": outputs, "exact": exact, "slack": slack, "updates": updates}
    options |= {"differentiable": differentiable, "ieee": ieee}
    options |= {"dtypes": tuple(dtypes), "any_width": any_width, "undefined": undefined}
    return _register(name, "operator", samples, implementations=_implementations(implementations or {}), **options)


def chain(name: str, *, samples: Iterable[Sample]) -> Callable[[Function], Function]:
    """Add a few operators in a row: `function(net, *inputs, **attrs)` returns the names of the outputs."""
    return _register(name, "chain", samples)


def model(name: str, *, samples: Iterable[Sample] | None = None) -> Callable[[Function], Function]:
    """Add a network. It is written like a chain, and declares its weights with `net.param` and `net.buffer`."""
    return _register(name, "model", samples or [sample()])


def _implementations(paths: Mapping[str, str]) -> dict[str, Implementation]:
    for path in paths.values() if isinstance(paths, Mapping) else [None]:
        if not (isinstance(path, str) and re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", path)):
            raise UsageError(f'implementations must read {{"BACKEND": "module:function"}}, not {paths!r}')
    return {backend: Implementation(path) for backend, path in paths.items()}


def _register(name: str, kind: str, samples: Iterable[Sample], **options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        namesakes = [other for other in SUBJECTS.values() if other.name.casefold() == name.casefold()]
        if namesakes and (namesakes[-1].implementations or not options.get("implementations")):
            raise UsageError(f"the catalog already has {name}")
        options["shadows"] = namesakes[0].name if namesakes else ""
        parameters = list(inspect.signature(function).parameters.values())[kind != "operator" :]
        # Rules that generate samples may arrive at the same one twice.
        blank = Subject(name, kind, function, (), _parameters=parameters)
        distinct: dict[str, Sample] = {}
        for base in samples if isinstance(samples, Iterable) else [None]:
            if not isinstance(base, Sample):
                raise UsageError(f"the samples of {name} must be a list such as [sample(real(2, 3))]")
            distinct.setdefault(blank.describe(base), base)
        _validate(blank, list(distinct.values()))
        subject = Subject(name, kind, function, tuple(distinct.values()), _parameters=parameters, **options)
        SUBJECTS[subject.key] = subject
        return function

    return decorate


def _validate(subject: Subject, samples: Sequence[Sample]) -> None:
    if not samples:
        raise UsageError(f"{subject.name} has no samples")
    for base in samples:
        names = subject.input_names(len(base.inputs))
        present = {name for name, spec in zip(names, base.inputs, strict=False) if spec is not None}
        required = [name for name, default in subject.defaults.items() if default is REQUIRED]
        faults = [f"has no attribute {name}" for name in base.attrs if name not in subject.defaults]
        faults += [f"needs the attribute {name}" for name in required if name not in base.attrs]
        faults += [f"needs the input {name}" for name in names if name not in present | subject.optional]
        faults += [f"takes only {len(names)} input(s)"] if len(base.inputs) > len(names) else []
        if faults:
            raise UsageError(f"in the sample {subject.describe(base)}: {subject.name} {faults[0]}")
