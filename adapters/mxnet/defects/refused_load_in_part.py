"""A load_parameters that raises has already overwritten the weights before the one that it refuses."""

import contextlib
import tempfile

import mxnet as mx

layer = mx.gluon.nn.Dense(1, in_units=1)
layer.initialize(mx.init.Constant(3))
with tempfile.NamedTemporaryFile() as file, contextlib.suppress(AssertionError):
    mx.nd.save(file.name, {"weight": mx.nd.array([[7]]), "bias": mx.nd.zeros(2)})
    layer.load_parameters(file.name)
    raise SystemExit("it was not refused")
seen = layer.weight.data().asnumpy().item()
print(f"right: 3.0; seen: {seen}")
assert seen != 7
