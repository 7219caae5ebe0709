"""Which ops run, and in what order? Those that the fetches need, in any order that the edges allow."""

import tensorflow as tf

# Two fetched assigns race, whichever was written first.
x = tf.Variable(42, name="x")
to_13 = tf.assign(x, 13)
to_14 = tf.assign(x, 14)

# This function runs once, now. No slice depends on its assign, so the assign never runs.
row = tf.Variable([1, 2, 3, 4, 5], name="row")


def slices():
    print("building the slices")
    tf.assign(row[4], 100)
    return [row[i] for i in range(5)]


parts = slices()

# A Python name points at one op. `result` keeps the older assign when `update` moves on.
y = tf.Variable(0, name="y")
update = tf.assign(y, 1)
result = update
update = tf.assign(y, 2)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print("racing:", *session.run([x, to_13, to_14]))
    for _ in range(2):
        print("slices:", *session.run(parts))
    print("stale name:", session.run(result))
