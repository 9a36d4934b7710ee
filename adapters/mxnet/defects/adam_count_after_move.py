"""After reset_ctx to another device number, Adam keeps its moments but counts its steps from one again."""

import mxnet as mx

weight = mx.gluon.Parameter("w", shape=(1,))
weight.initialize(mx.init.Zero(), ctx=mx.cpu(0))
trainer = mx.gluon.Trainer([weight], "adam", {"learning_rate": 1.0})
for context in (mx.cpu(0), mx.cpu(1)):
    weight.reset_ctx(context)
    with mx.autograd.record():
        loss = 1 * weight.data()
    loss.backward()
    trainer.step(1)
seen = weight.data().asscalar()
print(f"right: -2.0; seen: {seen}")
assert abs(seen + 2) <= 0.01
