"""Grappler's bfloat16 rewrite builds an invalid graph for the gradient of an RNN with ReLU, and the whole function
then runs in float32."""

import keras
import tensorflow as tf

tf.config.optimizer.set_experimental_options({"auto_mixed_precision_onednn_bfloat16": True})


def is_rewritten(activation):
    layer = keras.layers.SimpleRNN(3, activation=activation, return_sequences=True)
    layer.build((2, 3, 4))

    @tf.function
    def step(x, cotangent, fine, identity):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return tape.gradient(y, [x, *layer.trainable_variables], cotangent), tf.matmul(fine, identity)

    product = step(tf.ones((2, 3, 4)), tf.ones((2, 3, 3)), tf.fill((8, 8), 1 + 2.0**-12), tf.eye(8))[1]
    return bool(product[0, 0] == 1)


# Only a CPU with bfloat16 kernels has the rewrite at all.
right, seen = is_rewritten("tanh"), is_rewritten("relu")
print("rewritten with tanh:", right, "with relu:", seen)
assert seen or not right
