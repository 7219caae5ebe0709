"""Why does my cond always assign? Only ops made inside a branch's function are conditional."""

import tensorflow as tf

pred = tf.placeholder(tf.bool, shape=[], name="pred")
x = tf.Variable(1, name="x")
made_outside = tf.assign(x, 2)


def use_outside_assign():
    with tf.control_dependencies([made_outside]):
        return tf.identity(x)


def make_assign_inside():
    with tf.control_dependencies([tf.assign(x, 2)]):
        return tf.identity(x)


outside = tf.cond(pred, use_outside_assign, lambda: tf.identity(x), name="outside")
inside = tf.cond(pred, make_assign_inside, lambda: tf.identity(x), name="inside")

with tf.Session() as session:
    for taken in (False, True):
        session.run(x.initializer)
        print(f"outside, pred={taken}:", session.run(outside, {pred: taken}))
        session.run(x.initializer)
        print(f"inside, pred={taken}:", session.run(inside, {pred: taken}))
