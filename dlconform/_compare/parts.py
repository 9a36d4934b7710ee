"""Makes a concrete case of another one's parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dlconform._cases.cases import direction, generator
from dlconform._cases.variants import Variant, can_lay_out
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import is_float, round_to
from dlconform._model.graph import Array, Graph, Node
from dlconform._oracle.evaluation import forward
from dlconform._oracle.storage import bases, showing_writes


def nodes_of(concrete: ConcreteCase, start: int, stop: int) -> ConcreteCase:
    """A run of the nodes. It gets the oracle's values from the earlier ones, and gives what the later ones use."""
    graph, call = concrete.graph, concrete.call
    nodes, rest = graph.nodes[start:stop], graph.nodes[stop:]
    needed = {*graph.outputs, *(name for node in rest for name in node.operands)}
    made = [name for node in nodes for name in node.outputs]
    known = {**concrete.params, **call.inputs}
    values = known | (
        forward(replace(graph, nodes=graph.nodes[:start]), known, training=call.training) if start else {}
    )
    used = (name for node in nodes for name in node.operands if name not in made)
    leaves = {name: round_to(values[name], graph.dtype) for name in used}
    outputs = tuple(name for name in made if name in needed)
    outputs = showing_writes(Graph(nodes, tuple(leaves), outputs)).outputs or nodes[-1].outputs
    inner = (name for name, value in leaves.items() if name not in known and is_float(value) and call.wrt)
    # A fault may need the cotangent's layout, so the new outputs' cotangents get it too.
    layout = next((call.layouts[name] for name in graph.outputs if name in call.layouts), None)
    layouts = call.layouts | dict.fromkeys(outputs if layout else (), str(layout))
    changed = replace(concrete, call=replace(call, wrt=(*call.wrt, *inner), layouts=layouts))
    return refitted(changed, replace(graph, nodes=nodes, outputs=outputs), leaves)


def rewired(concrete: ConcreteCase, nodes: Sequence[Node], outputs: Sequence[str]) -> ConcreteCase:
    """Those of the nodes that the outputs depend on. A value that none of them makes any more is an input."""
    graph, call = concrete.graph, concrete.call
    owners, needed = bases(replace(graph, nodes=tuple(nodes))), set(outputs)
    kept: list[Node] = []
    for node in nodes[::-1]:
        is_seen = node.into and owners.get(node.into, node.into) in {owners.get(name, name) for name in needed}
        if is_seen or not needed.isdisjoint(node.outputs):
            kept.insert(0, node)
            needed.update(node.operands)
    made, known = {name for node in kept for name in node.outputs}, {**concrete.params, **call.inputs}
    values = forward(graph, known, training=call.training) | known
    leaves = {name: round_to(values[name], graph.dtype) for node in kept for name in node.operands if name not in made}
    results = tuple(name for name in dict.fromkeys(outputs) if name in made)
    if not (results := showing_writes(Graph(tuple(kept), tuple(leaves), results)).outputs):
        raise ValueError("no output is left")
    inner = (name for name, value in leaves.items() if name not in known and is_float(value) and call.wrt)
    changed = replace(concrete, call=replace(call, wrt=(*call.wrt, *inner)))
    return refitted(changed, replace(graph, nodes=tuple(kept), outputs=results), leaves)


def refitted(concrete: ConcreteCase, graph: Graph, leaves: Tensors) -> ConcreteCase:
    """The case on another graph and other leaves. A cotangent or tangent that no longer fits is drawn anew."""
    call = concrete.call
    values = forward(graph, leaves, training=call.training)
    shapes = {name: value.shape for name, value in values.items()}
    wrt = tuple(name for name in call.wrt if name in leaves)
    seeded = [name for name in graph.outputs if call.cotangents and is_float(values[name])]
    layouts = {
        name: layout
        for name, layout in call.layouts.items()
        if (name in leaves or name in seeded) and can_lay_out(layout, shapes[name])
    }
    laid_out = Variant(layouts=layouts).laid_out

    def fitting(old: Mapping[str, Array], name: str) -> Array:
        fits = name in old and old[name].shape == shapes[name]
        return laid_out(name, old[name] if fits else round_to(direction(generator(name), shapes[name]), graph.dtype))

    params, buffers = (tuple(name for name in role if name in leaves) for role in (graph.params, graph.buffers))
    inputs = tuple(name for name in leaves if name not in (*params, *buffers))
    call = replace(
        call,
        inputs={name: laid_out(name, leaves[name]) for name in inputs},
        cotangents={name: fitting(call.cotangents, name) for name in seeded},
        tangents={name: fitting(call.tangents, name) for name in wrt if call.tangents},
        wrt=wrt,
        layouts=layouts,
        overwritten=tuple(name for name in call.overwritten if name in leaves),
    )
    graph = replace(graph, inputs=inputs, params=params, buffers=buffers, shapes=shapes)
    return replace(
        concrete, graph=graph, params={name: leaves[name] for name in (*params, *buffers)}, call=call, pins={}
    )


def without_weights(concrete: ConcreteCase) -> ConcreteCase:
    """The case as a plain function: its weights are inputs like the others."""
    inputs = {**concrete.call.inputs, **concrete.params}
    graph = replace(concrete.graph, inputs=tuple(inputs), params=(), buffers=(), labels={})
    return replace(concrete, graph=graph, params={}, call=replace(concrete.call, inputs=inputs), pins={})


def forward_only(concrete: ConcreteCase) -> ConcreteCase:
    layouts = {name: layout for name, layout in concrete.call.layouts.items() if name in concrete.call.inputs}
    call = replace(concrete.call, cotangents={}, tangents={}, wrt=(), layouts=layouts, prefill=None, passes=1)
    return replace(concrete, call=replace(call, accumulate=False, overwritten=(), nested=False), method="run")
