"""Each target against its backend's baseline and against the oracle, which says which side is wrong."""

from dataclasses import replace

import numpy as np
import pytest

from dlconform.adapter import Capability, Node, Optimizer
from dlconform.catalog import sample
from dlconform.testing import (
    FRAMEWORK_ERRORS,
    INFERENCE,
    PLAIN,
    SUBJECTS,
    Case,
    Comparison,
    ConcreteCase,
    Key,
    LiveTarget,
    Nonconformance,
    Scope,
    TargetPlan,
    Tolerance,
    Variant,
    assert_conforms,
    case_of,
    cases,
    compare,
    each,
    fail,
    needs,
)

from ._optimizers import judge_statistics, judge_steps
from ._training import ADAM

pytestmark = pytest.mark.device_parity

_MOVED = Variant("moved", Capability.MOVE, options={"moved": True})
_ONE_PIXEL = sample((1, 1, 51, 51), (1, 51, 1, 1), (1, 51, 1, 1))
_STEPS = 10
# No framework's defaults, so that a setting which is ignored shows.
_OPTIMIZERS = {"sgd": Optimizer("sgd", 0.004, momentum=0.8), "adam": ADAM}


@cases(lambda plan: [*plan.catalog(), *plan.models()], on="parity")
def test_device_parity(target: LiveTarget, case: Case) -> None:
    baseline = target.baseline
    if baseline.planned is target.planned:  # a baseline without gradients, which the gradients suite leaves out
        assert_conforms(target.run(case))
        return
    try:
        theirs = baseline.run(case)
    except FRAMEWORK_ERRORS:
        # The baseline's own check reports that. The oracle can still judge this target.
        assert_conforms(target.run(case), remark=f"{baseline.name} cannot run this case.")
        return
    ours = target.run(case)
    if theirs.outputs_are_right and not target.spec.gradients:
        theirs = Comparison()  # a target without gradients says nothing of the baseline's
    if theirs.mismatches:
        remark = f"{baseline.name} is wrong too."
    elif ours.outputs_are_right:
        remark = f"The forward output is right, and so is this gradient on {baseline.name}."
    else:
        remark = f"{baseline.name} is right."
    assert_conforms(ours, remark=remark)
    if ours.unsettled:
        assert_conforms(ours.disagreement(theirs))
    if theirs.mismatches and not target.spec.arithmetic:
        remark = f"That is on {baseline.name}; {target.name} is right."
        raise Nonconformance(theirs.mismatches, theirs.source, remark, blamed=baseline)


@cases(case_of("VGG16", variant=INFERENCE), on="training")
def test_saliency(target: LiveTarget, concrete: ConcreteCase) -> None:
    """The image's gradient for one class, seeded one-hot at the softmax, with every weight frozen."""
    ((output, seed),) = concrete.call.cotangents.items()
    one_hot = np.eye(seed.shape[1], dtype=seed.dtype)[seed.argmax(axis=1)]
    concrete = replace(concrete, call=replace(concrete.call, cotangents={output: one_hot}, wrt=concrete.graph.inputs))
    assert_conforms(target.compare(target.open(concrete).run(concrete.call), concrete))


@cases(
    [Case(SUBJECTS["SeparableConvolution"], _ONE_PIXEL, variant=each, tier=1) for each in (PLAIN, _MOVED)],
    on="training",
)
def test_lost_leaf(target: LiveTarget, concrete: ConcreteCase) -> None:
    """A custom operator's backward pass reaches its three inputs, made on the device or moved there.

    The values are easy to follow by hand: the output is 391, and the squared error against 389 sends back 4.
    """
    image, vertical, horizontal = inputs = [np.zeros_like(value) for value in concrete.call.inputs.values()]
    image[0, 0, [25, 23], [25, 24]] = 1, 5
    vertical[0, [25, 23], 0, 0] = 2, 7
    horizontal[0, [25, 24], 0, 0] = 3, 11
    cotangents = {name: np.full_like(seed, 4) for name, seed in concrete.call.cotangents.items()}
    call = replace(concrete.call, inputs=dict(zip(concrete.call.inputs, inputs, strict=True)), cotangents=cotangents)
    assert_conforms(target.compare(target.open(concrete).run(call), replace(concrete, call=call)))


def _with_moved_inputs(plan: TargetPlan) -> list[Case]:
    names = plan.scope.moved_models or dict.fromkeys(case.subject.name for case in plan.models())
    return [case_of(name, variant=_MOVED) for name in names]


@cases(_with_moved_inputs, on="training")
def test_moved_inputs(target: LiveTarget, case: Case) -> None:
    """Inputs that are marked on another device and then moved get their gradients back, and the weights theirs."""
    assert_conforms(target.run(case))


@cases(lambda plan: [case_of(name, dtype) for name, dtype in plan.scope.trained_models], on="training")
@each("optimizer", _OPTIMIZERS)
@needs(Capability.STEP, Capability.WEIGHTS)
def test_optimizer_steps(target: LiveTarget, case: Case, concrete: ConcreteCase, optimizer: Optimizer) -> None:
    """Each step has a new batch, and is judged from the weights that the framework really had before it."""
    executor, weights, references = target.open(concrete), [concrete.params], []
    for step in range(_STEPS):
        batch = case.concrete(target.seed * _STEPS + step, target.spec.arithmetic).call
        call = replace(batch, wrt=concrete.graph.params)
        executor.step(call, optimizer)
        references.append(target.reference(replace(concrete, params=weights[-1], call=call)))
        weights.append(executor.read()[0])
        if any(
            name not in weights[-1] or weights[-1][name].shape != old.shape for name, old in concrete.params.items()
        ):
            fail("wrong-shape", f"after step {step + 1}, a read no longer has the model's weights")
    assert_conforms(judge_steps(weights, references, optimizer))


def _tracking(case: Case) -> list[Node]:
    """The batch norms that keep running statistics."""
    graph = case.blueprint.graph
    norms = (node for node in graph.nodes if node.op == "BatchNormalization")
    return [node for node in norms if all(name in graph.buffers for name in node.inputs[3:])]


@cases(lambda plan: [case for case in plan.models() if case.sample.training and _tracking(case)], on="statistics")
@needs(Capability.WEIGHTS)
def test_running_statistics(target: LiveTarget, case: Case, concrete: ConcreteCase, scope: Scope) -> None:
    """Each training pass updates them once. An inference pass then uses them, and leaves them alone."""
    executor, norms = target.open(concrete), _tracking(case)
    outputs = tuple(dict.fromkeys(str(node.inputs[0]) for node in norms))
    seen = replace(concrete, graph=replace(concrete.graph, outputs=outputs), call=replace(concrete.call, cotangents={}))
    reference, after = target.reference(seen), concrete.params
    inputs = [reference.widest(Key("outputs", str(node.inputs[0]))) for node in norms]
    for which in ("first", "second"):
        executor.run(concrete.call)
        before, after = after, executor.read()[0]
        pairs = zip(norms, inputs, strict=True)
        found = [each for node, x in pairs for each in judge_statistics(case.dtype, node, x, before, after)]
        mismatches, void = [m for each in found for m in each.mismatches], [n for each in found for n in each.void]
        assert_conforms(Comparison(mismatches, void), when=f"in the {which} training pass")
    if target.has(Capability.INFERENCE) and scope.inference:
        call = replace(concrete.call, training=False, cotangents={})
        assert_conforms(
            target.compare(executor.run(call), replace(concrete, params=after, call=call)), when="in inference"
        )
        final = executor.read()[0]
        changed = (compare(name, final[name], Tolerance.exactly(after[name])) for name in concrete.graph.buffers)
        assert_conforms(
            Comparison(list(filter(None, changed))), when="after an inference pass, which must not change it"
        )
