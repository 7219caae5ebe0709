"""import_meta_graph should give the variables of a .meta file in TensorFlow's format, and the numbers in its
collections.
"""

from tensorboard.compat.proto.variable_pb2 import VariableDef

import asyncgraph as tf

variable = tf.Variable(1.0, name="v")
meta = tf.train.export_meta_graph()
record = VariableDef(variable_name="v:0", initializer_name="v/Assign", snapshot_name="v/read:0", trainable=True)
for key in ("variables", "trainable_variables"):  # as TensorFlow 1.15 writes them
    meta.collection_def[key].Clear()
    meta.collection_def[key].bytes_list.value.append(record.SerializeToString())
meta.collection_def["rate"].float_list.value.append(0.5)

tf.reset_default_graph()
tf.train.import_meta_graph(meta)
found = [each.name for each in tf.trainable_variables()], tf.get_collection("rate")
assert found == (["v:0"], [0.5]), f"the collections come back as {found}, with no warning"
