"""A root is a Power layer, which at -0 and -inf follows C's pow and not its sqrt."""

import tempfile

import caffe
import numpy as np

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1]})
spec.y = caffe.layers.Power(spec.x, power=0.5)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.blobs["x"].data[...] = -np.inf
seen = net.forward()["y"].item()
print("right", np.nan, "seen", seen)
assert np.isnan(seen)
