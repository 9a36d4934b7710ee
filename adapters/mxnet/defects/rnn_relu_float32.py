"""A float64 RNN with ReLU rounds its states to float32."""

import mxnet as mx

x, state = mx.nd.full((1, 1, 1), 0.1, dtype="float64"), mx.nd.zeros((1, 1, 1), dtype="float64")
weights = mx.nd.array([1, 0, 0, 0], dtype="float64")
seen = mx.nd.RNN(x, weights, state, state_size=1, num_layers=1, mode="rnn_relu").asnumpy().item()
print("right", 0.1, "seen", seen)
assert seen == 0.1
