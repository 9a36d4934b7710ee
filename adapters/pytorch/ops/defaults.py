"""Functions and modules with their arguments left out, each held to the defaults in PyTorch's documentation."""

from __future__ import annotations

from typing import Any, Callable

import torch
import torch.nn.functional as F

from dlconform.adapter import Table, implying

_EVERYTHING = {"axes": None, "keepdims": 0}
_MEAN = {"reduction": "mean"}
# An operator's function in `F`, its module, how many inputs they take, and the defaults of both.
_LAYERS: dict[str, tuple[str, str, int, dict[str, Any]]] = {
    "LeakyRelu": ("leaky_relu", "LeakyReLU", 1, {"alpha": 0.01}),
    "Elu": ("elu", "ELU", 1, {"alpha": 1.0}),
    "Celu": ("celu", "CELU", 1, {"alpha": 1.0}),
    "Gelu": ("gelu", "GELU", 1, {"approximate": "none"}),
    "HardTanh": ("hardtanh", "Hardtanh", 1, {"min_val": -1.0, "max_val": 1.0}),
    "Softplus": ("softplus", "Softplus", 1, {"beta": 1.0, "threshold": 20.0}),
    "Shrink": ("softshrink", "Softshrink", 1, {"bias": 0.5, "lambd": 0.5}),
    "Glu": ("glu", "GLU", 1, {"axis": -1}),
    "CosineSimilarity": ("cosine_similarity", "CosineSimilarity", 2, {"axis": 1}),
    "PairwiseDistance": ("pairwise_distance", "PairwiseDistance", 2, {"p": 2.0, "epsilon": 1e-6, "keepdims": 0}),
    "SoftmaxCrossEntropyLoss": ("cross_entropy", "CrossEntropyLoss", 2, {**_MEAN, "label_smoothing": 0.0}),
    "NegativeLogLikelihoodLoss": ("nll_loss", "NLLLoss", 2, _MEAN),
    "BinaryCrossEntropyLoss": ("binary_cross_entropy", "BCELoss", 2, _MEAN),
    "SigmoidCrossEntropyLoss": ("binary_cross_entropy_with_logits", "BCEWithLogitsLoss", 2, _MEAN),
    "MSELoss": ("mse_loss", "MSELoss", 2, _MEAN),
    "L1Loss": ("l1_loss", "L1Loss", 2, _MEAN),
    "SmoothL1Loss": ("smooth_l1_loss", "SmoothL1Loss", 2, {**_MEAN, "beta": 1.0}),
    "HuberLoss": ("huber_loss", "HuberLoss", 2, {**_MEAN, "delta": 1.0}),
    "HingeEmbeddingLoss": ("hinge_embedding_loss", "HingeEmbeddingLoss", 2, {**_MEAN, "margin": 1.0}),
    "MultiMarginLoss": ("multi_margin_loss", "MultiMarginLoss", 2, {**_MEAN, "p": 1, "margin": 1.0}),
    "MarginRankingLoss": ("margin_ranking_loss", "MarginRankingLoss", 3, {**_MEAN, "margin": 0.0}),
    "TripletMarginLoss": ("triplet_margin_loss", "TripletMarginLoss", 3, {**_MEAN, "margin": 1.0, "epsilon": 1e-6}),
}


def taking(count: int, find: Callable[[], Any]) -> Callable[..., Any]:
    """An entry of so many inputs, for the callable that `find` gives."""
    return (lambda x: find()(x), lambda x, y: find()(x, y), lambda x, y, z: find()(x, y, z))[count - 1]


def layer_entries(op: str, function: str, module: str, count: int, attrs: dict[str, Any]) -> Table:
    return {
        f"{op}:defaults": implying(taking(count, lambda: getattr(F, function)), **attrs),
        f"{op}:module": implying(taking(count, lambda: getattr(torch.nn, module)()), **attrs),
    }


def with_weights(module: Any, x: Any, weight: Any, bias: Any) -> Any:
    return torch.func.functional_call(module, {"weight": weight, "bias": bias}, (x,))


def attention(q: Any, k: Any, v: Any, mask: Any) -> Any:
    return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=q.shape[1] != k.shape[1])


_DEFAULTS: Table = {
    "Sort": implying(lambda x: torch.sort(x).values, axis=-1, descending=0),
    "TopK": implying(lambda x, *, k, indices: tuple(torch.topk(x, k)), axis=-1, largest=1),
    "Trilu": implying(lambda x: torch.triu(x), k=0, upper=1),
    "Diagonal": implying(lambda x: torch.diagonal(x), offset=0, axis1=0, axis2=1),
    "DiagEmbed": implying(lambda x: torch.diag_embed(x), offset=0),
    "Stack": implying(lambda *parts: torch.stack(parts), axis=0),
    "Concat": implying(lambda *parts: torch.cat(parts), axis=0),
    "ReduceVariance": implying(lambda x: torch.var(x), **_EVERYTHING, correction=1),
    "ReduceStd": implying(lambda x: torch.std(x), **_EVERYTHING, correction=1),
    "ReduceL2": implying(lambda x: torch.linalg.vector_norm(x), **_EVERYTHING),
    "MatrixNorm": implying(lambda a: torch.linalg.matrix_norm(a), p=None, keepdims=0),
    "CDist": implying(lambda a, b: torch.cdist(a, b), p=2.0),
    "Cross": implying(lambda a, b: torch.linalg.cross(a, b), axis=-1),
    "Cholesky": implying(lambda a: torch.linalg.cholesky(a), upper=0),
    "Gemm": implying(lambda a, b, c: torch.addmm(c, a, b), alpha=1.0, beta=1.0, transA=0, transB=0),
    "LpNormalization": implying(lambda x: F.normalize(x), p=2, axis=1),
    "LayerNormalization": implying(lambda x, scale, bias: F.layer_norm(x, x.shape[-1:], scale, bias), epsilon=1e-5),
    "GroupNormalization": implying(
        lambda x, scale, bias, *, num_groups: F.group_norm(x, num_groups, scale, bias), epsilon=1e-5
    ),
    "InstanceNormalization": implying(lambda x, scale, bias: F.instance_norm(x, weight=scale, bias=bias), epsilon=1e-5),
    "Attention": implying(attention, is_causal=0, scale=None),
}


OPS: Table = {
    **{key: entry for op, row in _LAYERS.items() for key, entry in layer_entries(op, *row).items()},
    **{f"{op}:defaults": entry for op, entry in _DEFAULTS.items()},
    "LayerNormalization:module": implying(
        lambda x, scale, bias: with_weights(torch.nn.LayerNorm(x.shape[-1]), x, scale, bias), epsilon=1e-5
    ),
    "GroupNormalization:module": implying(
        lambda x, scale, bias, *, num_groups: with_weights(torch.nn.GroupNorm(num_groups, x.shape[1]), x, scale, bias),
        epsilon=1e-5,
    ),
}
