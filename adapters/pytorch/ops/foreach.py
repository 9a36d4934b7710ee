"""Arithmetic on lists of tensors."""

from __future__ import annotations

import torch

from dlconform.adapter import Table

OPS: Table = {"ForeachAdd": lambda a0, a1, b0, b1, *, alpha: torch._foreach_add([a0, a1], [b0, b1], alpha=alpha)}
