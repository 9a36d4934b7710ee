"""With MKLDNN switched off, the RNN operator fails an internal check."""

import importlib
import os

os.environ["MXNET_MKLDNN_ENABLED"] = "0"
mx = importlib.import_module("mxnet")

layer = mx.gluon.rnn.LSTM(1)
layer.initialize()
error = None
try:
    layer(mx.nd.zeros((1, 1, 1))).asnumpy()
except mx.MXNetError as raised:
    error = raised
assert error is None, f"should give 0, and raises: {error}"
