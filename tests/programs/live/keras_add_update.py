"""A Keras layer subtracts the last batch's mean, and stores the new mean with an add_update that does not wait.
With --fixed, the update waits for the layer's output."""

import sys

import numpy as np
import tensorflow as tf

FIXED = "--fixed" in sys.argv
tf.set_random_seed(0)
rng = np.random.RandomState(0)


class Center(tf.keras.layers.Layer):
    def build(self, shape):
        self.mean = self.add_weight(name="mean", shape=[3], initializer="zeros", trainable=False)

    def call(self, inputs):
        outputs = tf.subtract(inputs, self.mean, name="centered")
        with tf.control_dependencies([outputs] if FIXED else []):
            self.add_update(self.mean.assign(tf.reduce_mean(inputs, 0), read_value=False, name="store"))
        return outputs


inputs = tf.keras.Input([3])
outputs = tf.keras.layers.Dense(1, kernel_initializer="ones")(Center()(inputs))
model = tf.keras.Model(inputs, outputs)
model.compile("sgd", "mse")

losses = []
for step in range(3):
    losses.append(float(model.train_on_batch(rng.randn(8, 3) + step, np.ones([8, 1]))))
print("losses:", losses)
