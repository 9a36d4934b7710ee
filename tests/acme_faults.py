"""Plants the same faults in the example device and the example compiler. Loaded by --preload, after either."""

import sys
import warnings

import torch

aten = torch.ops.aten


def without_tail(y):
    """As a kernel leaves it that writes only whole vectors of 16, once there is more than one."""
    if y.numel() > 16:
        y.masked_fill_(torch.arange(y.numel()).reshape(y.shape) >= y.numel() // 16 * 16, 0)
    return y


def as_if_contiguous(x):
    return x if 0 in x.stride() else x.as_strided(x.shape, torch.empty(x.shape).stride())


def tailless_asinh(x):
    return without_tail(x.asinh())


def strideless_sinh(x):
    return as_if_contiguous(x).sinh()


def lent_to_the_cpu(x):
    warnings.warn("The operator 'aten::atan' has no acme kernel and will fall back to run on the CPU", stacklevel=1)
    return x.atan()


if device := sys.modules.get("acme_device"):
    device.KERNELS["aten::asinh"] = tailless_asinh
    device.KERNELS["aten::sinh"] = strideless_sinh
    device.KERNELS["aten::leaky_relu_backward"] = lambda grad, x, _, is_result: aten.leaky_relu_backward(
        grad, x, 0.01, is_result
    )
    device.KERNELS["aten::atan"] = lent_to_the_cpu


def miscompile(graph):
    for node in graph.nodes:
        if node.target is aten.leaky_relu_backward.default:
            node.update_arg(2, 0.01)
        elif node.target is aten.atan.default:
            raise NotImplementedError(f"no lowering for {node.target}")
        node.target = {aten.asinh.default: tailless_asinh, aten.sinh.default: strideless_sinh}.get(
            node.target, node.target
        )


if compiler := sys.modules.get("acme_compiler"):
    compiler.PASSES.append(miscompile)
