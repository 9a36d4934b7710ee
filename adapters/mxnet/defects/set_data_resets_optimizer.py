"""With two contexts, set_data on any parameter silently clears the optimizer's state for all."""

import mxnet as mx


def train(contexts: "list[mx.Context]") -> float:
    weight, other = (mx.gluon.Parameter(name, shape=(1,)) for name in "wv")
    for parameter in (weight, other):
        parameter.initialize(mx.init.Zero(), ctx=contexts)
    trainer = mx.gluon.Trainer([weight, other], "sgd", {"learning_rate": 1.0, "momentum": 0.5})
    for _ in range(2):
        with mx.autograd.record():
            losses = [weight.data(context) + other.data(context) for context in contexts]
        mx.autograd.backward(losses)
        trainer.step(len(contexts))
        other.set_data(mx.nd.zeros(1))
    return float(weight.data(contexts[0]).asscalar())


right, seen = train([mx.cpu(0)]), train([mx.cpu(0), mx.cpu(1)])
print(f"right: {right}; seen: {seen}")
assert (right, seen) != (-2.5, -2)
