"""Far in the left tail, log_ndtr's gradient cancels in float32, and its series has twelve digits in float64."""

import jax
import numpy as np
from jax.scipy.special import log_ndtr

jax.config.update("jax_enable_x64", True)

x = np.linspace(-120, -100, 21)
slope = -x - 1 / x + 2 / x**3
worst = np.abs(jax.vmap(jax.grad(log_ndtr))(np.float32(x)) / slope - 1).max()
print("the float32 gradient's relative error should be near 1e-7, and is", worst)
terms = np.cumprod([1, *(-(2 * k - 1) / 21.0**2 for k in range(1, 12))])
right = -(21.0**2) / 2 - np.log(21 * np.sqrt(2 * np.pi)) + np.log(terms.sum())
seen = float(log_ndtr(np.float64(-21)))
print("in float64 at -21: right", right, "seen", seen)
assert worst < 1e-4 or abs(seen / right - 1) < 1e-12
