"""bind takes two variables of one name, gives both one array, and keeps the gradient of only one."""

import mxnet as mx

total = 2 * mx.sym.var("w") + 7 * mx.sym.var("w")
executor = total.bind(mx.cpu(), args={"w": mx.nd.ones(1)}, args_grad={"w": mx.nd.zeros(1)})
executor.forward(is_train=True)
executor.backward(mx.nd.ones(1))
seen = executor.grad_arrays[0].asscalar()
print(f"right: 9.0, or an error; seen: {seen}")
assert seen not in (2, 7)
