"""What the tests of pictures and of the page share."""

import importlib.util

import pytest
from helpers import cli

needs_graphviz = pytest.mark.skipif(importlib.util.find_spec("pygraphviz") is None, reason="needs the draw extra")


NASTY = "</script><b>\"q\" 'q' \\N \\ &lt;"


NASTY_SCRIPT = f"""
x = tf.Variable("start")
fetches = [tf.assign(x, {NASTY!r}), tf.assign(x, "plain")]  # </script><img src=x onerror=alert(1)>
graph_def = tf.GraphDef()
graph_def.node.add(name={NASTY!r}, op="NoOp")
tf.import_graph_def(graph_def, name="")
session = tf.Session()
session.run(x.initializer)
session.run([fetches, {NASTY!r}])
"""


def drawn(target, output, *options, **settings):
    result = cli("draw", target, "-o", output, *options, **settings)
    assert result.returncode == 0, result.stderr
    return output
