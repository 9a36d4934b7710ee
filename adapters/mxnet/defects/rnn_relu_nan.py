"""An RNN with the activation relu turns a NaN into 0."""

import mxnet as mx
import numpy as np

x, weights, state = mx.nd.full((1, 1, 1), np.nan), mx.nd.ones(4), mx.nd.zeros((1, 1, 1))
seen = mx.nd.RNN(x, weights, state, state_size=1, num_layers=1, mode="rnn_relu").asscalar()
print("right", np.nan, "seen", seen)
assert np.isnan(seen)
