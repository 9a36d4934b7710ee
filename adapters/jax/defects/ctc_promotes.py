"""With 64-bit types enabled, optax's CTC loss of narrower logits is float64."""

import jax
import jax.numpy as jnp
import optax

jax.config.update("jax_enable_x64", True)
logits, labels = jnp.zeros((1, 3, 2), "float32"), jnp.ones((1, 1), "int32")
loss = optax.losses.ctc_loss(logits, jnp.zeros((1, 3), "float32"), labels, jnp.zeros((1, 1), "float32"))
print("right float32 seen", loss.dtype)
assert loss.dtype == "float32"
