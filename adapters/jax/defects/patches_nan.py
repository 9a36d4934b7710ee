"""conv_general_dilated_patches is a convolution, so a NaN or an infinity spreads to the whole of its patch."""

import jax.numpy as jnp
from jax import lax

seen = lax.conv_general_dilated_patches(jnp.array([[[1.0, jnp.inf]]]), (2,), (1,), "VALID").ravel().tolist()
print("right", [1.0, jnp.inf], "seen", seen)
assert seen == [1.0, jnp.inf]
