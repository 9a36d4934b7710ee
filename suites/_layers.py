"""Finds the first layer whose output is wrong, and which weights would explain what it gave."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dlconform.adapter import Node, Run
from dlconform.testing import ConcreteCase, Mismatch, Tensors, error_of, judge_layers, with_layers


class LayerComparison:
    """Compares each layer of one replica's run with the oracle, which uses the weights in `concrete.params`."""

    def __init__(self, concrete: ConcreteCase, run: Run, arithmetic: str) -> None:
        self._concrete, self._run, self._arithmetic = concrete, run, arithmetic
        self._comparisons = list(judge_layers(concrete, run, arithmetic))
        self.culprit = next((node for node, comparison in self._comparisons if comparison.mismatches), None)
        self.void = [f"{node.name}'s output" for node, comparison in self._comparisons if comparison.void]

    def mismatch(self) -> Mismatch:
        first = next(comparison.mismatches[0] for _, comparison in self._comparisons if comparison.mismatches)
        errors = [(node, error_of(comparison)) for node, comparison in self._comparisons]
        return with_layers(replace(first, layer=self.culprit), errors)

    def taken_from(self, versions: Sequence[Tensors]) -> list[str]:
        """The weights that the bad layer evidently took from one of these other versions; empty if none fits."""
        return next((list(other) for layer, other in self._mixtures(versions) if self._fits(layer, other)), [])

    def right_with(self, weight: str) -> list[str]:
        """The layers that use this weight, and give what they should."""
        return [
            node.name for node, comparison in self._comparisons if weight in node.inputs and not comparison.mismatches
        ]

    def _mixtures(self, versions: Sequence[Tensors]) -> Iterator[tuple[Node, Tensors]]:
        right = self._concrete.params
        if layer := self.culprit:
            for version in versions:
                own = {name: version[name] for name in layer.inputs if name and name in version}
                differing = {name: value for name, value in own.items() if (value != right[name]).any()}
                yield from ((layer, {name: value}) for name, value in differing.items())
                yield from [(layer, differing)] if len(differing) > 1 else []

    def _fits(self, layer: Node, other: Tensors) -> bool:
        concrete = self._concrete
        alone = replace(concrete, graph=replace(concrete.graph, nodes=(layer,)), params={**concrete.params, **other})
        return not any(comparison.mismatches for _, comparison in judge_layers(alone, self._run, self._arithmetic))
