"""Arrays split over a mesh of devices, and the proof that each device holds its shard."""

from __future__ import annotations

import math
from typing import Any, Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dlconform.adapter import Array, FellBack, Shape

AXIS = "shards"


def sharding_along(devices: Sequence[Any], axis: int | None, parts: int = 0) -> Any:
    """Replicated without an axis. With fewer `parts` than devices, several devices hold each."""
    mesh = Mesh(np.array(devices).reshape(parts or len(devices), -1), (AXIS, "copies"))
    return NamedSharding(mesh, PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, AXIS))


def weight_sharding(devices: Sequence[Any], shape: Shape) -> Any:
    """JAX stores only even shards, so a weight is split along the axis that gives the most, or else replicated."""
    parts = [math.gcd(size, len(devices)) for size in shape]
    most = max(parts, default=1)
    return sharding_along(devices, parts.index(most), most) if most > 1 else sharding_along(devices, None)


def padded(array: Array, axis: int, count: int) -> Array:
    """Long enough for even shards. What is added is NaN, so that it shows if it reaches a result."""
    widths = [(0, -size % count if at == axis else 0) for at, size in enumerate(array.shape)]
    return np.pad(array, widths, constant_values=np.nan if array.dtype.kind == "f" else 0)


def trimmed(tensor: Any, size: int, axis: int, devices: Sequence[Any]) -> Any:
    """Without that padding. Inside a compiled function, shards may be uneven or empty."""
    return jax.lax.with_sharding_constraint(
        jax.lax.slice_in_dim(tensor, 0, size, axis=axis), sharding_along(devices, axis)
    )


def prove_shards(name: str, tensor: Any, sharding: Any) -> None:
    found = {shard.device: (shard.index, shard.data.shape) for shard in tensor.addressable_shards}
    for device, index in sharding.devices_indices_map(tensor.shape).items():
        if found.get(device) != (index, sharding.shard_shape(tensor.shape)):
            raise FellBack(
                f"{device.platform}:{device.id} does not hold its shard of {name}, which has {tensor.sharding}",
                "placement",
            )
