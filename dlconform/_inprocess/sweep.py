"""Tries a function at the sizes where tiles and masks go wrong, and shrinks a failure to the smallest."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dlconform._compare.comparison import modified_inputs
from dlconform._inprocess.backends import reseed
from dlconform._inprocess.errors import BadType, BadValue, CodeRaised, described
from dlconform._inprocess.example import Example, TrustedRaised
from dlconform._inprocess.results import ResultCollector, first_of
from dlconform._inprocess.values import is_refusal
from dlconform._inprocess.variants import judge_uninitialized
from dlconform._model.mismatch import Mismatch

Sizes = tuple[int, ...]
SIZES = (1, 2, 3, 4, 7, 8, 15, 16, 17, 31, 32, 33, 64, 65, 100, 127, 128, 129, 256, 257, 513, 1024, 1025)
LAST_SIZES = (2049, 4097)
"""For the last size only, which is usually the axis that a kernel tiles."""
_TOGETHER = (1, 2, 17, 33, 65, 129)
MOST_ELEMENTS = 2**18
"""A size stops growing once a call's inputs and outputs hold more."""
_SMALL = (3, 5, 7, 2)


class Sweep:
    def __init__(self, make: Callable[..., Any]) -> None:
        if not callable(make):
            raise BadType(f"sweep must be a function from sizes to a tuple of inputs, not a {type(make).__name__}")
        parameters = inspect.signature(make).parameters.values()
        positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        self.names, self._make = [each.name for each in positional if each.default is each.empty], make
        if not self.names:
            raise BadType("sweep must take one integer for each size, as in lambda rows, width: (randn(rows, width),)")

    def starts(self) -> list[Sizes]:
        """Small sizes that all differ, and then those that a kernel with demands may take."""
        small = tuple(_SMALL[at % len(_SMALL)] for at in range(len(self.names)))
        return [small, *((size,) * len(self.names) for size in (4, 8, 16, 32, 64, 128)[: 6 if len(small) < 4 else 3])]

    def inputs(self, sizes: Sizes) -> Sequence[Any]:
        try:
            inputs = self._make(*sizes)
        except Exception as error:
            raise SweepRaised(f"sweep raised at {self.words(sizes)}: {described(error)}") from error
        return inputs if isinstance(inputs, tuple | list) else (inputs,)

    def words(self, sizes: Sizes) -> str:
        return ", ".join(f"{name}={size}" for name, size in zip(self.names, sizes, strict=True))


class SweepRaised(BadValue):
    """The user's function has no inputs for these sizes."""


class SweepCheck:
    def __init__(self, sweep: Sweep, example: Example) -> None:
        self._sweep, self._example = sweep, example
        self._faults: dict[Sizes, Mismatch | None] = {}
        self._elements: dict[Sizes, int] = {}
        """For the sizes that ran."""
        self._refused: dict[Sizes, CodeRaised] = {}

    def check(self, collector: ResultCollector) -> None:
        words = self._sweep.words
        if failing := next((sizes for sizes in self._candidates() if self._fault(sizes)), None):
            smallest = self._shrunk(failing)
            mismatch = self._faults[smallest]
            assert mismatch
            collector.add(
                "sweep",
                mismatch.when(f"at {words(smallest)}, the smallest that fails"),
                notes={"sizes": words(smallest)},
            )
        elif len(self._elements) > 1:
            largest = tuple(map(max, zip(*self._elements, strict=True)))
            collector.add("sweep", notes={"coverage": f"{len(self._elements)} sets of sizes, up to {words(largest)}"})
        else:
            collector.add("sweep", outcome="void", message="the sweep was not made: the code takes none of the sizes")
        for sizes, error in list(self._refused.items())[:1]:
            message = f"at {words(sizes)} and {len(self._refused) - 1} more sets of sizes, it raised {error}"
            collector.add("sweep:refused", outcome="unsupported", message=message)

    def _candidates(self) -> Iterator[Sizes]:
        """One size grows at a time, and then all together."""
        for start in self._sweep.starts():
            yield start
            if start in self._elements:
                break
        count = len(start)
        lines = [[_with(start, at, size) for size in SIZES + LAST_SIZES * (at == count - 1)] for at in range(count)]
        for line in (*reversed(lines), [(size,) * count for size in _TOGETHER if size**count <= 4 * MOST_ELEMENTS]):
            for sizes in line:
                yield sizes
                if self._elements.get(sizes, 0) > MOST_ELEMENTS:
                    break

    def _shrunk(self, sizes: Sizes) -> Sizes:
        before = None
        while sizes != before:
            before = sizes
            for at in range(len(sizes)):
                high = next(
                    size for size in (*SIZES, sizes[at]) if size <= sizes[at] and self._fault(_with(sizes, at, size))
                )
                low = max((size for size in SIZES if size < high), default=0)
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (low, middle) if self._fault(_with(sizes, at, middle)) else (middle, high)
                sizes = _with(sizes, at, high)
        return sizes

    def _fault(self, sizes: Sizes) -> Mismatch | None:
        if sizes not in self._faults:
            self._faults[sizes] = None
            try:
                self._faults[sizes] = self._judge(sizes)
            except (SweepRaised, TrustedRaised):
                pass
            except CodeRaised as error:
                if self._example.request.has_trusted and not is_refusal(error):
                    self._faults[sizes] = Mismatch("raised", f"it raised {error}")
                else:
                    self._refused[sizes] = error
        return self._faults[sizes]

    def _judge(self, sizes: Sizes) -> Mismatch | None:
        request, backend, progress = (
            self._example.request,
            self._example.program.backend,
            self._example.program.progress,
        )
        progress.stage(f"at {self._sweep.words(sizes)}")
        self._example.program.state.restore()
        if backend.always_seeded:
            reseed(backend, hash(sizes) % 2**31)
        program = request.program(backend, self._sweep.inputs(sizes), progress)
        try:
            example = Example.of(request, program)
            plain = example.plain
            self._elements[sizes] = sum(value.size for value in (*program.values.values(), *plain.run.outputs.values()))
            mismatch = next(example.output_faults(), None)
            if mismatch and example.program.is_random:
                return None
            mismatch = mismatch or judge_uninitialized(plain) or first_of(modified_inputs(plain, plain.run))
            if mismatch or not any(value.any() for value in example.program.cotangents.values()):
                return mismatch
            return next(example.gradient_faults(), None)
        finally:
            program.state.restore()


def _with(sizes: Sizes, at: int, size: int) -> Sizes:
    return (*sizes[:at], size, *sizes[at + 1 :])
