"""The gradient of an LSTM's exposed last state is dropped, though that state equals its last output."""

import tempfile

import caffe

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1, 1, 1]})
spec.cont = caffe.layers.Input(shape={"dim": [1, 1]})
spec.h0, spec.c0 = caffe.layers.Input(shape={"dim": [1, 1, 1]}, ntop=2)
settings = {"num_output": 1, "expose_hidden": True, "weight_filler": {"value": 1}}
spec.y, spec.h, spec.c = caffe.layers.LSTM(spec.x, spec.cont, spec.h0, spec.c0, recurrent_param=settings, ntop=3)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
gradients = []
for seeded in ("y", "h"):
    net.forward()
    for top in ("y", "h"):
        net.blobs[top].diff[...] = top == seeded
    net.backward()
    gradients.append(net.blobs["x"].diff.item())
right, seen = gradients
print("right", right, "seen", seen)
assert seen == right
