"""Under jit, a sum over a product with many transposed rows is wrong in its last few elements."""

import jax
import jax.numpy as jnp
import numpy as np

x = np.sin(np.arange(32771 * 3) + 1).reshape(32771, 3).astype(np.float32)
a = np.array([[0.72, 1.2, -1.3], [-0.4, 0.65, 0.71]], np.float32)
right, seen = (a @ x.T).sum(0), jax.jit(lambda a, x: jnp.sum(a @ x.T, axis=0))(a, x)
print("right", right[-4:], "seen", seen[-4:])
assert np.allclose(seen, right, atol=1e-4)
