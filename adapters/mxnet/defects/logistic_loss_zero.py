"""Gluon's losses on logits have a wrong gradient at a logit of exactly 0."""

import mxnet as mx
from mxnet import autograd, gluon

seen = []
for loss in (gluon.loss.SigmoidBinaryCrossEntropyLoss(), gluon.loss.LogisticLoss()):
    x = mx.nd.zeros((1, 1))
    x.attach_grad()
    with autograd.record():
        y = loss(x, mx.nd.ones((1, 1)))
    y.backward()
    seen.append(x.grad.asnumpy().item())
print("right", [-0.5, -0.5], "seen", seen)
assert seen == [-0.5, -0.5]
