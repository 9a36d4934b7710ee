"""The text of a failure's script. Each kind ends in an assertion that fails while the fault is there."""

import base64
import math
import textwrap
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dlconform._backends import wire
from dlconform._backends.discovery import implementations_for
from dlconform._backends.target import BackendTarget
from dlconform._backends.tracing import number_source
from dlconform._compare.wording import sentence
from dlconform._model.graph import Shape
from dlconform._model.mismatch import Deviation, Mismatch
from dlconform._model.paths import anonymous

Calls = Sequence[tuple[int, str, Sequence[Any]]]
"""Each call into a framework, as executor, method and arguments."""
_MOST_BYTES = 2**16


def heading(title: str, target: BackendTarget, mismatch: Mismatch) -> list[str]:
    """Comments, in which no text can end the line."""
    package, version = next(iter(target.backend.versions.items()))
    where = ", ".join(filter(None, [f"{package} {version}", target.name, target.spec.hardware]))
    texts = [f"{where}: {anonymous(sentence(mismatch)).partition(chr(10))[0][:300]}", f"Found by dlconform in {title}"]
    return [f"# {line}" for text in texts for line in textwrap.wrap(text.encode("unicode_escape").decode(), 118)]


def assertion(mismatch: Mismatch, dtype: str, shape: Shape) -> list[str]:
    """The last lines, about the tensor `actual`. `dtype` is source for its right dtype, and `shape` its right shape."""
    label = "".join(each if each.isascii() and each not in '{}"\\' and each >= " " else "?" for each in mismatch.tensor)
    if mismatch.deviation:
        return _on_value(label, mismatch.deviation)
    if mismatch.diagnosis == "missing-gradient":
        return [f'assert actual is not None, "{label} is None"']
    if mismatch.dtype:
        return [f"assert actual.dtype == {dtype}, actual.dtype"]
    return [f"assert tuple(actual.shape) == {shape}, actual.shape"]


def _on_value(label: str, deviation: Deviation) -> list[str]:
    (low, high), index = deviation.allowed, ", ".join(map(str, deviation.index))
    kind = "int" if isinstance(deviation.expected, int) else "float"
    value, label = (f"{kind}(actual[{index}])", f"{label}[{index}]") if index else (f"{kind}(actual)", label)
    if deviation.tied and deviation.mask is not None:
        tied = [tuple(each) for each in np.argwhere(deviation.mask).tolist()]
        value, label = f"sum(float(actual[index]) for index in {tied})", f"the sum of {label} and its ties"
    budget = (high - low) / 2
    if deviation.actual == deviation.expected == 0:
        right, condition = repr(deviation.expected), f'repr(value) == "{deviation.expected}"'
    elif deviation.subgradients:
        right = "between {:.4g} and {:.4g}".format(*deviation.subgradients)
        condition = f"{low!r} <= value <= {high!r}"
    else:
        sized = 0 < budget < math.inf and math.isfinite(deviation.expected)
        expected = round(deviation.expected, 2 - math.floor(math.log10(budget))) if sized else deviation.expected
        right, source = repr(expected + 0), number_source(abs(expected))
        condition = "value != value" if math.isnan(expected) else f"value == {number_source(expected)}"
        condition = f"abs(value {'-+'[expected < 0]} {source}) <= {budget:.2g}" if sized else condition
    return [f"value = {value}", f'assert {condition}, f"{label} is {{value}}, should be {right}"']


def standalone(comments: Sequence[str], head: Sequence[str], body: Sequence[str], crashes: bool) -> str:
    """A crash happens in a child, since `git bisect run` gives up when a script dies of a signal."""
    lines = [*head, "", *([""] if body[0].startswith("def ") else []), *body]
    if crashes:
        program = "\n".join(lines).replace("\\", "\\\\").replace("'''", "\\'\\'\\'")
        lines = [
            *("import subprocess", "import sys", "", f"PROGRAM = '''\n{program}\n'''"),
            'status = subprocess.run([sys.executable, "-c", PROGRAM]).returncode',
            'assert status == 0, f"the exit status is {status}"',
        ]
    return "\n".join([*comments, *lines, ""])


def replaying(
    comments: Sequence[str], target: BackendTarget, calls: Calls, fault: Mapping[str, Any], python: str
) -> str:
    """Empty if the tensors are too large to write down. `python` is the interpreter that the user chose, if any."""
    stored = wire.encode({"calls": calls, "fault": dict(fault)})
    if len(stored) > _MOST_BYTES:
        return ""
    arguments = [ascii(target.name), "CASE", *([f"python={python!a}"] if python else [])]
    if operators := implementations_for(target.backend.name):
        arguments.append(f"operators={ {op: tuple(each[:2]) for op, each in operators.items()}!a}")
    arguments += [f"preload={target.backend.modules!a}"] if target.backend.modules else []
    arguments += [f"compiler={target.spec.compiler!a}"] if target.spec.compiler in target.backend.compilers else []
    lines = ["from dlconform import replay", "", f'CASE = "{base64.b64encode(zlib.compress(stored, 1)).decode()}"', ""]
    return "\n".join([*comments, *lines, f'assert not replay({", ".join(arguments)}), "the fault is still there"', ""])


def fault_of(mismatch: Mismatch, answer: Any, index: int | None = None) -> dict[str, Any]:
    """What `replay` looks for in `answer`, which is the last call's result, or its item `index`."""
    if mismatch.error:
        return {"index": None, "error": True}
    if mismatch.key is None:
        return {"index": index, "answer": answer}
    fault: dict[str, Any] = {"index": index, "key": tuple(mismatch.key), "tensor": mismatch.tensor}
    if deviation := mismatch.deviation:
        return fault | {"element": deviation.index, "tied": deviation.tied, "allowed": deviation.allowed}
    return fault | ({"dtype": mismatch.dtype} if mismatch.dtype else {"shape": mismatch.shape})


def rerunning(comments: Sequence[str], words: Sequence[str]) -> str:
    """For a fault that needs its whole check, such as a leak. `words` are the arguments of `dlconform`."""
    lines = [
        *("import subprocess", "import sys", "", f"ARGUMENTS = {list(words)!a}"),
        'status = subprocess.run([sys.executable, "-m", "dlconform", *ARGUMENTS]).returncode',
        'assert status == 0, "the check still fails"',
    ]
    return "\n".join([*comments, *lines, ""])
