"""The gradient of x ** 3 at 0 is NaN, since Power divides its output by its input."""

import tempfile

import caffe

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1]})
spec.y = caffe.layers.Power(spec.x, power=3)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.forward()
net.blobs["y"].diff[...] = 1
net.backward()
seen = net.blobs["x"].diff.item()
print("right", 0.0, "seen", seen)
assert seen == 0
