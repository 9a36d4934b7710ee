"""The oracle at NaN, infinities and the ends of a format, where it judges only what has one right answer.

docs/method.md has the rules.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from dlconform._cases.dimensions import is_elementwise
from dlconform._compare.oracle import OracleReference, keyed
from dlconform._compare.tolerance import Tolerance
from dlconform._model.concrete import OUTLIER, ConcreteCase, Extreme, Tensors
from dlconform._model.dtypes import is_float
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key
from dlconform._oracle.evaluation import evaluate, forward
from dlconform._oracle.registry import SUBJECTS

_STAND_INS = (0.7, -300.0, 300.0)
"""An element that is the same whichever of these replaces the outliers does not depend on them."""
_DISCRETE_DRAWS = 12
"""Of each stand-in, for an output such as an index, which has few values and may stay the same by chance."""
_NEARLY_INFINITE = 2.0**100
_MOST_AMPLIFICATION = 8


def oracle_for(concrete: ConcreteCase, arithmetic: str = "") -> OracleReference:
    if not concrete.extreme:
        return OracleReference(concrete, arithmetic)
    elementwise = is_elementwise(SUBJECTS[concrete.graph.nodes[0].op])
    return (ElementwiseReference if elementwise else OutlierReference)(concrete, arithmetic)


class OutlierReference(OracleReference):
    """For one operator, some of whose input elements are outliers: not finite, or in the other rows of a batch."""

    _sides = None  # kinks have cases of their own

    def __init__(self, concrete: ConcreteCase, arithmetic: str = "") -> None:
        self._subject = SUBJECTS[concrete.graph.nodes[0].op]
        self._floats = {name: values for name, values in concrete.leaves.items() if is_float(values)}
        limit = OUTLIER if concrete.extreme is Extreme.ROWS else np.inf
        self._outliers = {name: ~(np.abs(x) < limit) for name, x in self._floats.items()}
        self._has_nan = any(np.isnan(values).any() for values in self._floats.values())
        super().__init__(concrete, arithmetic)

    def unsettled(self, key: Key) -> Array | None:
        value = self._references[key]
        if key.field != "outputs" or self.concrete.extreme is Extreme.ROWS or not self._has_nan:
            return None
        reached = self._reached(key)
        selects = self._subject.exact or not is_float(value)
        return reached if selects and value.dtype != bool and not self._propagates(key) and reached.any() else None

    def _tolerance(self, key: Key, value: Array) -> Tolerance:
        if self.concrete.extreme is Extreme.ROWS:
            own = self._outliers.get(key.name, False) if key.field == "gradients" else False
            return self._only(key, value, ~(self._reached(key) | own) & np.isfinite(value))
        if key.field == "gradients":  # no standard says what becomes of them
            return self._only(key, value, np.zeros(value.shape, bool))
        reached = self._reached(key)
        if not is_float(value):
            return self._only(key, value, ~reached | (value.dtype == bool or not self._has_nan))
        settled = self._propagates(key) if self._has_nan else self._is_the_limit(key, value)
        judged = np.where(reached, settled, np.isfinite(value))
        # A kernel may multiply an outlier by a zero weight, or subtract it from itself.
        may_be_nan = self._mixes & (~reached | np.isinf(value))
        left_open = ~judged & ~np.isnan(value) & judged.any()
        return replace(self._only(key, value, judged), undefined=left_open, may_be_nan=may_be_nan)

    def _only(self, key: Key, value: Array, judged: Array) -> Tolerance:
        """The tolerance of some elements, whose budgets the others do not widen."""
        tolerance = self._around(key, np.where(judged, value, np.nan)) if is_float(value) else Tolerance.exactly(value)
        return replace(tolerance, value=value, free=~judged)

    def _around(self, key: Key, value: Array) -> Tolerance:
        return replace(super()._tolerance(key, value), may_overflow=False)

    @property
    def _mixes(self) -> bool:
        return not self._subject.exact

    def _floored(self, key: Key, spread: Array) -> Array:
        judged = ~np.asarray(self.narrowest(key).free) & np.isfinite(self._references[key])
        return np.where(judged, np.maximum(spread, np.median(spread[judged]) if judged.any() else 0.0), 0.0)

    def _propagates(self, key: Key) -> bool:
        """Whether all that depends on a NaN is NaN. A sort's result is not, and where its NaN goes is a convention."""
        value = self._references[key]
        return is_float(value) and bool(np.isnan(value[self._reached(key)]).all())

    def _is_the_limit(self, key: Key, value: Array) -> Array:
        """Where the formula gives at infinity what the function tends to."""
        near = self._outputs_with(lambda x: np.where(np.isinf(x), np.sign(x) * _NEARLY_INFINITE, x))[key.name]
        grows = np.isinf(value) & (np.sign(near) == np.sign(value)) & (np.abs(near) > 50)
        return np.asarray(grows | np.isfinite(value) & np.isclose(near, value, rtol=1e-9, atol=1e-9))

    def _outputs_with(self, change: Callable[[Array], Array]) -> Tensors:
        with np.errstate(invalid="ignore"):
            leaves = self.concrete.leaves | {name: change(self._floats[name]) for name in self._outliers}
        return forward(self.concrete.graph, leaves, training=self.call.training)

    def _reached(self, key: Key) -> Array:
        """The elements that depend on an outlier."""
        first, *others = (each[key] for each in self._without_outliers)
        return np.asarray(np.any([first != other for other in others], axis=0) | np.zeros(first.shape, bool))

    @functools.cached_property
    def _without_outliers(self) -> list[dict[Key, Array]]:
        if not any(mask.any() for mask in self._outliers.values()):
            return [self._references]
        rng, found = np.random.default_rng(0), []
        for size in _STAND_INS * (1 if all(map(is_float, self._references.values())) else _DISCRETE_DRAWS):
            tamed = {
                name: np.where(mask, size * rng.uniform(0.5, 1, mask.shape), self._floats[name])
                for name, mask in self._outliers.items()
            }
            found.append(keyed(evaluate(self.concrete, self.concrete.leaves | tamed)))
        return found


class ElementwiseReference(OutlierReference):
    """Judges each element by its own size, since its neighbours may be of any other."""

    @property
    def _mixes(self) -> bool:
        return super()._mixes and len(self._floats) > 1

    def widening(self, key: Key) -> Iterator[Tolerance]:
        is_exact = key.field == "outputs" and self._subject.exact
        return iter([self.narrowest(key)]) if is_exact else super().widening(key)

    def notes(self, key: Key, actual: Array) -> dict[str, str]:
        if key.field != "outputs" or not is_float(value := self._references[key]):
            return {}
        size, smallest = np.abs(value), self.precision.smallest
        flushed = ((actual == 0) & (size < smallest) & (size >= smallest / 16)).any()
        return {"subnormals": "flushed to zero"} if flushed else {}

    def _tolerance(self, key: Key, value: Array) -> Tolerance:
        if key.field == "gradients":
            # Beyond this, the powers in a derivative's formula overflow in any implementation.
            bound = self.precision.largest**0.25
            moderate = self._everywhere(lambda x: (np.abs(x) < bound) & (np.abs(x) > 1 / bound), value)
            sizes = np.abs(self._references[self.keys("outputs")[0]])
            moderate = moderate & (sizes < self.precision.largest / 8 if sizes.shape == value.shape else True)
            for seed in (each for each in self.call.cotangents.values() if each.shape == value.shape):
                # The slope may overflow before a small cotangent scales it down.
                moderate = moderate & (np.abs(value) / self.precision.largest <= np.abs(seed))
            return self._only(key, value, moderate & np.isfinite(value))
        if self._subject.ieee and is_float(value):
            tolerance = replace(
                self._around(key, value), signed=(value == 0) & ~self._everywhere(lambda x: x != 0, value)
            )
        else:
            tolerance = super()._tolerance(key, value)
        return self._with_flushing(key, tolerance)

    def _around(self, key: Key, value: Array) -> Tolerance:
        precision, size = self.precision, np.where(np.isfinite(value), np.abs(value), 0.0)
        if key.field == "gradients":
            floor: Array | float = (1 + precision.floor) * self._seed_scale
        elif self._subject.exact:
            return Tolerance.exactly(value)
        elif self._subject.ieee:
            floor = 0.0
        else:
            # Others may be sums of terms near 1, and accurate only relative to those, but not near 0.
            inputs = functools.reduce(np.fmax, (np.abs(x) for x in self._floats.values()))
            floor = np.fmin(inputs, 1.0) + precision.floor
        # A step of the formula may be subnormal, and flushed, where the result is just above that.
        budget = precision.relative * size + precision.relative * floor + 4 * precision.smallest
        return Tolerance(value, np.asarray(budget), largest=precision.largest)

    def _floored(self, key: Key, spread: Array) -> Array:
        if self._subject.ieee and key.field == "outputs":  # its inputs are exact, however ill-conditioned it is
            return np.asarray(np.minimum(spread, _MOST_AMPLIFICATION * self.narrowest(key).budget))
        return spread

    def _with_flushing(self, key: Key, tolerance: Tolerance) -> Tolerance:
        """A subnormal input may be taken for zero, or for the least normal number."""
        smallest = self.precision.smallest

        def flushed(size: float, x: Array) -> Array:
            return np.where((x != 0) & (np.abs(x) < smallest), np.copysign(size, x), x)

        if all(np.array_equal(flushed(0.0, x), x, equal_nan=True) for x in self._floats.values()):
            return tolerance
        for size in (0.0, smallest):
            other = self._outputs_with(functools.partial(flushed, size))[key.name]
            differs = (other != tolerance.value) & ~(np.isnan(other) & np.isnan(tolerance.value))
            if not is_float(other):
                tolerance = replace(tolerance, free=tolerance.free | differs)
                continue
            with np.errstate(invalid="ignore"):
                distance = np.where(differs, np.abs(other - tolerance.value) * (1 + self.precision.relative), 0.0)
            tolerance = replace(
                tolerance,
                budget=tolerance.budget + np.nan_to_num(distance, posinf=0.0),
                free=tolerance.free | ~np.isfinite(distance),
            )
        return tolerance

    def _everywhere(self, holds: Callable[[Array], Array], like: Array) -> Array:
        """Where it holds of all inputs. The gradient of a scalar input depends on every element."""
        found = functools.reduce(np.logical_and, (holds(x) for x in self._floats.values()))
        return np.asarray(found if np.shape(found) == like.shape else np.all(found))
