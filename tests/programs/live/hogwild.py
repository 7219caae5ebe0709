"""Two worker threads run one training step on shared weights, so a gradient can be stale when it is applied.
With --fixed, a lock is held around the run call; all steps use one batch, so whose turn it is does not matter."""

import sys
import threading

import numpy as np
import tensorflow as tf

FIXED = "--fixed" in sys.argv
data = np.random.RandomState(0).randn(8, 3).astype(np.float32)

w = tf.Variable(tf.zeros([3, 1]), name="w")
loss = tf.reduce_mean(tf.square(tf.matmul(data, w) - 1.0))
train = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
lock = threading.Lock()


def worker():
    for _ in range(5):
        if FIXED:
            with lock:
                session.run(train)
        else:
            session.run(train)


with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    threads = [threading.Thread(target=worker) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print("weights:", session.run(w).ravel())
