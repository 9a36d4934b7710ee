"""An executor without gradients folds batch norm into a convolution, and then ignores is_train=True."""

import mxnet as mx

convolved = mx.sym.Convolution(mx.sym.var("x"), mx.sym.var("w"), kernel=(1, 1), num_filter=1, no_bias=True)
normalized = mx.sym.BatchNorm(convolved, *map(mx.sym.var, ("scale", "shift", "mean", "variance")))
arrays = {"x": mx.nd.full((2, 1, 2, 2), 5), "w": mx.nd.ones((1, 1, 1, 1))}
arrays.update(scale=mx.nd.ones(1), shift=mx.nd.zeros(1), mean=mx.nd.zeros(1), variance=mx.nd.ones(1))
seen = normalized.bind(mx.cpu(), arrays, aux_states=arrays).forward(is_train=True)[0].asnumpy().flat[0]
print(f"right: 0.0; seen: {seen}")
assert abs(seen) < 0.01
