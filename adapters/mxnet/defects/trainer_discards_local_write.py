"""A Trainer over two contexts silently undoes, at its next step, a write to one context's copy."""

import mxnet as mx

weight = mx.gluon.Parameter("w", shape=(1,))
weight.initialize(mx.init.One(), ctx=[mx.cpu(0), mx.cpu(1)])
trainer = mx.gluon.Trainer([weight], "sgd", {"learning_rate": 1.0})


def step_with_zero_gradient() -> None:
    with mx.autograd.record():
        losses = [0 * copy for copy in weight.list_data()]
    mx.autograd.backward(losses)
    trainer.step(1)


step_with_zero_gradient()
weight.data(mx.cpu(0))[:] = 7
step_with_zero_gradient()
seen = weight.data(mx.cpu(0)).asscalar()
print(f"right: 7.0; seen: {seen}")
assert seen != 1
