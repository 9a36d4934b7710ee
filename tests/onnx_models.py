"""Small ONNX models for the tests: written as text, or exported by torch when this file is run."""

import sys

import numpy as np
import onnx
import onnx.parser


def function(text, opset=18):
    """A local function of the domain `mine`, to follow a graph's text."""
    return f' <domain: "mine", opset_import: ["": {opset}, "mine": 1]> {text}'


def parsed(graph, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "mine": 1]> net {graph}')
    arrays = {name: np.asarray(values, np.float32) for name, values in weights.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def perceptron():
    """With a dynamic batch, and names that are no identifiers."""
    rng = np.random.default_rng(0)
    model = parsed(
        "(float[batch, 4] x) => (float[batch, 2] y) { h = MatMul(x, w) t = Tanh(h) y = MatMul(t, v) }",
        w=rng.normal(size=(4, 3)),
        v=rng.normal(size=(3, 2)),
    )
    model.graph.initializer[0].name = model.graph.node[0].input[1] = "fc.0/weight:0"
    for node, name in zip(model.graph.node, ("/fc.0/MatMul", "/act/Tanh", "class"), strict=True):
        node.name = name
    return model


def nested(depth, calls):
    """Local functions, each of which calls the one before."""
    bodies = ["b = Relu(a)", *(calls.format(f"mine.F{level}") for level in range(depth))]
    functions = "".join(function(f"F{level} (a) => (b) {{ {body} }}") for level, body in enumerate(bodies))
    return parsed(f"(float[2] x) => (float[2] y) {{ y = mine.F{depth}(x) }}" + functions)


def detector():
    """A pyramid of nearest resizes, and the row and the column of its best scores."""
    nearest = 'Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
    return parsed(
        f"""(float[1, 1, 12, 14] x) => (float[1, 3] y, int64[1, 3] column, float[1, 1, 4, 46] wide) {{
        k = Constant<value_ints = [3]>()  width = Constant<value_int = 14>()
        gain = Constant<value_floats = [1.0, 2.0, 3.0]>()
        small = {nearest}(x, "", third)  wide = {nearest}(small, "", stretch)
        flat = Flatten(small)  best, at = TopK(flat, k)
        row = Div(at, width)  start = Mul(row, width)  column = Sub(at, start)
        height = Cast<to = 1>(row)  both = Add(best, height)  y = Mul(both, gain) }}""",
        third=[1, 1, 1 / 3, 1],
        stretch=[1, 1, 1, 46 / 14],
    )


def export(folder):
    """A residual network and a transformer, each with an input and torch's own output for it."""
    import torch
    from torch import nn

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
            self.block = nn.Sequential(nn.BatchNorm2d(4), nn.ReLU6(), nn.Conv2d(4, 4, 3, padding=1))
            self.head = nn.Sequential(nn.Dropout(), nn.Linear(4, 5))

        def forward(self, x):
            x = self.stem(x)
            return self.head((x + self.block(x)).mean((2, 3)).view(x.shape[0], -1))

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.words = nn.Embedding(30, 8)
            self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)

        def forward(self, x):
            later = torch.triu(torch.full((x.shape[1], x.shape[1]), float("-inf")), 1)
            return self.layer(self.words(x), src_mask=later)

    torch.manual_seed(0)
    for name, net, x, opset in (
        ("residual", Residual(), torch.randn(2, 3, 12, 12), 11),
        ("transformer", Transformer(), torch.randint(30, (2, 6)), 14),
    ):
        names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
        torch.onnx.export(net.eval(), (x,), f"{folder}/{name}.onnx", dynamo=False, opset_version=opset, **names)
        np.savez(f"{folder}/{name}.npz", x=x.numpy(), y=net(x).detach().numpy())


if __name__ == "__main__":
    export(sys.argv[1])
