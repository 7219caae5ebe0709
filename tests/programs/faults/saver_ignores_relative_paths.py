"""With Saver(save_relative_paths=True), latest_checkpoint should find the checkpoint after its folder has moved, as
in TensorFlow 1.15."""

import os
import tempfile

import asyncgraph as tf

with tempfile.TemporaryDirectory() as folder:
    old, new = os.path.join(folder, "old"), os.path.join(folder, "new")
    os.mkdir(old)
    variable, session = tf.Variable(1.0), tf.Session()
    session.run(variable.initializer)
    tf.train.Saver(save_relative_paths=True).save(session, os.path.join(old, "model"))
    os.rename(old, new)
    found = tf.train.latest_checkpoint(new)
    assert found == os.path.join(new, "model"), f"latest_checkpoint gives {found}, so training would start afresh"
