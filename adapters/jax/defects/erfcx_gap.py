"""erfcx is 0 from 9.2 to 9.4 in float32, where erfc has underflowed and the asymptotic series has not yet begun."""

import jax.numpy as jnp
from jax.scipy import special

seen = float(special.erfcx(jnp.float32(9.3)))
print("right", 0.06032, "seen", seen)
assert abs(seen - 0.06032) < 1e-4
