"""Eltwise adds its inputs to 0, so that a sum of negative zeros is positive."""

import tempfile

import caffe
import numpy as np

spec = caffe.NetSpec()
spec.a = caffe.layers.Input(shape={"dim": [1]})
spec.b = caffe.layers.Input(shape={"dim": [1]})
spec.y = caffe.layers.Eltwise(spec.a, spec.b)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.blobs["a"].data[...] = net.blobs["b"].data[...] = -0.0
seen = net.forward()["y"].item()
print("right", -0.0, "seen", seen)
assert np.signbit(seen)
