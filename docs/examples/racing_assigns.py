"""Two assigns, fetched together. Which one wins?"""

import tensorflow as tf

x = tf.Variable(42)
first = tf.assign(x, 13)
second = tf.assign(x, 14)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(10):
        print(*session.run([x, first, second]))
