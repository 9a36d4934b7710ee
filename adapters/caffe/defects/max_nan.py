"""Max pooling and the element-wise maximum skip a NaN."""

import tempfile

import caffe
import numpy as np

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1, 1, 2, 2]})
spec.y = caffe.layers.Pooling(spec.x, kernel_size=2)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.blobs["x"].data[...] = [[1, np.nan], [3, 2]]
seen = net.forward()["y"].item()
print("right", np.nan, "seen", seen)
assert np.isnan(seen)
