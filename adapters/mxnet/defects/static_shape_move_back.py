"""With static_shape, a block that is moved to another context and back no longer writes its weights' gradients."""

import mxnet as mx

net = mx.gluon.nn.Dense(1, in_units=1, use_bias=False)
net.initialize()
net.hybridize(inline_limit=0, static_alloc=True, static_shape=True)
for context in (mx.cpu(0), mx.cpu(1), mx.cpu(0)):
    net.collect_params().reset_ctx(context)
    with mx.autograd.record():
        y = net(mx.nd.full((1, 1), 3, context))
    y.backward()
seen = net.weight.grad().asnumpy().item()
print(f"right: 3.0; seen: {seen}")
assert seen != 0
