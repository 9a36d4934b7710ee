"""PReLU, which is documented for two axes or more, aborts on five."""

import subprocess
import sys

PROGRAM = """
import tempfile
import caffe

spec = caffe.NetSpec()
spec.x = caffe.layers.Input(shape={"dim": [1, 2, 2, 2, 2]})
spec.y = caffe.layers.PReLU(spec.x)
with tempfile.NamedTemporaryFile("w") as file:
    print(spec.to_proto(), file=file, flush=True)
    caffe.Net(file.name, caffe.TRAIN).forward()
"""
done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
print("right exit status 0, seen", done.returncode)
assert "Cannot use legacy accessors" not in done.stderr
