"""In float64, BatchNorm updates its running statistics with a momentum that is rounded to float32."""

import mxnet as mx

x, gamma, beta, mean, var = (mx.nd.array(v, dtype="float64") for v in ([[7], [13]], [1], [0], [0], [1]))
x.attach_grad()
with mx.autograd.record():
    y = mx.nd.BatchNorm(x, gamma, beta, mean, var, momentum=0.9, fix_gamma=False)
y.backward()
mx.nd.waitall()
seen = mean.asscalar()
print(f"right: 1.0; seen: {seen}")
assert not 1e-12 < abs(seen - 1) < 1e-5
