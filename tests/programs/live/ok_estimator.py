"""A stock DNNRegressor is trained and evaluated.
Its own hooks fetch a global step that may be one behind, but they allow for that, and the result is the same."""

import tempfile

import numpy as np
import tensorflow as tf

data = np.random.RandomState(0).randn(16, 3).astype(np.float32)


def input_fn():
    examples = tf.data.Dataset.from_tensor_slices(({"x": data}, data.sum(axis=1, keepdims=True)))
    return examples.repeat().batch(8)


with tempfile.TemporaryDirectory() as directory:
    estimator = tf.estimator.DNNRegressor(
        hidden_units=[4],
        feature_columns=[tf.feature_column.numeric_column("x", shape=[3])],
        model_dir=directory,
        config=tf.estimator.RunConfig(tf_random_seed=0),
    )
    estimator.train(input_fn, steps=4)
    scores = estimator.evaluate(input_fn, steps=2)
    print("step:", scores["global_step"], "loss:", scores["average_loss"])
