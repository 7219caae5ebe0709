"""An iterator's initializer looks words up in a table that the same run call initializes.
With --fixed, the table is initialized in an earlier call."""

import sys

import tensorflow as tf

FIXED = "--fixed" in sys.argv

words = tf.constant(["red", "green", "blue", "<end>"])
table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, tf.range(4)), -1)
end = table.lookup(tf.constant(["<end>"]), name="end")
sentences = tf.data.Dataset.from_tensor_slices([["red", "blue"], ["green", "red"]])
sentences = sentences.map(lambda sentence: tf.concat([table.lookup(sentence), end], 0))
iterator = tf.data.make_initializable_iterator(sentences)
ids = iterator.get_next()

with tf.Session() as session:
    try:
        if FIXED:
            session.run(tf.tables_initializer())
            session.run(iterator.initializer)
        else:
            session.run(tf.group(tf.tables_initializer(), iterator.initializer))
        print("ids:", [session.run(ids).tolist() for _ in range(2)])
    except tf.errors.FailedPreconditionError:
        print("the table was not ready")
