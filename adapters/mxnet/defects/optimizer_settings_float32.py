"""In float64, the optimizers' kernels round the learning rate and their other settings to float32."""

import mxnet as mx

weight, gradient = (mx.nd.array([value], dtype="float64") for value in (0, -1))
seen = mx.nd.sgd_update(weight, gradient, lr=0.004).asscalar()
print(f"right: 0.004; seen: {seen}")
assert not 1e-12 < abs(seen / 0.004 - 1) < 1e-5
