"""Of two layers with one name, loading gives the first the second's weights, and the second none."""

import tempfile
from pathlib import Path

import caffe

DEFINITION = """
layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 1 } } }
layer { name: "scale" type: "Scale" bottom: "x" top: "y" }
layer { name: "scale" type: "Scale" bottom: "y" top: "z" }
"""
with tempfile.TemporaryDirectory() as folder:
    definition, weights = str(Path(folder, "net.prototxt")), str(Path(folder, "net.caffemodel"))
    Path(definition).write_text(DEFINITION)
    saved, loaded = caffe.Net(definition, caffe.TEST), caffe.Net(definition, caffe.TEST)
    for layer, value in zip(list(saved.layers)[1:], (3, 7)):
        layer.blobs[0].data.fill(value)
    saved.save(weights)
    loaded.copy_from(weights)
seen = [layer.blobs[0].data.item() for layer in list(loaded.layers)[1:]]
print(f"right: [3.0, 7.0]; seen: {seen}")
assert seen == [3, 7]
