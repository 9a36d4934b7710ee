"""ELU computes exp(x) - 1, which cancels just below 0."""

import tempfile

import caffe

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1]})
spec.y = caffe.layers.ELU(spec.x)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.blobs["x"].data[...] = -1e-8
seen = net.forward()["y"].item()
print("right", -1e-8, "seen", seen)
assert abs(seen + 1e-8) < 1e-12
