"""Sharded checkpoints, by JAX's own array serialization. It needs tensorstore."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import jax
from jax.experimental.array_serialization.serialization import GlobalAsyncCheckpointManager

from dlconform.adapter import decode, encode

_FACTS = "facts"


class Checkpoints:
    def __init__(self) -> None:
        self._manager = GlobalAsyncCheckpointManager()

    def start_save(self, folder: str, arrays: Any, facts: Any) -> None:
        """`arrays` is a pytree, and `facts` plain data."""
        Path(folder).mkdir(exist_ok=True)
        Path(folder, _FACTS).write_bytes(encode(facts))
        leaves = jax.tree.leaves(arrays)
        self._manager.serialize_with_paths(leaves, _paths(folder, len(leaves)))

    def finish(self) -> None:
        self._manager.wait_until_finished()

    def facts(self, folder: str) -> Any:
        with Path(folder, _FACTS).open("rb") as file:
            return decode(file.read)

    def load(self, folder: str, like: Any) -> Any:
        """The pytree that was saved, sharded as `like` is."""
        leaves, structure = jax.tree.flatten(like)
        shardings = [leaf.sharding for leaf in leaves]
        return structure.unflatten(self._manager.deserialize_with_paths(shardings, _paths(folder, len(leaves))))


def _paths(folder: str, count: int) -> list[str]:
    return [str(Path(folder, str(number)).absolute()) for number in range(count)]
