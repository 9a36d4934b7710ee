"""Names the values of a shrunk program, and lists it for people."""

import itertools
from dataclasses import replace
from typing import Any

from dlconform._model.concrete import ConcreteCase
from dlconform._model.graph import Node
from dlconform._oracle.registry import SUBJECTS


def tidied(case: ConcreteCase) -> ConcreteCase:
    """Each input is named as the first operator to take it names it, which is how known defects name tensors."""
    graph, call = case.graph, case.call
    names: dict[Any, Any] = {None: None}
    for node in graph.nodes:
        roles = zip([*SUBJECTS[node.op].input_names(len(node.inputs)), "out"], [*node.inputs, node.into], strict=False)
        for role, name in roles:
            if name not in names and name in graph.inputs:
                choices = (f"{role}{number or ''}" for number in itertools.count())
                names[name] = next(each for each in choices if each not in names.values())
    names = {name: name for name in graph.shapes} | names

    def keyed(mapping: Any) -> Any:
        return {names[name]: value for name, value in mapping.items()}

    def listed(values: Any) -> Any:
        return tuple(names[name] for name in values)

    nodes = tuple(replace(node, inputs=listed(node.inputs), into=names[node.into]) for node in graph.nodes)
    graph = replace(
        graph, nodes=nodes, inputs=listed(graph.inputs), outputs=listed(graph.outputs), shapes=keyed(graph.shapes)
    )
    changes = {each: keyed(getattr(call, each)) for each in ("inputs", "cotangents", "layouts")}
    changes |= {each: listed(getattr(call, each)) for each in ("wrt", "overwritten")}
    return replace(case, graph=graph, call=replace(call, **changes))


def listing(case: ConcreteCase) -> str:
    """The program on one line, such as `x: 2x3; t1 = Transpose(x, perm=(1, 0)); t2 = Relu(t1)`."""
    graph = case.graph
    results = (name for node in graph.nodes for name in node.outputs)
    names = {name: name for name in graph.inputs} | {name: f"t{number}" for number, name in enumerate(results, 1)}

    def line(node: Node) -> str:
        words = [names[name] for name in node.inputs if name] + [f"{key}={node.attrs[key]}" for key in node.changed]
        words += [f"into={names[node.into]}"] if node.into else []
        words += [f"in_axes={node.in_axes}"] if node.in_axes else []
        return f"{', '.join(names[name] for name in node.outputs)} = {node.op}({', '.join(words)})"

    inputs = ", ".join(f"{name}: {'x'.join(map(str, graph.shapes[name])) or 'scalar'}" for name in graph.inputs)
    return "; ".join([inputs, *map(line, graph.nodes)])
