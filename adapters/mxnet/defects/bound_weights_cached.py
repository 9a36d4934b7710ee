"""An executor without gradients goes on with the weights of its first forward pass, whatever is written to them."""

import mxnet as mx

layer = mx.sym.FullyConnected(mx.sym.var("x"), mx.sym.var("w"), num_hidden=2, no_bias=True)
executor = layer.bind(mx.cpu(), {"x": mx.nd.ones((2, 2)), "w": mx.nd.ones((2, 2))})
executor.forward()[0].wait_to_read()
executor.copy_params_from({"w": mx.nd.full((2, 2), 5)})
seen = executor.forward()[0].asnumpy()[0, 0]
print(f"right: 10.0; seen: {seen}")
assert seen != 2
