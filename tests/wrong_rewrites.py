"""A `torch.compile` backend, `rewriting`, whose optimizations are each wrong in a corner.

Each fault needs two operations, a write or a second call, so no check of one operator meets it.

    PYTHONPATH=tests dlconform search --minutes 5 --preload torch=wrong_rewrites --compiler rewriting \
        --target torch/cpu/rewriting
"""

import os

import torch
import torch.nn.functional as F
from functorch.compile import make_boxed_func
from torch._dynamo import register_backend
from torch._dynamo.backends.common import aot_autograd
from torch.fx import Node

aten = torch.ops.aten
REWRITES = {}
"""Each takes a graph and one of its nodes."""
OF_CALLS = ("stale_scalar", "symbolic_mean", "fresh_mask")
ENABLED = set(filter(None, os.environ.get("WRONG_REWRITES", "").split(",")))
"""Empty for all."""


def rewrite(function):
    REWRITES[function.__name__] = function
    return function


def is_on(name):
    return not ENABLED or name in ENABLED


def calls(node, *targets):
    return isinstance(node, Node) and node.target in targets


def shape(node):
    return tuple(map(str, node.meta["val"].shape))


def replace(graph, node, target, *args):
    with graph.inserting_before(node):
        new = graph.call_function(target, args)
    new.meta = node.meta
    node.replace_all_uses_with(new)


@rewrite
def transposes_cancel(graph, node):
    """Only if the second undoes the first."""
    inner, kinds = node.args[0], (aten.transpose.int, aten.permute.default)
    if calls(node, *kinds) and calls(inner, *kinds) and shape(node) == shape(inner.args[0]):
        replace(graph, node, aten.clone.default, inner.args[0])


@rewrite
def slices_merge(graph, node):
    """The second start counts in steps of the first slice."""
    inner = node.args[0]
    if calls(node, aten.slice.Tensor) and calls(inner, aten.slice.Tensor) and inner.args[4:] and not node.args[4:]:
        (x, axis, start, _, step), size = inner.args, node.meta["val"].shape[inner.args[1]]
        if axis == node.args[1] and all(type(each) is int for each in (start, node.args[2], size)):
            start += node.args[2]
            replace(graph, node, aten.slice.Tensor, x, axis, start, start + (size - 1) * step + 1, step)


@rewrite
def common_subexpressions(graph, node):
    """Two reductions of one tensor may be along different axes."""
    if calls(node, aten.sum.dim_IntList, aten.mean.dim, aten.amax.default, aten._softmax.default):
        for other in node.args[0].users:
            if other < node and other.target == node.target and shape(other) == shape(node):
                replace(graph, node, aten.clone.default, other)
                break


@rewrite
def padding_folds_into_pooling(graph, node):
    """A pool pads with minus infinity."""
    inner = node.args[0]
    if calls(node, aten.max_pool2d_with_indices.default) and calls(inner, aten.constant_pad_nd.default):
        replace(graph, inner, aten.constant_pad_nd.default, *inner.args[:2], -1e4)


@rewrite
def scaling_leaves_a_maximum(graph, node):
    """Only a positive factor may."""
    inner = node.args[0]
    if calls(node, aten.amax.default) and calls(inner, aten.mul.Tensor) and type(inner.args[1]) is float:
        with graph.inserting_before(node):
            peak = graph.call_function(aten.amax.default, (inner.args[0], *node.args[1:]))
        replace(graph, node, aten.mul.Tensor, peak, inner.args[1])


@rewrite
def sum_of_a_broadcast(graph, node):
    """It is the tensor times the number of copies."""
    inner = node.args[0]
    if calls(node, aten.sum.dim_IntList) and calls(inner, aten.expand.default):
        replace(graph, node, aten.mean.dim, *node.args)


@rewrite
def concatenation_of_a_split(graph, node):
    """Only in the parts' own order."""
    if calls(node, aten.cat.default):
        parts = {part.args[0] for part in node.args[0] if part.op == "call_function" and part.args}
        (split, *others) = parts or [None]
        is_one_split = calls(split, aten.split.Tensor, aten.split_with_sizes.default) and not others
        if is_one_split and shape(split.args[0]) == shape(node):
            replace(graph, node, aten.clone.default, split.args[0])


@rewrite
def casts_cancel(graph, node):
    """A cast to integers loses the fraction."""
    inner, cast = node.args[0], aten._to_copy.default
    if calls(node, cast) and calls(inner, cast) and node.meta["val"].dtype == inner.args[0].meta["val"].dtype:
        replace(graph, node, aten.clone.default, inner.args[0])


@rewrite
def write_comes_early(graph, node):
    """A write to an input must wait for the reads of its old values."""
    if calls(node, aten.copy_.default) and node.args[0].op == "placeholder":
        written, update = node.args
        needed = {update}
        for each in reversed(graph.nodes):
            needed.update(each.all_input_nodes if each in needed else ())
        for reader in [user for user in written.users if user is not node and user not in needed and user < update]:
            if all(user > update for user in reader.users):
                update.append(reader)
                reader.replace_input_with(written, update)
                break


@rewrite
def write_through_a_view_is_lost(graph, node):
    """The input is what a strided view writes to."""
    if calls(node, aten.copy_.default) and calls(node.args[1], aten.slice_scatter.default) and node.args[1].args[5:]:
        node.args = (node.args[0], node.args[0])


def lower(module, example_inputs):
    graph = module.graph
    for name in filter(is_on, REWRITES):
        for node in [node for node in graph.nodes if node.op == "call_function" and node.args]:
            REWRITES[name](graph, node)
    module.recompile()
    return make_boxed_func(module.forward)


def as_it_is(module, example_inputs):
    return make_boxed_func(module.forward)


_compile = aot_autograd(fw_compiler=lower, bw_compiler=as_it_is, keep_inference_input_mutations=True)


def with_two_masks(x, p, training):
    """Draws the mask again for the backward pass, to save the memory that keeping it takes."""
    again = F.dropout(x, p, training)
    return F.dropout(x.detach(), p, training) + (again - again.detach())


def keeping(compiled, positions):
    """Goes on using the Python floats of its first call, as a kernel with constants in its code does."""
    first = {}

    def call(*arguments):
        return compiled(*(first.setdefault(at, x) if at in positions else x for at, x in enumerate(arguments)))

    return call


@register_backend
def rewriting(module, example_inputs):
    nodes = list(module.graph.nodes)
    for node in nodes if is_on("fresh_mask") else ():
        if calls(node, F.dropout) and node.args[2] and node.args[0].op != "placeholder":
            node.target = with_two_masks
    for node in nodes if is_on("symbolic_mean") else ():
        # The kernel for symbolic sizes, which only a second call gets, miscounts a mean's elements.
        if "mean" in str(node.target) and not isinstance(node.args[0].meta["example_value"].numel(), int):
            with module.graph.inserting_after(node):
                scaled = module.graph.call_function(torch.mul, (node, 1.25))
            node.replace_all_uses_with(scaled, lambda user, scaled=scaled: user is not scaled)
    module.recompile()
    compiled = _compile(module, example_inputs)
    inputs = [node for node in nodes if node.op == "placeholder"]
    floats = [at for at, node in enumerate(inputs) if any(user.target == "item" for user in node.users)]
    return keeping(compiled, floats) if floats and is_on("stale_scalar") else compiled
