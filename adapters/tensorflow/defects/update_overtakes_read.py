"""Grappler drops the order between a variable's read and its later update, if that also passes through IdentityN.

Keras's optimizers send all gradients through one IdentityN, so a step can race with its own forward pass.
"""

import tensorflow as tf

weight, other = tf.Variable(3.0), tf.Variable(0.0)


def step(images: tf.Tensor, gradient: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    busy = tf.matmul(images, images)
    with tf.control_dependencies([busy]):  # stands for a thread that is late
        before = tf.convert_to_tensor(weight)
    doubled = 2 * before
    changes = tf.identity_n([doubled, -gradient])
    other.assign_add(changes[0])
    weight.assign_add(changes[1])
    return doubled, busy


seen = tf.function(step)(tf.ones((1500, 1500)), tf.constant(1.0))[0].numpy()
print(f"right: 6.0; seen: {seen}")
assert seen != 4
