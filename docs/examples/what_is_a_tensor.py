"""What is a tensor? An endpoint of an op, with a name and no value."""

import asyncgraph as tf

graph = tf.get_default_graph()


def added(label, build):
    """Call `build`, and print the nodes that it adds to the GraphDef."""
    known = len(graph.get_operations())
    result = build()
    nodes = graph.as_graph_def().node[known:]
    print(f"{label} adds", "; ".join(f"{node.name} = {node.op}({', '.join(node.input)})" for node in nodes))
    return result


added("constant", lambda: tf.constant(1))
fed = added("placeholder", lambda: tf.placeholder(tf.int32))
added("Variable", lambda: tf.Variable(tf.ones_initializer()(())))
copy = added("identity", lambda: tf.identity(fed))
nothing = added("group", lambda: tf.group(copy))
halves = tf.split(tf.constant([4, 9, 1, 7], name="data"), 2)
best = tf.nn.top_k(tf.constant([4, 9, 1, 7], name="scores"), k=2)

# A queue is an op too, and each of its methods adds another that is wired to it.
queue = added("FIFOQueue", lambda: tf.FIFOQueue(3, tf.int32, shapes=[()], name="q"))
added("enqueue", lambda: queue.enqueue(copy))
added("enqueue_many", lambda: queue.enqueue_many([halves[0]]))
added("dequeue", queue.dequeue)
added("dequeue_many", lambda: queue.dequeue_many(copy))
added("dequeue_up_to", lambda: queue.dequeue_up_to(copy))
added("size", queue.size)
added("close", queue.close)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print("by name:", *session.run(["Const:0", "Identity:0"], {"Placeholder:0": 2}))
    for name in ("Variable:0", "Variable/read:0"):
        print(name, graph.get_tensor_by_name(name).dtype.name, session.run(name))
    try:
        session.run(fed, {fed: 2})
    except tf.errors.InvalidArgumentError as error:
        print("fed and fetched:", error.message)
    print("group:", nothing.outputs, session.run(nothing, {fed: 2}))
    print("split:", *(half.name for half in halves), *session.run(halves))
    print("split ran", session.last_trace.order.count("split"), "time")
    print("top_k:", best.values.name, best.indices.name, *session.run(best))
    print("top_k ran", session.last_trace.order.count("TopKV2"), "time")
