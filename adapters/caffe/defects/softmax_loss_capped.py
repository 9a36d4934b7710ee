"""SoftmaxWithLoss takes the logarithm of a clamped probability, so no loss exceeds 87.34."""

import tempfile

import caffe

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1, 2]})
spec.label = caffe.layers.Input(shape={"dim": [1]})
spec.y = caffe.layers.SoftmaxWithLoss(spec.x, spec.label)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.blobs["x"].data[...] = [-60, 60]
seen = net.forward()["y"].item()
print("right", 120.0, "seen", seen)
assert seen > 119
