"""A share of the examples seen is computed from a counter that an unlocked assign_add raises in the same run call.
With --fixed, the add waits for the share."""

import sys

import tensorflow as tf

FIXED = "--fixed" in sys.argv

seen = tf.Variable(0.0, name="seen")
size = tf.placeholder(tf.float32, [])
progress = tf.divide(seen, 40.0, name="progress")
with tf.control_dependencies([progress] if FIXED else []):
    count = tf.assign_add(seen, size, use_locking=False, name="count")

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    history = []
    for batch_size in (10, 10, 20):
        share, _ = session.run([progress, count.op], {size: batch_size})
        history.append(float(share))
    print("progress:", history)
