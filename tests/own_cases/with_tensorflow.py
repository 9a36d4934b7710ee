"""check_op and check_model on TensorFlow, with two devices."""

import keras
import numpy as np
import own_keras
import tensorflow as tf
from keras import layers
from own_support import blamed, diagnoses, failures, passes, run_cases

from dlconform import check_model, check_op

[CPU] = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(CPU, [tf.config.LogicalDeviceConfiguration()] * 2)
keras.utils.set_random_seed(0)


def normal(*shape):
    return tf.constant(np.random.normal(size=shape), tf.float32)


def is_on_the_second_device(x):
    return (x + 0).device.endswith("CPU:1")


def tanh(factor):
    @tf.custom_gradient
    def custom(x):
        scale = factor(x)
        return tf.tanh(x), lambda gradient: scale * gradient * (1 - tf.tanh(x) ** 2)

    return custom


def case_right_operators():
    assert passes(check_op, tanh(lambda x: 1), normal(3), reference=np.tanh)["parity"].target.endswith("cpu:1/eager")
    passes(check_op, tf.gather, tf.Variable(normal(3, 2)), tf.constant([0, 0, 1]))


def case_wrong_operators():
    assert set(diagnoses(check_op, tanh(lambda x: 1.01), normal(3)).values()) == {"scaled"}
    [result] = failures(check_op, tanh(lambda x: 0 if is_on_the_second_device(x) else 1), normal(3)).values()
    assert (result.diagnosis, result.target) == ("zero-gradient", "tensorflow/cpu:1/eager")


def case_the_random_sequence_goes_on():
    tf.random.set_seed(3)
    expected = [tf.random.uniform(()).numpy() for _ in range(2)]
    tf.random.set_seed(3)
    first = tf.random.uniform(()).numpy()
    passes(check_op, lambda x: tf.nn.dropout(x, 0.5), normal(8))
    assert [first, tf.random.uniform(()).numpy()] == expected


def case_a_model_passes_and_is_left_as_it_was():
    tokens, extra = keras.Input((3,), dtype="int32"), keras.Input((3, 4))
    hidden = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Embedding(5, 4)(tokens) + extra))
    model = keras.Model([tokens, extra], {"y": layers.Dense(2)(hidden)})
    before = [each.numpy().tolist() for each in model.variables]
    results = passes(check_model, model, np.array([[0, 1, 2], [3, 3, 1]]), normal(2, 3, 4).numpy())
    assert "parity" in results and "float64" in results["d/dinput1"].notes["coverage"]
    assert {each.dtype for each in model.weights} == {layer.compute_dtype for layer in model.layers[2:]} == {"float32"}
    assert [each.numpy().tolist() for each in model.variables] == before


def case_causes():
    class Cut(keras.Model):
        def __init__(self):
            super().__init__(name="cut")
            self.body, self.head = layers.Dense(2, name="body"), layers.Dense(2, name="head")

        def call(self, x, y):
            return self.head(tf.stop_gradient(self.body(x))) + x * y

    found = failures(check_model, Cut(), normal(2, 2), normal(2, 2))
    assert found["d/dcut/body/kernel"].notes["cause"] == "detached"
    assert not any("head" in name for name in found)


def case_the_first_diverging_layer():
    odd = layers.Lambda(lambda x: x * (1.01 if is_on_the_second_device(x) else 1), (3,), name="odd")
    model = keras.Sequential([keras.Input((3,)), layers.Dense(3), odd, layers.Dense(2)])
    assert "diverges is odd (Lambda)" in failures(check_model, model, normal(2, 3))["parity"].message


def case_a_kernel_that_raises_on_one_device_of_two():
    def kernel(x):
        assert not is_on_the_second_device(x)
        return x * x

    [result] = failures(check_op, kernel, normal(3)).values()
    assert (result.diagnosis, result.target) == ("raised", "tensorflow/cpu:1/eager")


def case_against_and_second_order():
    assert "second-order:x" in passes(
        check_op, lambda x: 2 * tf.sigmoid(2 * x) - 1, normal(3), against=tf.tanh, order=2
    )


def case_the_wrong_layer_and_the_optimizer():
    odd = layers.Lambda(tanh(lambda x: 1.02), (3,), name="odd")
    model, optimizer = (
        keras.Sequential([keras.Input((3,)), layers.Dense(3), odd, layers.Dense(2)]),
        keras.optimizers.SGD(),
    )
    optimizer.build(model.trainable_variables[:-1])
    assert blamed(check_model, model, normal(2, 3)) == {"odd"}
    assert f"optimizer:{model.weights[-1].path}" in failures(check_model, model, normal(2, 3), optimizer=optimizer)


def case_weights_made_inside_xla():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(4)

        @tf.function(jit_compile=True)
        def call(self, x):
            return self.dense(x)

    found = failures(check_model, Net(), normal(1, 3))
    assert {result.notes["cause"] for result in found.values()} == {"compiled-in"}, found


run_cases(globals() | vars(own_keras))
