"""The collectives of jax.lax, under shard_map."""

from __future__ import annotations

from typing import Any, Callable

import jax
from jax import lax

from dlconform.adapter import require

from .mesh import AXIS

_COLLECTIVES: dict[str, Callable[[Any], Any]] = {
    "all-reduce": lambda x: lax.psum(x, AXIS),
    "all-reduce-max": lambda x: lax.pmax(x, AXIS),
    "all-gather": lambda x: lax.all_gather(x, AXIS, tiled=True),
    "reduce-scatter": lambda x: lax.psum_scatter(x, AXIS, tiled=True),
    "all-to-all": lambda x: lax.all_to_all(x, AXIS, 0, 0, tiled=True),
    "ring": lambda x: lax.ppermute(
        x, AXIS, [(at, (at + 1) % lax.axis_size(AXIS)) for at in range(lax.axis_size(AXIS))]
    ),
}


def run_collective(kind: str, tensor: Any) -> Any:
    """Each device's shard of the result is what that device has afterwards."""
    require(kind in _COLLECTIVES, f"JAX has no {kind} on every platform")
    mesh, spec = tensor.sharding.mesh, tensor.sharding.spec
    return jax.jit(jax.shard_map(_COLLECTIVES[kind], mesh=mesh, in_specs=spec, out_specs=spec))(tensor)
