"""What a backend's entry point names: where its adapter is, and how to get its framework."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Recipe:
    """How `dlconform install` builds an environment with NumPy and the framework. New packages make a new one."""

    module: str
    """The environment is complete once this imports in it."""
    pythons: tuple[str, ...]
    """The Python versions that will do, such as "3.11", best first."""
    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    """Packages from conda-forge."""
    conda_unsolved: tuple[str, ...] = ()
    """Exact builds from conda-forge, added without the dependencies that they declare."""
    platforms: tuple[str, ...] = ()
    """Where the packages exist, such as "linux-x86_64". Empty for everywhere."""
    cuda: bool = False
    """Whether this is a CUDA build, which is refused on a machine without NVIDIA's driver."""


@dataclass(frozen=True)
class Backend:
    """Describes a backend without importing its framework."""

    adapter: str
    """"package.module:Class". Imported only in the backend's own process."""
    cure: str = ""
    """What to do when the framework is missing."""
    known_defects: Path | None = None
    environment: dict[str, str] = field(default_factory=dict)
    """Variables for the backend's process, where the user has not set them. `{threads}` in a value is the
    number of threads to compute with, and `{cache}` a folder that belongs to this build of the framework. A variable
    with `{cache}` is set even if the user has set it."""
    recipe: Recipe | None = None
    """For a framework that needs an environment of its own."""
    _inprocess: str = ""
    """"package.module:Class", for `check_op` and `check_model`. Imported in the process of whoever calls them."""
    _packages: tuple[str, ...] = ()
    """The top-level packages that define the framework's tensors and models, by which `_inprocess` is chosen."""


class Implementation(NamedTuple):
    """The function by which a backend computes one of a user's own operators."""

    path: str
    """"module:function"."""
    folder: str = ""
    """Where the module is looked for first."""
    origin: str = ""
    """The file and the line that name it."""
