"""Which calls an entry of an operator table takes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from dlconform._model.graph import Node


@dataclass(frozen=True)
class Signature:
    arity: int | None = None
    """How many inputs it takes. None for any number."""
    keywords: tuple[str, ...] = ()
    takes_any_keyword: bool = False
    implied: dict[str, Any] = field(default_factory=dict)
    """The attributes that it is not given, and the values that its call stands for."""

    def objection(self, node: Node) -> str:
        """Why the entry cannot compute the node; empty if it can."""
        for name, value in self.implied.items():
            if node.attrs.get(name) != value:
                return f"the framework's {node.entry} has only {name}={value}"
        for name in () if self.takes_any_keyword else node.changed:
            if name not in self.keywords and name not in self.implied:
                return f"the framework's {node.op} has no attribute {name}"
        if not set(node.follows) <= set(self.keywords):
            return f"the framework's {node.op} takes no such Python float"
        if self.arity is not None and any(node.arguments[self.arity :]):
            return f"the framework's {node.op} takes only {self.arity} input(s)"
        return ""
