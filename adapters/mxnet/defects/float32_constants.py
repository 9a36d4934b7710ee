"""In float64, GELU, SELU, PReLU, softrelu, bilinear resizing and the special functions use float32 constants or
arithmetic."""

import math

import mxnet as mx

x = mx.nd.array([0.7], dtype="float64")
x.attach_grad()
with mx.autograd.record():
    y = mx.nd.erf(x)
y.backward()
ramp = mx.nd.array([[[[0, 1]]]], dtype="float64")
pairs = {
    "erf'": (2 / math.sqrt(math.pi) * math.exp(-0.49), x.grad),
    "gelu": (0.35 * (1 + math.erf(0.7 / math.sqrt(2))), mx.nd.LeakyReLU(x, act_type="gelu")),
    "selu": (0.7 * 1.0507009873554805, mx.nd.LeakyReLU(x, act_type="selu")),
    "prelu": (-0.49, mx.nd.LeakyReLU(-x.reshape(1, 1), x, act_type="prelu")[0]),
    "softrelu": (21 + math.exp(-21), mx.nd.Activation(x * 30, act_type="softrelu")),
    "resize": (1 / 3, mx.nd.contrib.BilinearResize2D(ramp, height=1, width=4)[0, 0, 0, 1]),
}
for name, (right, seen) in pairs.items():
    print(name, "right", right, "seen", seen.asscalar())
assert any(math.isclose(right, seen.asscalar(), rel_tol=1e-12) for right, seen in pairs.values())
