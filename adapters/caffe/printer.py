"""Prints a case as a pycaffe script."""

from __future__ import annotations

from dlconform.adapter import Printer, Script, require

from .plan import Plan, prototxt


class CaffePrinter(Printer):
    imports = {"caffe": "import caffe"}

    def tensor(self, values: str, dtype: str) -> str:
        return f"np.ravel({values})"

    def dtype(self, name: str) -> str:
        return f"np.{name}"

    def write(self, script: Script) -> str:
        call, plan = script.call, Plan(script.graph, script.table, script.call.training)
        require(not plan.places, "weights that Caffe keeps in another order are not printed")
        labels = {layer["top"][0]: layer["name"] for layer in plan.layers}

        def blob(name: str) -> str:
            if name in plan.weights:
                top, position = plan.weights[name]
                return f"net.params[{labels[top]!r}][{position}]"
            return f"net.blobs[{plan.outputs.get(name, name)!r}]"

        if script.target.hardware:
            script.lines += [f"caffe.set_device({script.target.device.partition(':')[2]})", "caffe.set_mode_gpu()"]
        fields = [prototxt({"force_backward": plan.forced}), *(prototxt({"layer": layer}) for layer in plan.layers)]
        script.lines += [
            *('DEFINITION = r"""', *fields, '"""'),
            "with tempfile.NamedTemporaryFile('w') as file:",
            "    print(DEFINITION, file=file, flush=True)",
            f"    net = caffe.Net(file.name, caffe.{'TRAIN' if call.training else 'TEST'})",
            *(f"net.params[{each['name']!r}][2].data[...] = 1" for each in plan.layers if each["type"] == "BatchNorm"),
            *(f"{blob(name)}.data.flat = {script.tensor(array)}" for name, array in call.inputs.items()),
        ]
        if call.prefill is not None:
            script.lines += [f"{blob(name)}.diff[...] = {call.prefill}" for name in call.wrt]
            script.lines += [] if call.accumulate else ["net.clear_param_diffs()"]
        passes = ["net.forward()"]
        if call.cotangents:
            passes += [f"{blob(name)}.diff.flat = {script.tensor(array)}" for name, array in call.cotangents.items()]
            passes.append("net.backward()")
        repeated = [f"for _ in range({call.passes}):", *(f"    {line}" for line in passes)]
        script.lines += repeated if call.passes > 1 else passes
        field, name = script.wanted
        tensor = f"{blob(name)}.{'diff' if field == 'gradients' else 'data'}"
        return f"{tensor}.reshape({script.graph.shapes[name]})" if name in plan.weights else tensor
