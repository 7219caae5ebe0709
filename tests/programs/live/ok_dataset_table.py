"""A parallel Dataset.map only reads a lookup table, which an earlier run call initialized.
Its batches train an embedding."""

import tensorflow as tf

words = tf.constant(["red", "green", "blue"])
table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, tf.range(3)), 3)
examples = tf.data.Dataset.from_tensor_slices(["blue", "red", "pink", "green", "red", "blue"])
examples = examples.map(lambda word: table.lookup(word), num_parallel_calls=3).batch(2).prefetch(1)
iterator = tf.data.make_initializable_iterator(examples)
ids = iterator.get_next()

embedding = tf.Variable(tf.ones([4, 2]), name="embedding")
loss = tf.reduce_mean(tf.square(tf.nn.embedding_lookup(embedding, ids)))
train = tf.train.GradientDescentOptimizer(0.5).minimize(loss)

with tf.Session() as session:
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    session.run(iterator.initializer)
    for _ in range(3):
        batch, value, _ = session.run([ids, loss, train])
        print("ids:", batch.tolist(), "loss:", value)
