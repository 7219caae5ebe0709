"""The program behind the frozen samples. Neither it nor they may change: later releases must replay them."""

import tensorflow as tf

x, flag = tf.Variable(1, name="x"), tf.Variable(True, name="flag")
payload = tf.constant(6)
late = tf.Variable(3, name="late", collections=[])


def flip():
    with tf.control_dependencies([tf.assign(flag, False)]):
        return payload * 2


RUNS = {
    "halves": [tf.assign_add(x, 10), tf.assign_add(x, 100)],
    "iterations": tf.while_loop(lambda i, _: i < 3, lambda i, _: (i + 1, tf.assign(x, i)), [0, 0])[1:],
    "failure": [12 // x, tf.assign(x, 0)],
    "merge": [tf.cond(flag, flip, lambda: payload + 1)],
    "fetch": [late, tf.assign(late, 4)],
}
for name, fetches in RUNS.items():
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        try:
            print(name, *session.run(fetches))
        except tf.errors.OpError as error:
            print(name, type(error).__name__)
