"""Second derivatives: a function's backward pass, checked as a function of the inputs and the cotangents."""

from dataclasses import dataclass, replace
from typing import Any

from dlconform._inprocess.errors import CodeRaised, users_code
from dlconform._inprocess.example import COTANGENT, Example
from dlconform._inprocess.program import Program
from dlconform._inprocess.results import ResultCollector
from dlconform._model.mismatch import Mismatch


@dataclass(frozen=True, kw_only=True)
class Backward(Program):
    first: Program

    def apply(self, tensors: dict[str, Any]) -> dict[str, Any]:
        inputs = {name: tensors[name] for name in self.first.values}
        cotangents = {name: tensors[_cotangent(name)] for name in self.first.cotangents}
        with users_code():
            gradients = self.backend.pullback(self.first.apply, inputs, cotangents, self.first.wrt)
        return {f"d/d{name}": gradient for name, gradient in gradients.items() if gradient is not None}


def check_second_order(example: Example, collector: ResultCollector) -> None:
    first = example.program
    first.progress.stage("second derivatives")
    cotangents = {_cotangent(name): value for name, value in first.cotangents.items() if value.size}
    program: Program = replace(
        Backward(**first.as_fields(), first=first),
        values=first.values | cotangents,
        wrt=(*first.wrt, *cotangents),
        written=(),
    )
    try:
        program = program.prepared(program.forward())
        backward = Example(example.request, program)
        comparisons = {name: backward.compare_gradient(name) for name in program.wrt}
    except CodeRaised as error:
        raised = Mismatch("raised", f"differentiating the backward pass raised {error}")
        collector.add("second-order", raised, device=first.device)
        return
    for name, comparison in comparisons.items():
        mismatch = comparison.mismatch and comparison.mismatch.when("in the derivative of the backward pass")
        comparison, negligible = replace(comparison, mismatch=mismatch), backward.plain.is_negligible(name)
        collector.add_gradient(name, comparison, negligible, first.device, variant=f"second-order:{name}")


def _cotangent(output: str) -> str:
    return output.replace("output", COTANGENT, 1)
