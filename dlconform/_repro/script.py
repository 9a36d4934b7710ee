"""Writes a failure's script: the stored calls, and a line that replays them."""

import base64
import textwrap
import zlib
from collections.abc import Sequence
from typing import Any

from dlconform._backends import wire
from dlconform._backends.discovery import implementations_for
from dlconform._backends.live import Step, steps_up_to
from dlconform._compare.wording import sentence
from dlconform._model.mismatch import Mismatch
from dlconform._repro.replay import error_kind

_MOST_BYTES = 16 * 2**20


def script_for(title: str, transcript: Sequence[Step], mismatch: Mismatch, source: object, python: str = "") -> str:
    """Empty if the check never reached the framework, if its tensors are too large to write down, or for a leak.

    `source` is the answer that was wrong, and `python` the interpreter that the user chose for the backend.
    """
    steps, index = steps_up_to(source, transcript)
    if not steps or mismatch.diagnosis == "leak":  # a leak shows in no call's answer
        return ""
    target, answer = steps[-1].target, steps[-1].result if index is None else steps[-1].result[index]
    calls = [(step.executor, step.method, step.arguments) for step in steps]
    stored = wire.encode({"calls": calls, "index": index, "fault": _fault(mismatch, answer)})
    if len(stored) > _MOST_BYTES:
        return ""
    header = [
        "Replays one failed check through dlconform. Exits with status 0 while the fault is there.",
        "",
        title,
        f"{mismatch.diagnosis}: {sentence(mismatch).partition(chr(10))[0]}",
        ", ".join(f"{name} {version}" for name, version in target.backend.versions.items()),
    ]
    comments = [f"# {line}".rstrip() for text in header for line in textwrap.wrap(ascii(text)[1:-1], 118) or [""]]
    arguments = [ascii(target.name), "CASE", *([f"python={python!a}"] if python else [])]
    if operators := implementations_for(target.backend.name):
        arguments.append(f"operators={ {op: tuple(each[:2]) for op, each in operators.items()}!a}")
    case = base64.encodebytes(zlib.compress(stored, 1)).decode()
    lines = ["import sys", "", "from dlconform import replay", "", f'CASE = """\n{case}"""', ""]
    return "\n".join([*comments, *lines, f"sys.exit(0 if replay({', '.join(arguments)}) else 1)", ""])


def _fault(mismatch: Mismatch, answer: Any) -> dict[str, Any]:
    """What `replay` looks for."""
    if mismatch.error:
        return {"error": error_kind(mismatch.error)}
    if mismatch.key is None:
        return {"answer": answer}
    fault: dict[str, Any] = {"key": tuple(mismatch.key), "tensor": mismatch.tensor}
    if deviation := mismatch.deviation:
        return fault | {"element": deviation.index, "tied": deviation.tied, "allowed": deviation.allowed}
    return fault | ({"dtype": mismatch.dtype} if mismatch.dtype else {"shape": mismatch.shape})
