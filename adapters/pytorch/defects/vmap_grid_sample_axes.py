"""vmap of grid_sample gives the wrong shape if the input and the grid are mapped along different axes."""

import torch
import torch.nn.functional as F

x, grid = torch.ones(2, 4, 1, 1, 1), torch.zeros(2, 1, 4, 1, 2)
seen = torch.vmap(lambda x, grid: F.grid_sample(x, grid, align_corners=False), (1, 2))(x, grid).shape
print("right", (4, 2, 1, 1, 1), "seen", seen)
assert seen == (4, 2, 1, 1, 1)
