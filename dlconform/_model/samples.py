"""A sample: the inputs and attributes of one call."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from dlconform._model.graph import Shape
from dlconform._model.inputs import Input, real


@dataclass(frozen=True, eq=False)
class Sample:
    inputs: tuple[Input | None, ...]
    attrs: dict[str, Any]
    training: bool = True
    varied: bool = False
    traits: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    """The only ones that it is checked in. Empty for those of its operator."""
    fixed_size: bool = False


def sample(*inputs: Input | Shape | None, **attrs: Any) -> Sample:
    """One call of an operator. A bare shape is an input of real numbers; None leaves an optional input out."""
    specs = tuple(spec if spec is None or isinstance(spec, Input) else real(*spec) for spec in inputs)
    return Sample(specs, {name: frozen(value) for name, value in attrs.items()})


def varied(base: Sample) -> Sample:
    """A sample that reaches a kernel of its own, and so gets every variant, as an operator's first sample does."""
    return replace(base, varied=True)


def fixed_size(base: Sample) -> Sample:
    """A sample from which no other sizes are derived, since its reference takes some that are not legal."""
    return replace(base, fixed_size=True)


def in_inference(base: Sample) -> Sample:
    return replace(base, training=False)


def with_traits(base: Sample, *traits: str) -> Sample:
    """Words for what is special about a sample, such as `overhang`, by which a known defect can name it."""
    return replace(base, traits=(*base.traits, *traits))


def only_in(base: Sample, *dtypes: str) -> Sample:
    """A sample that is checked in each of these dtypes, and in no other."""
    return replace(base, dtypes=dtypes)


def frozen(value: Any) -> Any:
    """Lists as tuples, at any depth."""
    return tuple(frozen(item) for item in value) if isinstance(value, list | tuple) else value


def describe(names: Iterable[str], base: Sample) -> str:
    """The sample as it appears in an id: no spaces, so that a shell takes it as one word."""
    words = [f"{name}={spec}" for name, spec in zip(names, base.inputs, strict=False) if spec is not None]
    words += [f"{name}={_spell(value)}" for name, value in base.attrs.items()]
    return ",".join(words if base.training else [*words, "inference"])


def _spell(value: Any) -> str:
    if isinstance(value, tuple):
        return "(" + ",".join(map(_spell, value)) + ")"
    return str(value).replace(" ", "")
