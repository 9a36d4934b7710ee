"""ReLU of -inf is NaN, since it multiplies the negative part by a slope of 0."""

import tempfile

import caffe
import numpy as np

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1]})
spec.y = caffe.layers.ReLU(spec.x)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.blobs["x"].data[...] = -np.inf
seen = net.forward()["y"].item()
print("right", 0, "seen", seen)
assert seen == 0
