"""Shrinks a failing case. Each pass offers simpler cases, and the first that still fails is kept."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dlconform._compare.parts import forward_only, nodes_of, refitted, rewired, without_weights
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import is_float, round_to
from dlconform._model.graph import Array, Node
from dlconform._model.inputs import Domain
from dlconform._model.mismatch import Deviation
from dlconform._model.patterns import LONGEST_LIST, wave
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import REQUIRED, SUBJECTS

_WINDOW = 64
Domains = Mapping[str, Domain]
"""Where the leaves' values may lie. A leaf that is not named may hold any number."""
Candidates = Iterator[Callable[[], ConcreteCase]]
"""Each is built on demand, and may raise if the oracle refuses it."""
Pass = Callable[[ConcreteCase, Domains], Candidates]
STAND_IN = "any_"
"""Starts the name of a node that took another operator's place, and so is not what the fault needs."""


def fewer_nodes(case: ConcreteCase, domains: Domains) -> Candidates:
    """Cuts half of the nodes off either end, then a quarter, and so on down to one."""
    count = step = len(case.graph.nodes)
    while step := step // 2:
        yield functools.partial(nodes_of, case, 0, count - step)
        yield functools.partial(nodes_of, case, step, count)


def fewer_outputs(case: ConcreteCase, domains: Domains) -> Candidates:
    """Keeps one output and what it needs, or else all but one."""
    graph = case.graph
    choices: list[tuple[str, ...]] = [(name,) for name in graph.outputs if graph.outputs[1:]]
    choices += [tuple(each for each in graph.outputs if each != name) for name in graph.outputs if graph.outputs[2:]]
    return (functools.partial(rewired, case, graph.nodes, outputs) for outputs in choices)


def cut_nodes(case: ConcreteCase, domains: Domains) -> Candidates:
    """Makes a node's results inputs. Of a node whose result is an output, the inputs become outputs."""
    graph = case.graph
    for node in graph.nodes[::-1] if graph.nodes[1:] else ():
        outputs = [name for name in graph.outputs if name not in node.outputs]
        outputs += node.operands if len(outputs) < len(graph.outputs) else ()
        yield functools.partial(rewired, case, [each for each in graph.nodes if each is not node], outputs)


def skip_nodes(case: ConcreteCase, domains: Domains) -> Candidates:
    """Gives the readers of a node's result one of its inputs instead."""
    graph = case.graph
    read = {name for node in graph.nodes for name in node.operands}
    for node in graph.nodes[::-1]:
        is_read, inner = not read.isdisjoint(node.outputs), [name for name in node.operands if name not in graph.inputs]
        for source in dict.fromkeys([node.into] if node.into else inner or node.operands[:1]) if is_read else ():
            yield functools.partial(_skipping, case, node, source)


def plain_operators(case: ConcreteCase, domains: Domains) -> Candidates:
    """Negates in place of an operator that keeps its input's shape, so that one fault shrinks to one program."""
    graph = case.graph
    for node in (
        each for each in graph.nodes if graph.nodes[1:] and (each.op != "Neg" or each.name.startswith(STAND_IN))
    ):
        source = node.into or next((name for name in node.operands if name not in graph.inputs), node.operands[0])
        if [graph.shapes[name] for name in node.outputs] == [graph.shapes[source]] and not (node.in_axes):
            plain = Node(STAND_IN + node.outputs[0], "Neg", (source,), node.outputs, into=node.into)
            yield functools.partial(
                rewired, case, [plain if each is node else each for each in graph.nodes], graph.outputs
            )


def no_writes(case: ConcreteCase, domains: Domains) -> Candidates:
    graph = case.graph
    for node in (node for node in graph.nodes if node.into):
        nodes = [replace(each, into=None) if each is node else each for each in graph.nodes]
        yield functools.partial(rewired, case, nodes, (*graph.outputs, *node.outputs))


def no_vmap(case: ConcreteCase, domains: Domains) -> Candidates:
    """The first slice alone."""
    graph, leaves = case.graph, _leaves(case)
    axes = {name: axis for node in graph.nodes for name, axis in zip(node.inputs, node.in_axes, strict=False)}
    if axes:
        first = {name: x if (axis := axes.get(name)) is None else x.take(0, axis) for name, x in leaves.items()}
        plain = replace(graph, nodes=tuple(replace(node, in_axes=()) for node in graph.nodes))
        yield functools.partial(refitted, case, plain, {name: np.asarray(x) for name, x in first.items()})


def fewer_calls(case: ConcreteCase, domains: Domains) -> Candidates:
    """With no input overwritten, and without the earlier calls or one of them."""
    call, graph = case.call, case.graph
    if call.overwritten:
        yield functools.partial(replace, case, call=replace(call, overwritten=()))
    if call.before:
        constant = replace(graph, nodes=tuple(replace(node, follows={}) for node in graph.nodes))
        yield functools.partial(replace, case, graph=constant, call=replace(call, before=(), scalar=None))
    for dropped in call.before if call.before[1:] else ():
        before = tuple(each for each in call.before if each is not dropped)
        yield functools.partial(replace, case, call=replace(call, before=before))


def no_weights(case: ConcreteCase, domains: Domains) -> Candidates:
    if case.params:
        yield functools.partial(without_weights, case)


def no_derivative(case: ConcreteCase, domains: Domains) -> Candidates:
    if case.call.wrt:
        yield functools.partial(forward_only, case)


def plain_call(case: ConcreteCase, domains: Domains) -> Candidates:
    """Without gradient buffers, a move, inference mode or other switches, and each tensor contiguous."""
    call = case.call
    changes: list[dict[str, Any]] = [
        {"layouts": {other: each for other, each in call.layouts.items() if other != name}} for name in call.layouts
    ]
    plain: dict[str, Any] = {"prefill": None, "accumulate": False, "passes": 1, "moved": False, "training": True}
    plain |= {"grad_mode": "", "poisoned": False}
    changes += [plain] if any(getattr(call, name) != value for name, value in plain.items()) else []
    return (functools.partial(replace, case, call=replace(call, **change)) for change in changes)


def one_gradient(case: ConcreteCase, domains: Domains) -> Candidates:
    for name in case.call.wrt if case.call.wrt[1:] else ():
        yield functools.partial(
            refitted, replace(case, call=replace(case.call, wrt=(name,))), case.graph, _leaves(case)
        )


def fewer_inputs(case: ConcreteCase, domains: Domains) -> Candidates:
    """Leaves out an optional input."""
    for node in case.graph.nodes:
        subject = SUBJECTS[node.op]
        for position, role in enumerate(subject.input_names(len(node.inputs))):
            if role in subject.optional and node.inputs[position] in _leaves(case):
                inputs = (*node.inputs[:position], None, *node.inputs[position + 1 :])
                yield functools.partial(_with_node, case, replace(node, inputs=inputs))


def default_attributes(case: ConcreteCase, domains: Domains) -> Candidates:
    for node in case.graph.nodes:
        for name in node.changed:
            if (default := SUBJECTS[node.op].defaults[name]) is not REQUIRED and name not in node.follows:
                changed = tuple(other for other in node.changed if other != name)
                simpler = replace(node, attrs={**node.attrs, name: default}, changed=changed)
                yield functools.partial(_with_node, case, simpler)


def shorter_axes(case: ConcreteCase, domains: Domains) -> Candidates:
    """Crops all axes of one size together, since they may have to match, and then each axis alone."""
    leaves = _leaves(case)
    axes = [(name, axis) for name, value in leaves.items() for axis in range(value.ndim) if value.shape[axis] > 1]
    sizes = sorted({leaves[name].shape[axis] for name, axis in axes}, reverse=True)
    groups = [[(name, axis) for name, axis in axes if leaves[name].shape[axis] == size] for size in sizes]
    for group in [*groups, *([each] for each in axes if [each] not in groups)]:
        size = leaves[group[0][0]].shape[group[0][1]]
        if not any(_is_structured(leaves[name], domains.get(name)) for name, _ in group):
            parts = [slice(kept) for kept in sorted({1, 2, (size + 1) // 2}) if kept < size] + [slice(size // 2, size)]
            yield from (functools.partial(_cropped, case, group, part) for part in parts)


def near_the_fault(deviation: Deviation | None) -> Pass:
    """Crops each long axis to the worst element, or else to a few vectors around it. Halving would take many steps."""
    places = (
        list(zip(deviation.mask.shape, deviation.index, strict=False))
        if deviation and deviation.mask is not None
        else []
    )

    def cropped(case: ConcreteCase, domains: Domains) -> Candidates:
        leaves = _leaves(case)
        for size, at in places:
            axes = [(name, axis) for name, x in leaves.items() for axis in range(x.ndim) if x.shape[axis] == size]
            if axes and size > 4 * _WINDOW and not any(_is_structured(leaves[n], domains.get(n)) for n, _ in axes):
                start = min(at, size - _WINDOW)
                for part in (slice(at, at + 1), slice(start, start + _WINDOW)):
                    yield functools.partial(_cropped, case, axes, part)

    return cropped


def unit_seeds(case: ConcreteCase, domains: Domains) -> Candidates:
    """Cotangents and tangents of ones."""
    for field in ("cotangents", "tangents"):
        if any((seed != 1).any() for seed in getattr(case.call, field).values()):
            ones: dict[str, Any] = {field: {name: np.ones_like(x) for name, x in getattr(case.call, field).items()}}
            yield functools.partial(replace, case, call=replace(case.call, **ones))


def formula_values(case: ConcreteCase, domains: Domains) -> Candidates:
    """Gives the tensors that are still large values that a script can state as a formula."""
    return _revalued(case, domains, lambda values: wave(values.shape) if values.size > LONGEST_LIST else values)


def short_values(case: ConcreteCase, domains: Domains) -> Candidates:
    """Rounds to two digits."""

    def rounded(values: Array) -> Array:
        if np.array_equal(values, round_to(wave(values.shape), case.graph.dtype)):
            return values
        short = np.reshape([float(f"{each:.2g}") for each in values.ravel().tolist()], values.shape)
        # A new tie, or a new round number such as 1, might be a kink.
        _, first = np.unique(values, return_inverse=True)
        pairs = np.unique(np.stack([short.ravel(), first.ravel()]), axis=1)[0]
        return np.where((short % 0.5 == 0) | np.isin(short, pairs[1:][pairs[1:] == pairs[:-1]]), values, short)

    return _revalued(case, domains, rounded)


# These offer one or two cases each, which a target need not compile anew.
_OF_VALUES = (unit_seeds, formula_values, short_values)
PASSES = (
    fewer_nodes,
    no_weights,
    no_derivative,
    one_gradient,
    shorter_axes,
    plain_call,
    fewer_inputs,
    default_attributes,
    shorter_axes,
    *_OF_VALUES,
)
_OF_OPERATORS = (fewer_outputs, cut_nodes, skip_nodes)
# A generated program's nodes are no row of layers, and each fault needs only a few of them.
PROGRAM_PASSES = (
    *(
        no_derivative,
        fewer_calls,
        no_vmap,
        fewer_outputs,
        fewer_nodes,
        *_OF_OPERATORS,
        no_writes,
        plain_call,
        *_OF_OPERATORS,
    ),
    *(plain_operators, one_gradient, fewer_inputs, default_attributes),
)
SIZE_PASSES = (shorter_axes, *_OF_VALUES)


def shrink(
    case: ConcreteCase,
    fails: Callable[[ConcreteCase], bool],
    domains: Domains,
    probes: int,
    passes: Sequence[Pass] = PASSES,
) -> ConcreteCase:
    """The simplest case found for which `fails` holds, asking it about at most `probes` other programs."""
    finite, tried = _is_finite(case), set()
    for simplify in passes:
        position, cost = 0, simplify not in _OF_VALUES
        while probes >= cost and (build := next(itertools.islice(simplify(case, domains), position, None), None)):
            candidate = _valid(build, finite)
            if candidate is not None and simplify in _OF_OPERATORS:  # these offer one graph in many ways
                outline = repr((candidate.graph.nodes, sorted(candidate.graph.outputs)))
                candidate = None if outline in tried or candidate.graph == case.graph else candidate
                tried.add(outline)
            probes -= cost and candidate is not None
            if candidate is not None and fails(candidate):
                # The earlier offers of a pass mostly fail again, but a graph's halves are other ones now.
                position = 0 if simplify in (fewer_nodes, fewer_outputs) else position + (simplify is plain_operators)
                case = candidate
            else:
                position += 1
    return case


def _valid(build: Callable[[], ConcreteCase], must_be_finite: bool) -> ConcreteCase | None:
    try:
        candidate = build()
        return candidate if _is_finite(candidate) or not must_be_finite else None
    except Exception:  # a reference has no checks of its own, so a shape that does not fit may raise anything
        return None


def _is_finite(case: ConcreteCase) -> bool:
    return all(value.size and np.isfinite(value).all() for tensors in evaluate(case) for value in tensors.values())


def _leaves(case: ConcreteCase) -> Tensors:
    return {**case.call.inputs, **case.params}


def _is_structured(values: Array, domain: Domain | None) -> bool:
    """Whether the elements depend on each other, as those of a positive definite matrix do."""
    return is_float(values) and domain is not None and domain.allows is None


def _with_node(case: ConcreteCase, node: Node) -> ConcreteCase:
    nodes = tuple(node if each.name == node.name else each for each in case.graph.nodes)
    used = {name for each in nodes for name in each.operands}
    leaves = {name: value for name, value in _leaves(case).items() if name in used}
    return refitted(case, replace(case.graph, nodes=nodes), leaves)


def _skipping(case: ConcreteCase, skipped: Node, source: str) -> ConcreteCase:
    def renamed(name: Any) -> Any:
        return source if name in skipped.outputs else name

    others = (node for node in case.graph.nodes if node is not skipped)
    nodes = [replace(node, inputs=tuple(map(renamed, node.inputs)), into=renamed(node.into)) for node in others]
    return rewired(case, nodes, list(map(renamed, case.graph.outputs)))


def _cropped(case: ConcreteCase, axes: list[tuple[str, int]], part: slice) -> ConcreteCase:
    leaves = _leaves(case)
    for name, axis in axes:
        leaves[name] = leaves[name][(slice(None),) * axis + (part,)]
    return refitted(case, case.graph, leaves)


def _revalued(case: ConcreteCase, domains: Domains, change: Callable[[Array], Array]) -> Candidates:
    """The case with `change` made to every tensor whose domain allows it, if there is one."""

    def changed(name: str, values: Array) -> Array:
        domain = domains.get(name)
        if not is_float(values) or _is_structured(values, domain) or (values == 1).all() or not values.size:
            return values
        new = round_to(change(values), case.graph.dtype)
        allowed = not (domain and domain.allows) or domain.allows(new).all()
        return new if allowed and case.call.layouts.get(name) != "broadcast" else values

    old = {"inputs": case.call.inputs, "cotangents": case.call.cotangents, "tangents": case.call.tangents}
    new: dict[str, Any] = {field: {name: changed(name, x) for name, x in each.items()} for field, each in old.items()}
    if any(not np.array_equal(new[field][name], x, equal_nan=True) for field in old for name, x in old[field].items()):
        yield functools.partial(replace, case, call=replace(case.call, **new))
