"""Operator tables. An entry takes layers, or `Weight`s where its operator is in WEIGHTED, and returns a layer."""

from dlconform.adapter import gather_tables

OPS = gather_tables(__name__)
WEIGHTED = {"Conv", "Embedding", "Gemm", "MatMul", "BatchNormalization", "LayerNormalization", "GroupNormalization"}
"""The operators whose inputs after the first are the layer's weights."""
