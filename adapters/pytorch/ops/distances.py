"""Distances and similarities of vectors."""

from __future__ import annotations

import torch
import torch.nn.functional as F

from dlconform.adapter import Table

OPS: Table = {
    "CosineSimilarity": lambda a, b, *, axis: F.cosine_similarity(a, b, axis),
    "PairwiseDistance": lambda a, b, *, p, epsilon, keepdims: F.pairwise_distance(a, b, p, epsilon, bool(keepdims)),
    "CDist": lambda a, b, *, p: torch.cdist(a, b, p),
    "MatrixNorm": lambda a, *, p, keepdims: torch.linalg.matrix_norm(a, p or "fro", keepdim=bool(keepdims)),
}
