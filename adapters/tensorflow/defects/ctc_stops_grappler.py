"""After one dense ctc_loss, Grappler fails on any other of a new shape in the process, and applies no rewrite."""

import tensorflow as tf

tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": True})


def is_rewritten(steps):
    @tf.function(autograph=False)
    def step(x, labels, fine, identity):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.nn.ctc_loss(labels, x, [1], [steps], blank_index=0)
        return tape.gradient(loss, x), tf.matmul(fine, identity)

    product = step(tf.zeros((steps, 1, 3)), tf.constant([[1]]), tf.fill((8, 8), 1 + 2.0**-12), tf.eye(8))[1]
    return bool(product[0, 0] == 1)


# Only a CPU with bfloat16 kernels has the rewrite that shows it.
first, second = is_rewritten(2), is_rewritten(3)
print("rewritten at first:", first, "with another shape:", second)
assert second or not first
