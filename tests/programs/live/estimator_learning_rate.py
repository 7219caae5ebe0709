"""An Estimator's model_fn decays the learning rate by the global step, and increments the step beside the update.
With --fixed, the increment waits for the update."""

import sys
import tempfile

import numpy as np
import tensorflow as tf

FIXED = "--fixed" in sys.argv
data = np.random.RandomState(0).randn(24, 3).astype(np.float32)


class PrintWeights(tf.train.SessionRunHook):
    def end(self, session):
        print("weights:", session.run(tf.trainable_variables()[0]).ravel())


def input_fn():
    return tf.data.Dataset.from_tensor_slices((data, data.sum(axis=1, keepdims=True))).batch(8)


def model_fn(features, labels, mode):
    w = tf.get_variable("w", [3, 1], initializer=tf.zeros_initializer())
    loss = tf.reduce_mean(tf.square(tf.matmul(features, w) - labels))
    step = tf.train.get_global_step()
    rate = tf.train.exponential_decay(0.2, step, decay_steps=1, decay_rate=0.5, name="rate")
    update = tf.train.GradientDescentOptimizer(rate).minimize(loss)
    with tf.control_dependencies([update] if FIXED else []):
        advance = tf.assign_add(step, 1, name="advance")
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(update, advance))


# The stock hooks fetch the global step beside the train op; they are off, to leave one race.
config = tf.estimator.RunConfig(
    tf_random_seed=0, save_checkpoints_secs=None, save_summary_steps=0, log_step_count_steps=None
)
with tempfile.TemporaryDirectory() as directory:
    tf.estimator.Estimator(model_fn, directory, config).train(input_fn, hooks=[PrintWeights()])
