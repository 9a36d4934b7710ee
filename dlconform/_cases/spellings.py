"""The cases for a table's further spellings of an operator. They depend on the backend, unlike all others."""

from collections.abc import Iterator
from dataclasses import replace

from dlconform._cases.cases import Case
from dlconform._cases.variants import Variant, mode_variants, structure_variants, value_variants
from dlconform._model.dtypes import DTYPES
from dlconform._model.errors import UsageError
from dlconform._model.samples import Sample, frozen
from dlconform._model.signature import Signature
from dlconform._oracle.registry import Subject

# A spelling mostly differs in the formula above the kernels, which special values show at no cost of compiling.
_TIERS = {
    **dict.fromkeys(("zeros", "equal", "large", "small"), 0),
    **dict.fromkeys(("transposed:inputs", "transposed:first-input"), 2),
    **dict.fromkeys(("blank", "landmarks", "ties", "strided:inputs", "forward-mode"), 3),
    **dict.fromkeys(("second-order", "second-order:zeros"), 3),
}


def spelled_cases(subject: Subject, spelling: str, signature: Signature, top_tier: int) -> list[Case]:
    """Each sample that the spelling takes, and the first of them in every dtype and in some variants."""
    plain = (
        Case(subject, base, (base.dtypes or [subject.dtype])[0], spelling=spelling)
        for base in _samples(subject, spelling, signature)
    )
    taken = {case.id: case for case in plain if not signature.objection(case.blueprint.graph.nodes[0])}
    if not taken:
        raise UsageError(f"the table's {subject.name}:{spelling} takes none of the samples of {subject.name}")
    first, *others = taken.values()
    cases = [first, *(replace(first, variant=each, tier=_TIERS[each.name]) for each in _variants(first))]
    cases += [
        replace(first, dtype=dtype, tier=1) for dtype in DTYPES[1:] if dtype in (first.sample.dtypes or subject.dtypes)
    ]
    seen = [first.attrs]
    for case in others:
        cases.append(replace(case, tier=2 if case.attrs not in seen or case.sample.traits else 3))
        seen.append(case.attrs)
    return [case for case in cases if case.tier <= top_tier]


def _samples(subject: Subject, spelling: str, signature: Signature) -> Iterator[Sample]:
    """With the implied attributes: the first sample, and every other that does not contradict them."""
    implied = {name: frozen(value) for name, value in signature.implied.items()}
    if unknown := implied.keys() - subject.defaults.keys():
        raise UsageError(f"the table's {subject.name}:{spelling} implies {min(unknown)}, which is no attribute of it")
    for base in (each for each in subject.samples if each is subject.samples[0] or not each.dtypes):
        if all({**subject.defaults, **base.attrs}[name] == value for name, value in implied.items()):
            yield base
        elif base is subject.samples[0] or all(base.attrs.get(name, value) == value for name, value in implied.items()):
            changed = replace(base, attrs={**base.attrs, **implied})
            yield from [changed] if _is_legal(Case(subject, changed)) else []


def _is_legal(case: Case) -> bool:
    try:
        case.concrete(0)
    except (IndexError, ValueError):  # an axis that the input lacks, or shapes that no longer fit
        return False
    return True


def _variants(first: Case) -> Iterator[Variant]:
    subject, blueprint, concrete = first.subject, first.blueprint, first.concrete(0)
    layouts = structure_variants(subject, blueprint, concrete.graph.shapes)
    of_values = list(value_variants(subject, blueprint))
    for variant in (*of_values, *layouts, *mode_variants(subject, first.sample.training, of_values)):
        if variant.name in _TIERS and first.dtype == "float32" and (concrete.call.wrt or not variant.of_gradients):
            yield variant
