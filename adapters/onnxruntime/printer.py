"""Prints a case as an ONNX model in text form, and the session that runs it."""

from __future__ import annotations

import onnx

from dlconform.adapter import EMULATED, Printer, Script, require

from .executor import split_inputs
from .model import Model
from .targets import LEVELS, provider_of, settings_of


class OnnxRuntimePrinter(Printer):
    imports = {
        "onnx": "import onnx",
        "ort": "import os\n\nos.environ['ORT_DISABLE_TELEMETRY'] = '1'\nimport onnxruntime as ort",
    }
    modes = LEVELS

    def tensor(self, values: str, dtype: str) -> str:
        return f"np.array({values}, {self.dtype(dtype)})"

    def dtype(self, name: str) -> str:
        return f"np.{'bool_' if name == 'bool' else name}"

    def write(self, script: Script) -> str:
        field, wanted = script.wanted
        dtypes = {script.graph.dtype, *(node.attrs.get("to") for node in script.graph.nodes)}
        require(dtypes.isdisjoint(EMULATED) and field == "outputs", "only outputs that NumPy can hold are printed")
        model, target = Model(script.graph, script.table, script.call.training), script.target
        fed, weights = split_inputs(script.graph, script.call, target)
        feeds = ", ".join(f"{name!r}: {script.tensor(array)}" for name, array in fed.items())
        script.lines += [
            f'model = onnx.parser.parse_model("""\n{onnx.printer.to_text(model.proto(fed, {}))}\n""")',
            *(
                f"model.graph.initializer.append(onnx.numpy_helper.from_array({script.tensor(array)}, {name!r}))"
                for name, array in weights.items()
            ),
            "options = ort.SessionOptions()",
            f"options.graph_optimization_level = ort.GraphOptimizationLevel.{LEVELS[target.mode]}",
            *(f"options.add_session_config_entry{setting!r}" for setting in settings_of(target).items()),
            f"session = ort.InferenceSession(model.SerializeToString(), options, [{provider_of(target)!r}])",
        ]
        return f"session.run([{model.names[wanted]!r}], {{{feeds}}})[0]"
