"""Judges a dropout by the mask that the framework drew, which its backward pass must then share."""

from dataclasses import replace

from dlconform._cases.builder import make_node
from dlconform._model.call import Run
from dlconform._model.concrete import ConcreteCase


def masks_show(case: ConcreteCase) -> bool:
    """Whether each dropout's result is an output, from whose zeros its mask can be read."""
    return all(node.outputs[0] in case.graph.outputs for node in case.graph.nodes if node.drops(case.call.training))


def with_masks(case: ConcreteCase, run: Run) -> ConcreteCase:
    """The case with a product in place of each dropout. It is the same object if it has none."""
    graph, nodes, masks = case.graph, [], {}
    for node in graph.nodes:
        result = run.outputs.get(node.outputs[0]) if node.drops(case.call.training) else None
        if result is not None and result.shape == graph.shapes[node.outputs[0]]:
            masks[f"{node.name}_mask"] = (result != 0) / (1 - node.attrs["ratio"])
            node = replace(make_node("Mul", node.name, (node.inputs[0], f"{node.name}_mask"), {}), outputs=node.outputs)
        nodes.append(node)
    if not masks:
        return case
    shapes = graph.shapes | {name: mask.shape for name, mask in masks.items()}
    graph = replace(graph, nodes=tuple(nodes), buffers=(*graph.buffers, *masks), shapes=shapes)
    return replace(case, graph=graph, params=case.params | masks)
