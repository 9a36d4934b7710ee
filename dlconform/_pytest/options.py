"""The command-line options of a run, checked and in their proper spelling."""

import argparse
import contextlib
import functools
import keyword
import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import pytest

import dlconform.fixtures as fixtures
import dlconform.reports as reports
from dlconform._backends.discovery import registered
from dlconform._model.dtypes import ALL_DTYPES
from dlconform._model.errors import UsageError, match_name
from dlconform._model.paths import typed_path
from dlconform._model.result import SUITES
from dlconform._onnx import add_models
from dlconform._oracle.registry import by_name
from dlconform._programs.storing import read_programs
from dlconform._pytest.own_operators import add_operators
from dlconform._pytest.profiles import PROFILES

_Value = TypeVar("_Value")
LISTS = "; repeatable or comma-separated"


@dataclass(frozen=True)
class Options:
    """An empty filter selects everything."""

    backends: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    profile: str = "standard"
    thorough: bool = False
    """Whether what is named gets more than the profile gives it, as it does without --profile."""
    seed: int = 0
    required: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    report_dir: Path = Path("dlconform-report")
    known: tuple[Path, ...] = ()
    operator_files: tuple[Path, ...] = ()
    models: dict[str, Path] = field(default_factory=dict)
    """The user's networks, by their names, which `ops` holds too."""
    dims: dict[str, int] = field(default_factory=dict)
    pythons: dict[str, str] = field(default_factory=dict)
    preloads: dict[str, list[str]] = field(default_factory=dict)
    """The modules to import, by backend."""
    compilers: tuple[str, ...] = ()
    timeout: float = 180.0
    retry: bool = True
    narrowed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """pytest's own filters, by option."""
    resumed: bool = False
    """Whether an earlier run decides which checks run, as under --lf."""

    minutes: float | None = None
    programs: int | None = None
    """With `minutes`, the limits of a search."""
    replayed: tuple[Path, ...] = ()

    @property
    def search(self) -> bool:
        """Whether programs are generated in place of the profile's checks. --case and --replay name theirs."""
        return bool(self.minutes or self.programs) and not (self.cases or self.replayed)

    @property
    def filters(self) -> dict[str, list[str]]:
        chosen = {"backend": self.backends, "target": self.targets, "dtype": self.dtypes}
        # Files go by name, so that shards on unlike machines agree.
        chosen["op"] = tuple(op for op in self.ops if op not in self.models)
        chosen["operators"] = tuple(path.name for path in self.operator_files)
        chosen["model"] = tuple(path.name for path in self.models.values())
        chosen["dim"] = tuple(f"{name}={size}" for name, size in self.dims.items())
        chosen["preload"] = tuple(f"{name}={module}" for name, modules in self.preloads.items() for module in modules)
        chosen["compiler"] = self.compilers
        chosen["replay"] = tuple(path.name for path in self.replayed)
        chosen |= {name: (f"{limit:g}",) for name in ("minutes", "programs") if (limit := getattr(self, name))}
        chosen |= {"suite": self.suites, "case": self.cases, **self.narrowed}
        return {option: list(values) for option, values in chosen.items() if values}

    def to_rebuild(self, subject: str) -> list[str]:
        """The options without which another run would not know this subject."""
        words = [f"--operators={path}" for path in self.operator_files]
        words += [f"--replay={path}" for path in self.replayed]
        if subject in self.models:
            words += [f"--model={path}" for path in self.models.values()]
            words += [f"--dim={name}={size}" for name, size in self.dims.items()]
        return words


def add_options(add: Callable[..., object]) -> None:
    """Declare the options with `add`, which is like argparse's `add_argument`."""

    def option(name: str, metavar: str, about: str, **settings: Any) -> None:
        add(f"--{name}", dest=f"dlconform_{name}", metavar=metavar, help=about, **settings)

    repeatable = functools.partial(option, action="append", default=[])
    repeatable("backend", "NAME", f"only these backends{LISTS}")
    repeatable("target", "GLOB", f"only these targets, such as 'torch/cuda*'{LISTS}")
    repeatable("op", "NAME", f"only cases with these operators, chains or models{LISTS}")
    repeatable("dtype", "NAME", f"only these of {', '.join(ALL_DTYPES)}{LISTS}")
    repeatable("suite", "NAME", f"only these of {', '.join(SUITES)}{LISTS}")
    repeatable("case", "GLOB", "only the checks with such an id; repeatable")
    option("profile", "NAME", "quick, standard or full; without it, standard and more of what --op or --target names")
    option("seed", "N", "changes the values, never the ids (default 0)", type=_seed, default=Options.seed)
    repeatable("require", "GLOB", f"fail unless such a target ran{LISTS}")
    option("shard", "I/N", "the Ith of N equal parts, from 1", type=_shard)
    option("report-dir", "DIR", "where the report goes")
    repeatable("known", "FILE", "your own known defects; repeatable")
    repeatable("operators", "FILE", "your own operators, which join the catalog; repeatable")
    repeatable("model", "FILE", "only this ONNX network, and whatever --op adds; repeatable")
    repeatable(
        "dim", "NAME=SIZE", "a dynamic dimension of --model (default 2 on a first axis, else 16); repeatable", type=_dim
    )
    repeatable("python", "BACKEND=PATH", "the interpreter that has this backend; repeatable")
    repeatable("preload", "BACKEND=MODULE", "import this first, such as a vendor's device or compiler; repeatable")
    repeatable("compiler", "NAME", f"add this torch.compile backend as a target on each device{LISTS}")
    option(
        "case-timeout",
        "SECONDS",
        "how long one call into a framework may take (default 180)",
        type=_seconds,
        default=Options.timeout,
    )
    repeatable("replay", "FILE", "only the stored programs of this file, as a report holds them; repeatable")
    option("minutes", "N", "search: generate programs for this long, shared among the targets", type=_minutes)
    option("programs", "N", "search: generate this many programs for each target", type=_count)
    add(
        "--no-retry",
        dest="dlconform_no-retry",
        action="store_true",
        help="blame a new failure at once, without a second try in a fresh process",
    )


def read_options(config: pytest.Config) -> Options:
    def given(name: str) -> Any:
        return config.getoption(f"dlconform_{name}")

    def names(option: str, kind: str, choices: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(match_name(kind, word, choices) for word in _words(option, given(option))))

    def files(option: str) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(Path(os.path.abspath(_path(option, text))) for text in given(option)))

    folder = config.rootpath / name if (name := config.getini("dlconform_report_dir")) else Options.report_dir
    folder = folder if given("report-dir") is None else _path("report-dir", given("report-dir"))
    if not (hasattr(config, "workerinput") or config.option.collectonly):
        reports.check_folder(folder)
    fixtures.load()
    for path in files("operators"):
        add_operators(path, hasattr(config, "workerinput"))
    dims = dict(given("dim"))
    models = add_models(files("model"), dims)
    for path in files("replay"):
        read_programs(path)
    if (given("minutes") or given("programs")) and not given("case"):
        _check_search(names("op", "operator", by_name()), models, names("suite", "suite", SUITES))
    return Options(
        backends=names("backend", "backend", registered()),
        targets=_words("target", given("target")),
        ops=(*models, *names("op", "operator", by_name())),
        dtypes=names("dtype", "dtype", ALL_DTYPES),
        suites=("programs",) if given("replay") else names("suite", "suite", SUITES),
        cases=tuple(text.strip() for text in given("case")),
        profile=Options.profile if given("profile") is None else match_name("profile", given("profile"), PROFILES),
        thorough=given("profile") is None,
        seed=given("seed"),
        required=_words("require", given("require")),
        shard=given("shard"),
        report_dir=folder,
        known=tuple(_path("known", text) for text in given("known")),
        operator_files=files("operators"),
        models=dict(zip(models, files("model"), strict=True)),
        dims=dims,
        pythons=read_pythons(given("python")),
        preloads=read_preloads(given("preload")),
        compilers=read_compilers(given("compiler")),
        timeout=given("case-timeout"),
        retry=not given("no-retry"),
        narrowed=_pytest_filters(config),
        resumed=any(config.getoption(name, False) for name in ("lf", "stepwise", "stepwise_skip")),
        minutes=given("minutes"),
        programs=given("programs"),
        replayed=files("replay"),
    )


def _check_search(ops: Iterable[str], models: Iterable[str], suites: Iterable[str]) -> None:
    if networks := [*models, *(op for op in ops if by_name()[op].kind == "model")]:
        raise UsageError(f"a search builds programs from operators and chains, and {networks[0]} is a model")
    if others := [suite for suite in suites if suite != "programs"]:
        raise UsageError(f"a search runs the suite programs alone, not {others[0]}")


def _pytest_filters(config: pytest.Config) -> dict[str, tuple[str, ...]]:
    option = config.option
    nodes = [Path(path).name + colons + rest for path, colons, rest in (arg.partition("::") for arg in config.args)]
    given = {"k": [option.keyword], "m": [option.markexpr], "deselect": option.deselect or []}
    given["node"] = [node for node in nodes if ".py" in node]
    return {name: tuple(values) for name, values in given.items() if any(values)}


def _path(option: str, text: str) -> Path:
    if not text.strip():
        raise UsageError(f"--{option} is empty")
    return typed_path(text)


def read_pythons(settings: Iterable[str]) -> dict[str, str]:
    pythons = {}
    for setting in settings:
        name, _, path = setting.partition("=")
        if not path:
            raise UsageError(f"--python takes BACKEND=PATH, not {setting!r}")
        backend = match_name("backend", name.strip(), registered())
        path = path if path.startswith("./") else str(typed_path(path))  # without its ./ it would be sought on PATH
        found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
        if found is None:
            raise UsageError(f"--python {setting}: {path} is not a program, or a virtual environment's folder")
        # Not resolved: a virtual environment's interpreter is a link to the system's.
        pythons[backend] = os.path.abspath(found)
    return pythons


def read_preloads(settings: Iterable[str]) -> dict[str, list[str]]:
    preloads: dict[str, list[str]] = {}
    for setting in settings:
        name, _, module = map(str.strip, setting.partition("="))
        # Scripts import it by this name.
        if module.endswith(".py") or not all(
            part.isidentifier() and not keyword.iskeyword(part) for part in module.split(".")
        ):
            raise UsageError(f"--preload takes BACKEND=MODULE, such as torch=torch_acme, not {setting!r}")
        modules = preloads.setdefault(match_name("backend", name, registered()), [])
        modules += [] if module in modules else [module]
    return preloads


def read_compilers(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_words("compiler", names)))


def names_check(pattern: str, check: str) -> bool:
    """An id holds brackets, so it need not match itself as a glob."""
    return pattern == check or fnmatchcase(check, pattern)


def _words(option: str, values: Iterable[str]) -> tuple[str, ...]:
    words = tuple(word.strip() for value in values for word in value.split(",") if word.strip())
    if values and not words:
        raise UsageError(f"--{option} is empty")
    return words


def _typed(expected: str, parse: Callable[[str], _Value], valid: Callable[[_Value], bool]) -> Callable[[str], _Value]:
    """An argparse `type` whose error says what is expected."""

    def convert(text: str) -> _Value:
        with contextlib.suppress(ValueError):
            if valid(value := parse(text)):
                return value
        raise argparse.ArgumentTypeError(f"takes {expected}, not {text!r}")

    return convert


_seed = _typed("a whole number from 0 up", int, lambda seed: seed >= 0)
_seconds = _typed("a number of seconds above 0", float, lambda seconds: 0 < seconds < 1e7)
_minutes = _typed("a number of minutes above 0", float, lambda minutes: 0 < minutes < 1e6)
_count = _typed("a whole number from 1 up", int, lambda count: 0 < count < 10**12)
_shard = _typed(
    "I/N with I from 1 to N, such as 2/3",
    lambda text: tuple(map(int, text.split("/"))),
    lambda shard: len(shard) == 2 and 1 <= shard[0] <= shard[1] < 100_000,
)
_dim = _typed(
    "NAME=SIZE with a size from 1 up, such as batch=4",
    lambda text: (text.rpartition("=")[0], int(text.rpartition("=")[2])),
    lambda dim: bool(dim[0]) and 1 <= dim[1] < 10**12,
)
