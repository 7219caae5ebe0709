"""A stock Keras classifier is fitted with Adam and an accuracy metric, and then evaluated."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(0)
x = np.random.RandomState(0).randn(16, 3).astype(np.float32)
y = (x.sum(axis=1) > 0).astype(np.int32)


def dense(units, activation, seed, **options):
    initializer = tf.keras.initializers.glorot_uniform(seed=seed)
    return tf.keras.layers.Dense(units, activation, kernel_initializer=initializer, **options)


model = tf.keras.Sequential([dense(4, "relu", 1, input_shape=[3]), dense(2, "softmax", 2)])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(x, y, batch_size=8, epochs=2, shuffle=False, verbose=0)
loss, accuracy = model.evaluate(x, y, verbose=0)

print("training losses:", [float(value) for value in history.history["loss"]])
print("loss:", float(loss), "accuracy:", float(accuracy))
