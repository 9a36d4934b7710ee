"""pixel_unshuffle returns an empty batch in its old shape, which also breaks pixel_shuffle's backward."""

import torch
import torch.nn.functional as F

right, seen = (0, 4, 1, 2), tuple(F.pixel_unshuffle(torch.zeros(0, 1, 2, 4), 2).shape)
print("right", right, "seen", seen)
assert seen == right
