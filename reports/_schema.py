"""The types inside the parts of results.json that a Report keeps as plain dicts. Other keys are ignored."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from dlconform._model.result import OUTCOMES

_Number = float | str | None
_Shard = Annotated[int, Meta(ge=1, le=100_000)]
_Seconds = Annotated[float, Meta(ge=-1e12, le=1e12)]


class Route(Struct):
    name: str
    reach: str
    source: str = ""


class Target(Struct):
    name: str
    hardware: str = ""
    dtypes: tuple[str, ...] = ()
    vendor: bool = False
    routes: tuple[Route, ...] = ()


class Where(Struct):
    ops: tuple[str, ...]
    targets: tuple[str, ...]


class ListedDefect(Struct):
    summary: str = ""
    kind: str = ""
    versions: str = ""
    where: tuple[Where, ...] = ()


class Backend(Struct):
    unavailable: str | None = None
    cure: str | None = None
    version: str | None = None
    python: str | None = None
    versions: dict[str, Any] = {}
    operators: tuple[str, ...] = ()
    targets: tuple[Target, ...] = ()
    names: dict[str, str] = {}
    defects: dict[str, ListedDefect] = {}


class Gpu(Struct):
    name: str


class Coverage(Struct):
    planned: dict[str, tuple[int, int]]
    deselected: dict[str, int]
    checked: int
    ran: list[str]
    idle: dict[str, str]
    unmet: list[tuple[str, str]]


class Environment(Struct):
    dlconform: str | None = None
    python: str | None = None
    platform: str | None = None
    cpu: str | None = None
    started: str | None = None
    profile: str | None = None
    driver: str | None = None
    partial: str | None = None
    source: str = ""
    seed: int | None = None
    seconds: _Seconds | None = None
    shard: tuple[_Shard, _Shard] | None = None
    selection: dict[str, Any] = {}
    operators: int = 0
    models: tuple[str, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    backends: dict[str, Backend] = {}
    coverage: Coverage | UnsetType = UNSET
    held: dict[str, int] = {}
    superseded: bool = False
    runs: tuple["Environment", ...] = ()

    def __post_init__(self) -> None:
        if self.shard and self.shard[0] > self.shard[1]:
            raise ValueError(f"shard is {list(self.shard)}, not [I, N] with I <= N")


class Layer(Struct):
    name: str = ""
    op: str = ""
    error: _Number = None


class Evidence(Struct):
    tensor: str = ""
    shape: tuple[int, ...] = ()
    worst: tuple[int, ...] = ()
    origin: tuple[int, ...] = ()
    expected: tuple[list[_Number], ...] = ()
    actual: tuple[list[_Number], ...] = ()
    budget: tuple[list[_Number], ...] = ()
    layers: tuple[Layer, ...] = ()


class Measured(Struct):
    tensor: str
    diagnosis: str
    error: float = 0.0
    relative: float = 0.0
    share: float = 0.0
    scale: float = 0.0
    elements: int = 0
    inputs: dict[str, tuple[float, float]] = {}


class Row(Struct):
    outcome: Literal[OUTCOMES]  # type: ignore[valid-type]
    seconds: _Seconds = 0
    evidence: Evidence | None = None
    mismatches: tuple[Measured, ...] = ()


class KnownDefect(Struct):
    backend: str = ""
    summary: str = ""
    upstream: str | None = None
    kind: str = ""


class Head(Struct):
    environment: Environment
    results: list[Any]
    known_defects: dict[str, KnownDefect] = {}
