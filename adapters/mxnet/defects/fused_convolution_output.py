"""An executor without gradients fuses a convolution with the next layer, although its own result is an output too."""

import mxnet as mx

convolved = mx.sym.Convolution(mx.sym.var("x"), mx.sym.var("w"), kernel=(1, 1), num_filter=1, no_bias=True)
both = mx.sym.Group([mx.sym.Activation(convolved, act_type="relu"), convolved])
executor = both.bind(mx.cpu(), {"x": mx.nd.ones((1, 1, 2, 2)), "w": mx.nd.full((1, 1, 1, 1), -3)})
seen = executor.forward()[1].asnumpy().flat[0]
print(f"right: -3.0; seen: {seen}")
assert seen != 0
