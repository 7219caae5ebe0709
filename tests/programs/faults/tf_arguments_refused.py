"""Functions that the stand-in offers should take TensorFlow 1.15's arguments, as docs/tensorflow.md says, at least at
harmless values.
"""

import asyncgraph as tf

x = tf.ones([2, 2])
tf.Variable(1.0)
CALLS = [
    "tf.transpose(x, conjugate=False)",
    "tf.gather(x, [0], batch_dims=0)",
    "tf.accumulate_n([x, x], [2, 2], tf.float32)",
    "tf.layers.flatten(x, 'flat')",
    "tf.layers.batch_normalization(x, renorm=False)",
    "tf.losses.cosine_distance(x, x, dim=1)",
    "tf.import_graph_def(tf.Graph().as_graph_def(), op_dict=None, producer_op_list=None)",
    "tf.train.Saver(restore_sequentially=True)",
    "tf.train.export_meta_graph(clear_devices=True)",
    "tf.train.import_meta_graph(tf.train.export_meta_graph(graph=tf.Graph()), import_scope='copy')",
    "tf.train.batch([x], 2, dynamic_pad=False)",
    "tf.train.FtrlOptimizer(0.1, l2_shrinkage_regularization_strength=0.0)",
]
refused = []
for call in CALLS:
    try:
        eval(call)
    except TypeError as error:
        refused.append(f"{call}: {error}")
assert not refused, "\n".join(["TensorFlow 1.15 takes these:", *refused])
