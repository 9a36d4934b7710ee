"""A Flatten after a Reshape passes no gradient on."""

import tempfile

import caffe

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1, 6]})
spec.grid = caffe.layers.Reshape(spec.x, shape={"dim": [1, 2, 3]})
spec.y = caffe.layers.Flatten(spec.grid)
with tempfile.NamedTemporaryFile("w") as file:
    print("force_backward: true", spec.to_proto(), file=file, flush=True)
    net = caffe.Net(file.name, caffe.TRAIN)
net.forward()
net.blobs["y"].diff[...] = 2
net.backward()
seen = net.blobs["x"].diff.ravel().tolist()
print("right", [2.0] * 6, "seen", seen)
assert any(seen)
