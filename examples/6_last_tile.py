"""A Triton kernel is right on the example, and wrong on other widths (PyTorch, Triton).

Its mask leaves out where the tile starts, so the last tile reads past the end of its row.
"""

import os

import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

import triton
import triton.language as tl

import dlconform

device = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def row_sum_kernel(x, out, width, MENDED: tl.constexpr, TILE: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, TILE)
    total = tl.zeros([TILE], tl.float32)
    start = 0
    while start < width:  # Triton 3.6 cannot interpret range(0, width, TILE) under NumPy 2.5
        mask = start + lanes < width if MENDED else lanes < width
        total += tl.load(x + row * width + start + lanes, mask, other=0.0)
        start += TILE
    tl.store(out + row, tl.sum(total))


def row_sum(x, mended=False):
    rows, width = x.shape
    # The spare tile keeps this demonstration's stray reads inside memory that it owns.
    flat, out = torch.cat([x.flatten(), x.new_ones(32)]), x.new_empty(rows)
    row_sum_kernel[(rows,)](flat, out, width, mended, TILE=32)
    return out


def trusted(x, mended=False):
    return x.sum(1)


try:
    dlconform.check_op(row_sum, against=trusted, sweep=lambda rows, width: (torch.randn(rows, width, device=device),))
except dlconform.ConformanceError as error:
    print(error)

options = {"kwargs": {"mended": True}, "sweep": lambda width: (torch.randn(2, width, device=device),)}
print(f"Mended: {len(dlconform.check_op(row_sum, against=trusted, **options))} checks pass")
