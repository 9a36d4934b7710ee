"""Functions of other entries."""

import torch

from dlconform.adapter import VMAP, Table

OPS: Table = {VMAP: torch.vmap}
