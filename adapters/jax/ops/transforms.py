"""Functions of other entries."""

import jax

from dlconform.adapter import VMAP, Table

OPS: Table = {VMAP: jax.vmap}
