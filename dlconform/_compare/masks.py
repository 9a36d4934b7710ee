"""Judges a dropout by the mask that the framework drew, which its backward pass must then share."""

from dataclasses import replace

from dlconform._cases.builder import make_node
from dlconform._model.call import Run
from dlconform._model.concrete import ConcreteCase, Tensors


def masks_show(case: ConcreteCase) -> bool:
    """Whether each dropout's result is an output, from whose zeros its mask can be read."""
    return all(node.outputs[0] in case.graph.outputs for node in case.graph.nodes if node.drops(case.call.training))


def masks_of(case: ConcreteCase, run: Run) -> Tensors:
    """For each dropout's result that the run has, which of its elements were kept."""
    names = (node.outputs[0] for node in case.graph.nodes if node.drops(case.call.training))
    results = {name: result for name in names if (result := run.outputs.get(name)) is not None}
    return {name: result != 0 for name, result in results.items() if result.shape == case.graph.shapes[name]}


def with_masks(case: ConcreteCase, run: Run) -> ConcreteCase:
    """The case with a product in place of each dropout. It is the same object if it has none."""
    graph, kept, nodes, masks = case.graph, masks_of(case, run), [], {}
    for node in graph.nodes:
        if node.outputs[0] in kept:
            masks[f"{node.name}_mask"] = kept[node.outputs[0]] / (1 - node.attrs["ratio"])
            node = replace(make_node("Mul", node.name, (node.inputs[0], f"{node.name}_mask"), {}), outputs=node.outputs)
        nodes.append(node)
    if not masks:
        return case
    shapes = graph.shapes | {name: mask.shape for name, mask in masks.items()}
    graph = replace(graph, nodes=tuple(nodes), buffers=(*graph.buffers, *masks), shapes=shapes)
    return replace(case, graph=graph, params=case.params | masks)
