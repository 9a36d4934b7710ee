"""Gluon's LogisticLoss is NaN, and not 0, for an infinite score on the right side."""

import mxnet as mx
import numpy as np

seen = mx.gluon.loss.LogisticLoss()(mx.nd.array([[np.inf]]), mx.nd.array([[1.0]])).asscalar()
print("right", 0, "seen", seen)
assert seen == 0
