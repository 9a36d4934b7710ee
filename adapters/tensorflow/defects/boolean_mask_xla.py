"""Under XLA, the gradient of boolean_mask does not compile if the incoming gradient has a static shape."""

import tensorflow as tf


def pull_back(x, mask, cotangent):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.boolean_mask(x, mask)
    return tf.convert_to_tensor(tape.gradient(y, x, cotangent))


inputs = tf.ones((3, 2)), tf.constant([True, False, True]), tf.ones((2, 2))
right = pull_back(*inputs).numpy().tolist()
try:
    seen = tf.function(pull_back, jit_compile=True)(*inputs).numpy().tolist()
except tf.errors.InvalidArgumentError as error:
    seen = error.message.splitlines()[0]
print("right", right, "seen", seen)
assert seen == right
