"""What users declare about their code: tensors to leave out, surrogate gradients, and the domains of inputs."""

import fnmatch
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from dlconform._compare.differences.search import GradientComparison
from dlconform._inprocess.errors import BadType, BadValue
from dlconform._model.graph import Array
from dlconform._model.mismatch import Mismatch

Names = bool | str | Iterable[str]
Domain = tuple[float, float] | Callable[[Array], Any]
_LISTED = 12


def require_callable(name: str, function: Any, parameters: Sequence[str] | None = None) -> None:
    """`parameters` name the arguments that it will be called with, if those are fixed."""
    if not callable(function):
        raise BadType(f"{name} must be callable, but is a {type(function).__name__}")
    if parameters is not None:
        try:
            inspect.signature(function).bind(*parameters)
        except TypeError as error:
            raise BadType(f"{name} is called as {name}({', '.join(parameters)}): {error}") from None
        except ValueError:  # a built-in function may have no signature
            return


class Globs:
    """The value of an option that names tensors or modules."""

    def __init__(self, option: str, value: Names) -> None:
        if isinstance(value, bool | str):
            value = [value] if isinstance(value, str) else ["*"] * value
        self._option, self._patterns = option, list(value) if isinstance(value, Iterable) else [value]
        if not all(isinstance(pattern, str) for pattern in self._patterns):
            raise BadType(f"{option} takes names or globs as strings")

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def match(self, name: str, within: bool = False) -> bool:
        """`within` also matches what a named module contains."""
        return any(_matches(name, each) or (within and _matches(name, f"{each}.*")) for each in self._patterns)

    def require_matches(self, names: Collection[str]) -> None:
        for pattern in self._patterns:
            if not any(_matches(name, pattern) for name in names):
                listed = ", ".join(list(names)[:_LISTED]) + ", ..." * (len(names) > _LISTED)
                raise BadValue(f"{self._option} has {pattern!r}, which matches none of: {listed}")


class Domains:
    """Where floating-point inputs may lie, by glob."""

    def __init__(self, domains: Mapping[str, Domain] | None) -> None:
        if not isinstance(domains, Mapping | None):
            raise BadType("domain must map inputs' names to (low, high) or to a function of a NumPy array")
        self.names = Globs("domain", list(domains or ()))
        self._tests = {pattern: _as_test(pattern, domain) for pattern, domain in (domains or {}).items()}

    def allows(self, name: str, values: Array) -> Array:
        allowed = np.ones(values.shape, bool)
        for pattern, test in self._tests.items():
            allowed &= np.asarray(test(np.asarray(values)), bool) if _matches(name, pattern) else True
        return allowed


def surrogate_comparison(name: str, gradient: Array | None) -> GradientComparison:
    """A gradient that is not the derivative on purpose must still be there."""
    label = f"d/d{name}"
    if gradient is None:
        return GradientComparison(Mismatch("missing-gradient", f"{label} is None, but should be a surrogate", label))
    if not np.isfinite(gradient).all():
        return GradientComparison(Mismatch("non-finite", f"{label}, a surrogate, is NaN or infinite", label))
    if not gradient.any():
        return GradientComparison(Mismatch("zero-gradient", f"{label} is all zeros, but should be a surrogate", label))
    return GradientComparison(None, math.inf, 0.0, "a surrogate: only that it is finite and not all zeros")


def _as_test(pattern: str, domain: Domain) -> Callable[[Array], Any]:
    if callable(domain):
        return domain
    if not (isinstance(domain, tuple | list) and len(domain) == 2 and all(isinstance(end, Real) for end in domain)):
        raise BadType(f"the domain of {pattern} must be (low, high) or a function of a NumPy array")
    low, high = domain
    if not low <= high:
        raise BadValue(f"the domain of {pattern} is empty: ({low}, {high})")
    return lambda values: np.isfinite(values) & (values >= low) & (values <= high)


def _matches(name: str, pattern: str) -> bool:
    """Paths hold brackets, which a glob would take for a set."""
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))
