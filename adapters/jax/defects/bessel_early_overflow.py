"""i0 and i1 are infinite once exp(x) overflows, although their values still fit in float32."""

import numpy as np
from jax.scipy import special

x = np.float32(90)
right = [np.exp(90.0) * float(scaled(x)) for scaled in (special.i0e, special.i1e)]
seen = [float(special.i0(x)), float(special.i1(x))]
print("right", right, "seen", seen)
assert np.isfinite(seen).any()
