"""Derives a subject's cases from its samples, and gives each its tier. docs/catalog.md lists them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dlconform._cases.cases import Case
from dlconform._cases.extremes import extreme_variants, swept
from dlconform._cases.integers import integer_cases
from dlconform._cases.rewrites import vmap_variants, write_variants
from dlconform._cases.sizes import HALVES, sized_samples
from dlconform._cases.variants import NAN_MEMORY, Variant, mode_variants, structure_variants, value_variants
from dlconform._model.concrete import OUTLIER
from dlconform._model.dtypes import DTYPES, is_float
from dlconform._oracle.registry import Subject

_MOST_KEY_SAMPLES = 3


def cases_of(subject: Subject, top_tier: int = 4, *, other_sizes: bool = True) -> list[Case]:
    """An operator's or a chain's cases. Those of one sample are neighbours, so that they share compilations."""
    return [case for case in _derive(subject, top_tier, other_sizes) if case.tier <= top_tier]


def _derive(subject: Subject, top_tier: int, other_sizes: bool) -> Iterator[Case]:
    for plain, key in _plain_cases(subject):
        base = plain.sample
        yield from (replace(plain, dtype=dtype) for dtype in base.dtypes or {subject.dtype} - {plain.dtype})
        yield from (Case(subject, base, *each) for each in integer_cases(subject, base, key))
        if base.dtypes or subject.dtype != plain.dtype:
            continue
        yield plain
        if subject.kind == "operator":
            cases = (*_of_other_sizes(plain, key and other_sizes, top_tier), *_of_extremes(plain, key, top_tier))
            yield from (case for case in cases if case.dtype in subject.dtypes)
        yield from _of_variants(plain, key, top_tier)


def _plain_cases(subject: Subject) -> Iterator[tuple[Case, bool]]:
    """Each sample in float32, and whether it is a key sample, which gets every variant."""
    seen_attrs: list[dict[str, Any]] = []
    seen_modes: set[tuple[str, Any]] = set()
    automatic = 0
    for position, base in enumerate(subject.samples):
        # A new value of a string attribute selects another algorithm.
        modes = {(name, value) for name, value in base.attrs.items() if isinstance(value, str)}
        new_mode = bool(modes - seen_modes) and automatic < _MOST_KEY_SAMPLES
        first, key = position == 0, position == 0 or base.varied or new_mode
        automatic += new_mode and not first
        is_new = (base.attrs not in seen_attrs or bool(base.traits)) and "long-axis" not in base.traits
        seen_attrs.append(base.attrs)
        seen_modes |= modes
        yield Case(subject, base, tier=0 if first else 1 if key else 2 if is_new else 3), key


def _of_variants(plain: Case, key: bool, top_tier: int) -> Iterator[Case]:
    subject, base, first = plain.subject, plain.sample, plain.tier == 0
    variants = _variants(plain) if key and top_tier >= 2 else []
    if not key and "empty" in plain.traits:  # no loop runs, so nothing may write to the result
        yield Case(subject, base, "float32", NAN_MEMORY, 3)
    for variant in variants:  # exact zeros trip more kernels than any other variant does
        early = variant.early or (first and variant.name == "zeros")
        yield Case(subject, base, "float32", variant, 2 if early else 3 if first else 4)
    for dtype in (each for each in (DTYPES[1:] if key else ("float64",)) if each in subject.dtypes):
        yield Case(subject, base, dtype, tier=1 if first else 4)
        if first and dtype == "float64":
            numerical = [variant for variant in variants if variant.values or variant.name == "accumulate"]
            yield from (Case(subject, base, dtype, variant, 4) for variant in numerical if variant.method == "run")


def _of_other_sizes(plain: Case, key: bool, top_tier: int) -> Iterator[Case]:
    """Deriving sizes takes evaluations of the oracle, so none are derived beyond `top_tier`."""
    yield from (replace(plain, dtype=dtype, tier=3) for dtype in HALVES if "aligned" in plain.sample.traits)
    tier = 4 if plain.tier else 3
    for base, dtypes, is_routine in sized_samples(plain.subject, plain.sample) if key and tier <= top_tier else ():
        if is_routine or not plain.tier:
            yield from (Case(plain.subject, base, each, tier=tier + (not is_routine)) for each in ("float32", *dtypes))


def _of_extremes(plain: Case, key: bool, top_tier: int) -> Iterator[Case]:
    subject, base, first = plain.subject, plain.sample, plain.tier == 0
    if not key or top_tier < (2 if first else 4):
        return
    variants = extreme_variants(subject, base, plain.blueprint, "float32")
    taken = {each.name for each in variants if _is_extreme(replace(plain, variant=each))}
    for dtype in DTYPES if first else DTYPES[:1]:
        usual = dtype == "float32"
        for variant in extreme_variants(subject, base, plain.blueprint, dtype):
            is_routine = first and (usual or variant.name.partition(":")[0] == "nan")
            yield from [Case(subject, base, dtype, variant, 3 if is_routine else 4)] * (variant.name in taken)
        if sweep := swept(subject, base, dtype):
            yield Case(subject, sweep[0], dtype, sweep[1], 4 if not first else 2 if usual else 3)


def _is_extreme(case: Case) -> bool:
    """Whether the inputs' domains let any of the variant's values in, and the reference takes them."""
    try:
        inputs = case.concrete(0).call.inputs.values()
    except Exception:  # as where a NaN becomes an index
        return False
    return any(is_float(x) and not ((np.abs(x) < OUTLIER) & (np.abs(x) > 1e-30)).all() for x in inputs)


def _variants(plain: Case) -> list[Variant]:
    subject, concrete = plain.subject, plain.concrete(0)
    of_values = list(value_variants(subject, plain.blueprint))
    variants = [
        *of_values,
        *structure_variants(subject, plain.blueprint, concrete.graph.shapes),
        *mode_variants(subject, plain.sample.training, of_values),
        *write_variants(subject, concrete),
        *(vmap_variants(concrete) if subject.differentiable else ()),
    ]
    return [variant for variant in variants if concrete.call.cotangents or not variant.of_gradients]
