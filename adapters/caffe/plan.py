"""Turns a graph into a net definition, and remembers where in the net each of its values lives."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, Sequence

from dlconform.adapter import Graph, Shape, Table, bind_node, require

# These abort if asked for their indices' gradient, as force_backward does.
_INDEXING_LAYERS = ("Embed", "BatchReindex")


class Word(str):
    """A value of one of Caffe's enumerations, which a definition holds without quotes."""


@dataclass(frozen=True)
class Blob:
    """What a table entry gets and returns."""

    plan: Plan = field(repr=False)
    name: str
    shape: Shape = ()
    """Known for an entry's inputs only."""


def layer(kind: str, *bottoms: Blob, weights: Sequence[Blob | None] = (), tops: int = 1, **settings: Any) -> Any:
    """Add a layer and return its top, or a list of several. `weights` are the leaves that go into its own blobs."""
    plan = bottoms[0].plan
    leaves = [blob.name if blob else None for blob in weights]
    names = plan.add(kind, [blob.name for blob in bottoms], leaves, tops, settings)
    return Blob(plan, names[0]) if tops == 1 else [Blob(plan, name) for name in names]


def reshaped(blob: Blob, shape: Sequence[int]) -> Any:
    return layer("Reshape", blob, reshape_param={"shape": {"dim": shape}})


def filled(plan: Plan, shape: Shape, value: float) -> Blob:
    settings = {"shape": {"dim": shape}, "data_filler": {"type": "constant", "value": value}}
    return Blob(plan, plan.add("DummyData", [], [], 1, {"dummy_data_param": settings})[0])


def prototxt(message: Mapping[str, Any]) -> str:
    """Protobuf's text format, where a list is a repeated field and None an absent one."""
    return " ".join(_fields(message))


def _fields(message: Mapping[str, Any]) -> Iterator[str]:
    for key, value in message.items():
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(item, Mapping):
                yield f"{key} {{ {prototxt(item)} }}"
            elif isinstance(item, (bool, Word)):
                yield f"{key}: {json.dumps(item) if isinstance(item, bool) else item}"
            elif isinstance(item, str):
                yield '{}: "{}"'.format(key, "".join(map(_escaped, item.encode())))
            elif item is not None:
                yield f"{key}: {item}"


def _escaped(byte: int) -> str:
    return chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:03o}"


class Plan:
    """The layers of a graph in one phase. Layers are found by their first top, since their names may clash."""

    def __init__(self, graph: Graph, table: Table, training: bool) -> None:
        require(all(0 not in shape for shape in graph.shapes.values()), "Caffe has no empty blobs")
        self.graph = graph
        self.layers: list[dict[str, Any]] = []
        self.weights: dict[str, tuple[str, int]] = {}
        """For a leaf that a layer holds: that layer's first top, and the leaf's place among the layer's blobs."""
        self.places: dict[str, Any] = {}
        """For a weight that Caffe keeps in another order: the index into its blob that gives the graph's order."""
        self.without_gradient: dict[str, str] = {}
        """The leaves that Caffe cannot differentiate, with the reason."""
        self.tops_of: dict[str, list[str]] = {}
        """For each node, the first top of each of its layers."""
        self._leaves = (*graph.inputs, *graph.params, *graph.buffers)
        self._blobs = {name: name for name in self._leaves}
        for node in graph.nodes:
            self._node = node.name
            self.tops_of[node.name] = []
            entry, inputs = bind_node(graph, node, table, training=training)
            result = entry(
                *[None if name is None else Blob(self, self._blobs[name], graph.shapes[name]) for name in inputs]
            )
            results = result if isinstance(result, (tuple, list)) else [result]
            self._blobs.update(zip(node.outputs, (blob.name for blob in results)))
        self.forced = not any(spec["type"] in _INDEXING_LAYERS for spec in self.layers)
        self._bottoms = {name for spec in self.layers for name in spec["bottom"]}
        self._tie_weights()
        self.outputs = {name: self._outlet(name) for name in graph.outputs}
        """The blob that gives each output and takes its cotangent."""
        self.layers[:0] = [self._source(name) for name in self._leaves if name not in self.weights]

    def definition(self) -> dict[str, Any]:
        """The NetParameter."""
        return {"force_backward": self.forced, "layer": self.layers}

    def add(
        self, kind: str, bottoms: list[str], weights: list[str | None], tops: int, settings: dict[str, Any]
    ) -> list[str]:
        earlier = self.tops_of[self._node]
        names = [f"{self._node}/{len(earlier)}/{position}" for position in range(tops)]
        label = self.graph.label(self._node) + (f"/{kind}{len(earlier)}" if earlier else "")
        earlier.append(names[0])
        for position, name in enumerate(weights):
            if name is not None:
                require(name in self._leaves, f"the weights of Caffe's {kind} cannot be another layer's output")
                self.weights.setdefault(name, (names[0], position))
        params = [{"name": name, **self._learning_rate(kind, name)} for name in weights]
        self.layers.append({"name": label, "type": kind, "bottom": bottoms, "top": names, "param": params, **settings})
        return names

    def _learning_rate(self, kind: str, leaf: str | None) -> dict[str, int]:
        """Only the graph's parameters are the solver's to change."""
        trained = leaf in self.graph.params or not self.graph.params
        return {} if trained and leaf and kind != "BatchNorm" else {"lr_mult": 0}

    def _tie_weights(self) -> None:
        """Caffe's weights have no names, except that equal names tie them."""
        require(self._bottoms.isdisjoint(self.weights), "in Caffe a tensor is a layer's weight or its bottom, not both")
        params = [param for spec in self.layers for param in spec["param"]]
        names = [param["name"] for param in params]
        for param in params:
            if names.count(param["name"]) == 1:
                param["name"] = None

    def _outlet(self, output: str) -> str:
        blob = self._blobs[output]
        if blob in self._bottoms or blob in self._leaves:
            # The layers that read this blob overwrite its diff. A Split adds theirs to the cotangent.
            require(blob not in self.weights, "in Caffe a layer's weight cannot be an output")
            self.layers.append({"name": f"{output}/out", "type": "Split", "bottom": [blob], "top": [f"{output}/out"]})
            blob = f"{output}/out"
        if not self.forced:
            # Without force_backward, only what leads to a loss runs backward.
            spec = next(spec for spec in self.layers if blob in spec["top"])
            spec["loss_weight"] = [1] * len(spec["top"])
        return blob

    def _source(self, leaf: str) -> dict[str, Any]:
        spec: dict[str, Any] = {"name": self.graph.label(leaf), "top": [leaf]}
        shape = {"shape": {"dim": self.graph.shapes[leaf]}}
        if leaf in self.graph.inputs and (self.forced or self._is_index(leaf)):
            return {**spec, "type": "Input", "input_param": shape}
        self.weights[leaf] = (leaf, 0)
        return {**spec, "type": "Parameter", "parameter_param": shape, "param": self._learning_rate("Parameter", leaf)}

    def _is_index(self, leaf: str) -> bool:
        """Whether a leaf is the last bottom of a layer that takes indices or labels there."""
        kinds = (*_INDEXING_LAYERS, "SoftmaxWithLoss")
        return any(spec["type"] in kinds and spec["bottom"][-1] == leaf for spec in self.layers)
