"""Max pooling's backward pass writes before its channel for a window of NaN, which can corrupt the heap."""

import tempfile

import caffe
import numpy as np

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1, 2, 2, 2]})
spec.y = caffe.layers.Pooling(spec.x, kernel_size=2)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.blobs["x"].data[0] = [[[4, 3], [2, 1]], np.full((2, 2), np.nan)]
net.forward()
seen = net.backward(y=np.ones((1, 2, 1, 1), np.float32))["x"][0, 0].tolist()
print("the first channel's gradient: right", [[1, 0], [0, 0]], "seen", seen)
assert seen == [[1, 0], [0, 0]]
