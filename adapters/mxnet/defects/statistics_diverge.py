"""Over two contexts, BatchNorm's running statistics drift apart, and one input gets two predictions."""

import mxnet as mx

contexts = [mx.cpu(0), mx.cpu(1)]
norm = mx.gluon.nn.BatchNorm(in_channels=1)
norm.initialize(ctx=contexts)
trainer = mx.gluon.Trainer(norm.collect_params(), "sgd")
shares = mx.gluon.utils.split_and_load(mx.nd.array([[0], [2], [10], [12]]), contexts)
for _ in range(2):
    with mx.autograd.record():
        outputs = [norm(share) for share in shares]
    mx.autograd.backward(outputs)
    trainer.step(4)
first, second = (norm(mx.nd.zeros((1, 1), context)).asnumpy().item() for context in contexts)
print(f"right: equal predictions; seen: {first} and {second}")
assert abs(first - second) <= 0.1
