"""The exhaustive gradient test of SSD's MultiBox loss fails, in float and in double (JAX).

The loss is divided by the number of matched boxes. The faulty backward divides the boxes' part by all of them.
"""

import jax
import jax.numpy as jnp
import numpy as np

import dlconform

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
LABELS = np.array([0, 2, 1, 0, 2])  # 0 is the background
TARGETS = rng.normal(size=(5, 4))
MATCHED, ONE_HOT = (LABELS > 0)[:, None], np.eye(3, dtype=bool)[LABELS]


def formula(xp, boxes, scores):
    gap = xp.abs(boxes - TARGETS.astype(boxes.dtype))
    smooth_l1 = xp.where(gap < 1, gap**2 / 2, gap - 0.5) * MATCHED
    shifted = scores - scores.max(1, keepdims=True)
    softmax_loss = xp.log(xp.exp(shifted).sum(1)) - (shifted * ONE_HOT).sum(1)
    return (smooth_l1.sum() + softmax_loss.sum()) / int(MATCHED.sum())


def make_loss(box_count):
    @jax.custom_vjp
    def multibox(boxes, scores):
        return formula(jnp, boxes, scores)

    def backward(saved, gradient):
        boxes, scores = saved
        to_boxes = jnp.clip(boxes - TARGETS.astype(boxes.dtype), -1, 1) * MATCHED / box_count
        return gradient * to_boxes, gradient * (jax.nn.softmax(scores) - ONE_HOT) / int(MATCHED.sum())

    multibox.defvjp(lambda *inputs: (formula(jnp, *inputs), inputs), backward)
    return jax.jit(multibox)


def reference(boxes, scores):
    return formula(np, boxes, scores)


faulty, mended = make_loss(len(LABELS)), make_loss(int(MATCHED.sum()))
for dtype in ("float32", "float64"):
    inputs = jnp.asarray(rng.normal(size=(5, 4)), dtype), jnp.asarray(rng.normal(size=(5, 3)), dtype)
    try:
        dlconform.check_op(faulty, *inputs, reference=reference)
    except dlconform.ConformanceError as error:
        print(error)
    print(f"Mended, in {dtype}: {len(dlconform.check_op(mended, *inputs, reference=reference))} checks pass")
