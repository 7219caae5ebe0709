"""Every kernel against TensorFlow's: values, dtypes, static shapes, broadcasting, empty inputs and errors.

Each case is built by both libraries, and our GraphDef is also run by TensorFlow.
"""

import itertools

import gradient_cases
import numpy as np
import pytest
from training_cases import OPTIMIZERS, training_step

import asyncgraph as ag
from asyncgraph.dataflow.ops import foreign  # noqa: F401 - it records every op
from asyncgraph.dataflow.ops.define import RECORDS

pytestmark = pytest.mark.tensorflow

F = np.array([[-2.5, -0.5, 0.0], [0.5, 1.5, 7.0]], np.float32)
N = np.array([[-7, -1, 0], [1, 2, 9]], np.int32)
B = N > 0
CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ODD = np.array([np.nan, np.inf, -np.inf, 100.0, -100.0], np.float32)
EMPTY = np.zeros((0, 3), np.float32)
TEXT = np.array([b"a", b"bc"], object)
SINGLES = [(F,), (N,), (F.astype(np.float64),), (N.astype(np.int64),), (F[1, 1],), (EMPTY,), (B,)]
PAIRS = [
    (F, F[1]),
    (N, N[1]),
    (N, -N[1, 1]),
    (F[:, :1], F[0]),
    (EMPTY, F[1]),
    (N, N[0]),
    (F, F.T),
    (F, N),
    (B, B[::-1]),
]
ORDERED_PAIRS = [(N, N), (N, N + 1), (F, F - 1), (F, F[0]), (EMPTY, F[0])]

UNARY = """negative abs sign square sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh sigmoid
floor ceil round is_nan is_inf is_finite logical_not identity stop_gradient zeros_like ones_like shape size rank
transpose squeeze where to_float nn.relu nn.relu6 nn.elu nn.selu nn.softplus nn.softsign nn.softmax nn.log_softmax
nn.l2_loss argmax argmin cumsum unstack""".split()
BINARY = """add subtract multiply truediv div floordiv mod maximum minimum squared_difference atan2 equal not_equal
less less_equal greater greater_equal logical_and logical_or logical_xor""".split()
REDUCTIONS = "reduce_sum reduce_mean reduce_prod reduce_max reduce_min reduce_all reduce_any".split()


def function(tf, name):
    return getattr(tf.nn, name[3:]) if name.startswith("nn.") else getattr(tf, name)


def writing(write, **options):
    def build(tf, *operands):
        variable = tf.Variable(N, **options)
        with tf.control_dependencies([write(tf, variable, *operands)]):
            return [
                variable.read_value() * 1,
                tf.gather(variable.read_value(), [1]),
                tf.is_variable_initialized(variable),
            ]

    return build


def through_queue(take):
    def build(tf, batch):
        queue = tf.FIFOQueue(9, tf.int32, shapes=[(3,)])
        with (
            tf.control_dependencies([queue.enqueue_many([batch])]),
            tf.control_dependencies([queue.enqueue([batch[0]])]),
        ):
            closed = queue.close()
        with tf.control_dependencies([closed]):
            return [take(tf, queue), queue.is_closed()]

    return build


def looping(tf, x):
    variable = tf.Variable(0)

    def body(i, total):
        return i + 1, tf.cond(i > 0, lambda: total * 2, lambda: total + tf.assign(variable, 3))

    return tf.while_loop(lambda i, _: i < 3, body, [0, x], [tf.TensorShape([]), tf.TensorShape(None)])


def either_assign(tf, taken):
    variable = tf.Variable(0)
    return tf.cond(taken, lambda: tf.assign(variable, 1), lambda: tf.assign(variable, 2))


CASES = {name: (lambda tf, x, name=name: function(tf, name)(x), SINGLES) for name in UNARY}
CASES |= {name: (lambda tf, x, y, name=name: function(tf, name)(x, y), PAIRS) for name in BINARY}
CASES |= {
    f"{name} over {axis}": (lambda tf, x, n=name, a=axis: function(tf, n)(x, a, keepdims=a == [0]), SINGLES)
    for name, axis in itertools.product(REDUCTIONS, [None, [0], -1, []])
}
CASES |= {
    f"{name} of odd values": (lambda tf, x, name=name: function(tf, name)(x), [(ODD,)])
    for name in "abs sign exp tanh sigmoid is_nan is_finite nn.softplus nn.elu reduce_sum".split()
}
CASES |= {
    name: (lambda tf, x, y, name=name: tf.tuple([x], control_inputs=[function(tf, name)(x, y)]), ORDERED_PAIRS)
    for name in (f"assert_{way}" for way in "equal none_equal less less_equal greater greater_equal".split())
}
CASES |= {
    f"norm {order} over {axis}": (lambda tf, x, o=order, a=axis: tf.norm(x, o, a, a == 0), [(F,), (CUBE,)])
    for order, axis in itertools.product(["euclidean", 1, 3, np.inf], [None, 0, -1])
}
CASES |= {
    f"slice {key}": (lambda tf, x, key=key: x[key], [(CUBE,), (F,), (EMPTY,)])
    for key in np.s_[0, -1, 1, :, 1:, ::-1, (0, 1), (..., 1), (None, 0), (slice(-9, 9, 2), None, ...), (0, 0, 0)]
}
for resource in (False, True):
    CASES |= {
        f"{name}, resource={resource}": (writing(write, use_resource=resource), inputs)
        for name, (write, inputs) in {
            "assign": (lambda tf, v, x: tf.assign(v, x), [(N * 2,)]),
            "assign_add": (lambda tf, v, x: tf.assign_add(v, x), [(N,), (N[0],)]),
            "assign_sub": (lambda tf, v, x: tf.assign_sub(v, x, use_locking=True), [(N * 3,)]),
            "scatter_update": (lambda tf, v, i, x: tf.scatter_update(v, i, x), [(N[1, :1], N[:1]), (N[1, 1:2], N[:1])]),
            "scatter_add": (lambda tf, v, i, x: tf.scatter_add(v, i, x), [(N[1, :2] // 9, N), (N[1, :1], N[0, 0])]),
            "scatter_sub": (lambda tf, v, i, x: tf.scatter_sub(v, i, x), [(N[1, :2] - 1, N)]),
            "sliced assign": (lambda tf, v, x: v[:, 1].assign(x), [(N[:, 0],), (N[0],)]),
        }.items()
    }
CASES |= {
    "operators": (
        lambda tf, x: [x + 1, 2 - x, -x * 3, x / 2, x // 2, x % 4, x**2, abs(x), x > 0, ~(x <= 1)],
        [(F,), (N,)],
    ),
    "strings": (lambda tf, x: [x + "!", tf.equal(x, "a"), x[1], tf.concat([x, x], 0), tf.gather(x, 0)], [(TEXT,)]),
    "pow": (lambda tf, x, y: tf.pow(x, y), [(F, F[1]), (N, N[1]), (N, N[0])]),
    "reciprocal": (lambda tf, x: [tf.reciprocal(x), tf.realdiv(x, x), tf.nn.leaky_relu(x, 0.1)], [(F,), (EMPTY,)]),
    "cast": (lambda tf, x: [tf.cast(x, t) for t in (tf.int32, tf.bool, tf.float64, tf.float16)], SINGLES),
    "matmul": (
        lambda tf, x, y: tf.matmul(x, y),
        [(F, F.T), (N.T, N), (F, F), (EMPTY.T, EMPTY), (F[0], F.T), (F, CUBE)],
    ),
    "matmul transposed": (lambda tf, x: [tf.matmul(x, x, True), tf.matmul(x, x, False, True)], [(F,), (CUBE,)]),
    "matmul of matrices": (lambda tf, x: tf.matmul(tf.reshape(x, [2, -1]), tf.reshape(x, [-1, 2])), [(CUBE,)]),
    "add_n": (lambda tf, x, y: tf.add_n([x, y, x]), [(F, F), (F, F[0])]),
    "bias_add": (lambda tf, x, y: tf.nn.bias_add(x, y), [(F, F[0]), (F, F[:, 0])]),
    "clip": (lambda tf, x: tf.clip_by_value(x, -1, 2), [(F,), (N,)]),
    "cumsum options": (lambda tf, x: tf.cumsum(x, -1, exclusive=True, reverse=True), [(CUBE,), (EMPTY,)]),
    "top_k": (lambda tf, x: list(tf.nn.top_k(x, 2)), [(F,), (N * 0,), (F[:, :1],), (EMPTY,)]),
    "range": (lambda tf, a, b, c: tf.range(a, b, c), [N[1], N[1, [0, 2, 1]], N[1, [2, 0, 1]], F[1, [0, 2, 1]], N[0]]),
    "linspace": (lambda tf, a, b: tf.linspace(a, b, 4), [F[1, :2]]),
    "reshape": (lambda tf, x, s: tf.reshape(x, s), [(F, N[0, 1:2]), (F, N[1, :2]), (CUBE, np.int32([4, -1, 2]))]),
    "expand_dims": (lambda tf, x: [tf.expand_dims(x, -1), tf.squeeze(tf.expand_dims(x, 1), [1])], SINGLES),
    "fill": (lambda tf, s, x: [tf.fill(s, x), tf.zeros(s), tf.ones(s, tf.int64)], [(N[1], F[0, 0]), (N[0], N[0, 0])]),
    "stack": (lambda tf, x, y: [tf.stack([x, y]), tf.stack([x, y], -1)], [(F, F), (F, F.T), (EMPTY, EMPTY)]),
    "concat": (lambda tf, x, y: tf.concat([x, y], 0), [(F, F), (F, EMPTY), (F, F.T), (F, N)]),
    "split": (lambda tf, x: [*tf.split(x, 2, -1), *tf.split(x, [1, -1], 1)], [(CUBE,), (F,)]),
    "unstack axis": (lambda tf, x: tf.unstack(x, 3, 1), [(CUBE,), (F.T,)]),
    "tf.slice": (lambda tf, x, b: tf.slice(x, b, [1, -1]), [(F, N[1, :2]), (F, N[1, 1:])]),
    "transpose perm": (lambda tf, x: tf.transpose(x, [1, 2, 0]), [(CUBE,), (F,)]),
    "tile": (lambda tf, x, m: tf.tile(x, m), [(F, N[1, :2]), (F, N[1]), (EMPTY, N[1, :2])]),
    "pad": (
        lambda tf, x: [tf.pad(x, [[1, 0], [0, 2]]), tf.pad(x, [[0, 1]] * 2, constant_values=4)],
        [(F,), (N,), (CUBE,)],
    ),
    "broadcast_to": (lambda tf, x: tf.broadcast_to(x, [2, 2, 3]), [(F,), (F[0],), (F.T,)]),
    "reverse": (lambda tf, x: tf.reverse(x, [-1]), [(CUBE,), (EMPTY,)]),
    "gather": (
        lambda tf, x, i: [tf.gather(x, i), tf.gather(x, i, axis=1)],
        [(CUBE, N[1:, :1]), (F, N[0, 1]), (F, N[1])],
    ),
    "resource gather": (lambda tf, i: tf.gather(tf.Variable(F, use_resource=True), i), [(N[1, :1],), (N[1],)]),
    "select": (lambda tf, c, x, y: tf.where(c, x, y), [(B, F, -F), (B[:, 0], N, -N), (B, F, F[0])]),
    "select_v2": (lambda tf, c, x, y: tf.where_v2(c, x, y), [(B, F, F[0]), (B[:, 0], F, F)]),
    "one_hot": (lambda tf, i: [tf.one_hot(i, 3), tf.one_hot(i, 2, 5, 1, axis=0)], [(N,), (N[1, 0],)]),
    "check_numerics": (lambda tf, x: tf.check_numerics(x, "bad"), [(F,), (ODD,)]),
    "ensure_shape": (lambda tf, x: tf.ensure_shape(x, [None, 3]), [(F,), (F.T,)]),
    "defaults": (lambda tf, x: [tf.placeholder_with_default(x, None), *tf.tuple([x, x]), tf.Print(x, [x])], [(F,)]),
    "assert": (lambda tf, c: tf.tuple([c], control_inputs=[tf.Assert(c, [1])]), [(B[0, 0],), (B[1, 0],)]),
    "constants": (lambda tf: [tf.constant(2, shape=[2, 2]), tf.constant([1.0, 2], shape=[3]), tf.eye(2)], [()]),
    "moments": (lambda tf, x: list(tf.nn.moments(x, [0])), [(F,)]),
    "softmax loss": (lambda tf, x: tf.nn.softmax_cross_entropy_with_logits(labels=tf.nn.softmax(-x), logits=x), [(F,)]),
    "sigmoid loss": (lambda tf, x: tf.nn.sigmoid_cross_entropy_with_logits(labels=tf.sigmoid(-x), logits=x), [(F,)]),
    "summaries": (lambda tf, x: tf.summary.merge([tf.summary.scalar("a", x), tf.summary.scalar("b", x)]), [(F[0, 0],)]),
    "dequeue_many": (
        through_queue(lambda tf, queue: tf.reduce_sum(queue.dequeue_many(3), 0)),
        [(N,), (N[:1],), (N.T,)],
    ),
    "dequeue_up_to": (through_queue(lambda tf, queue: tf.reduce_sum(queue.dequeue_up_to(5), 0)), [(N,)]),
    "dequeue": (through_queue(lambda tf, queue: queue.dequeue()), [(N[:1],)]),
    "size of a queue": (through_queue(lambda tf, queue: queue.size()), [(N,)]),
    "loop": (looping, [(N[1, 1],)]),
    "rint": (lambda tf, x: tf.rint(x), [(F,)]),
    "truncating": (lambda tf, x, y: [tf.truncatediv(x, y), tf.truncatemod(x, y)], [(N, -N[1, 1])]),
    "setdiff1d": (lambda tf, x, y: tf.setdiff1d(x, y), [(N[1], N[1, :1])]),
    "count_up_to": (lambda tf, x: [tf.Variable(1, use_resource=r).count_up_to(5) + x for r in (False, True)], [(N,)]),
    "decode_csv": (lambda tf, x: tf.decode_csv(x, [[0], [1.5], [""]]), [(np.array([b'1,,"a,b"', b"2,3,c"], object),)]),
    "decode_raw": (lambda tf, x: tf.decode_raw(x, tf.uint8), [(TEXT[1:],), (TEXT,)]),
    "string_to_number": (lambda tf, x: tf.string_to_number(x), [(np.array([b"1.5", b"-2"], object),), (TEXT,)]),
    "read_file": (lambda tf, x: tf.read_file(x), [(np.array(__file__.encode(), object),)]),
    "svd": (lambda tf, x: [tf.abs(part) for part in tf.svd(x)], [(F.astype(np.float64),)]),
    "qr": (lambda tf, x: [tf.abs(part) for part in tf.qr(x)], [(F.astype(np.float64),)]),
    "eig": (lambda tf, x: [tf.abs(part) for part in tf.self_adjoint_eig(x)], [((F @ F.T).astype(np.float64),)]),
    "ref cond": (either_assign, [(B[0, 0],), (B[1, 0],)]),
}
ERROR = "an error"


def outcome(tf, session_for, build, inputs, static):
    """Values and static shapes; where the libraries refuse, they may do so at build time or in the run."""
    with tf.Graph().as_default() as graph:
        try:
            fed = [
                tf.placeholder(x.dtype if x.dtype != object else tf.string, x.shape if static else None) for x in inputs
            ]
            fetches = build(tf, *fed)
            fetches = list(fetches) if isinstance(fetches, list | tuple) else [fetches]
            initializer, session = tf.global_variables_initializer().name, session_for(graph)
            session.run(initializer)
            values = session.run([f.name for f in fetches], {p.name: x for p, x in zip(fed, inputs, strict=True)})
        except Exception as error:
            assert isinstance(error, TypeError | ValueError) or hasattr(error, "error_code")
            return ERROR
    assert all(fetch.shape.is_compatible_with(np.shape(v)) for fetch, v in zip(fetches, values, strict=True))
    return [np.asarray(value) for value in values]


@pytest.mark.parametrize("name", CASES)
def test_kernel(tf, plain_config, name):
    def exported(graph):
        with tf.Graph().as_default():
            tf.import_graph_def(tf.GraphDef.FromString(graph.as_graph_def().SerializeToString()), name="")
            return tf.Session(config=plain_config)

    build, input_sets = CASES[name]
    agreed = 0
    for inputs, static in itertools.product(input_sets, (True, False)):
        theirs = outcome(tf, lambda graph: tf.Session(config=plain_config), build, inputs, static)
        for session_for in (lambda graph: ag.Session(fetch_fed=True), exported):
            ours = outcome(ag, session_for, build, inputs, static)
            where = f"inputs {inputs}, static={static}, exported={session_for is exported}"
            assert (ours is ERROR) == (theirs is ERROR), f"ours {ours}, theirs {theirs}; {where}"
            for mine, other in zip(ours, theirs, strict=True) if ours is not ERROR else ():
                assert (mine.dtype, mine.shape) == (other.dtype, other.shape), where
                if mine.dtype.kind == "f":
                    np.testing.assert_allclose(mine, other, rtol=2e-5, atol=1e-6, err_msg=where)
                else:
                    np.testing.assert_array_equal(mine, other, err_msg=where)
                agreed += 1
    assert agreed


def test_ops_that_only_imported_graphs_hold(tf, plain_config):
    with tf.Graph().as_default() as graph:
        raw, variable = tf.raw_ops, tf.Variable(1)
        fetches = [raw.Div(x=N, y=-2), raw.Gather(params=F, indices=[1]), raw.BatchMatMul(x=CUBE, y=CUBE, adj_y=True)]
        fetches += [
            raw.PreventGradient(input=F),
            raw.ZerosLike(x=F),
            raw.OnesLike(x=N),
            raw.RefIdentity(input=variable._ref()),
        ]
        with tf.control_dependencies([raw.ControlTrigger()]):
            fetches.append(tf.constant([7] * 5) + tf.zeros([5], tf.int32))
        session = tf.Session(config=plain_config)
    ag.import_graph_def(graph.as_graph_def(), name="")
    results = []
    for each in (session, ag.Session()):
        each.run(variable.initializer.name)
        results.append([value.tolist() for value in each.run([fetch.name for fetch in fetches])])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "draw",
    [
        lambda tf: tf.random_uniform([20_000], -1, 3),
        lambda tf: tf.random_uniform([20_000], 2, 6, tf.int64),
        lambda tf: tf.random_normal([20_000], 1, 2, tf.float64),
        lambda tf: tf.truncated_normal([20_000]),
        lambda tf: tf.random_shuffle(tf.range(9)),
        lambda tf: tf.glorot_uniform_initializer()([100, 200]) * 20,
        lambda tf: tf.variance_scaling_initializer()([100, 200]) * 20,
        lambda tf: tf.nn.dropout(tf.ones([20_000]), rate=0.25),
    ],
)
def test_random_ops_have_tensorflows_distributions(tf, draw):
    with tf.Graph().as_default():
        tf.set_random_seed(1)
        theirs = tf.Session().run(draw(tf))
    ours = ag.Session().run(draw(ag))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    np.testing.assert_allclose(*(np.quantile(values, [0.05, 0.3, 0.6, 0.95]) for values in (ours, theirs)), atol=0.12)


def test_every_kernel_is_compared():
    for build, input_sets in CASES.values():
        for inputs in input_sets:
            try:
                build(ag, *(ag.placeholder(x.dtype) for x in inputs))
            except (TypeError, ValueError):
                continue
    for name, (function, _) in gradient_cases.CASES.items():  # test_training compares these, and their gradients
        xs = list(map(ag.constant, gradient_cases.inputs_for(name, 0)))
        ag.gradients(function(ag, *xs), xs)
    built = {op.type for op in ag.get_default_graph().get_operations()}
    for model, optimizer, use_resource in itertools.product(["mlp", "embedding"], OPTIMIZERS, [False, True]):
        with ag.Graph().as_default() as graph:
            training_step(ag, model, optimizer, use_resource)
        built |= {op.type for op in graph.get_operations()}
    imported = "Div Gather BatchMatMul PreventGradient ZerosLike OnesLike RefIdentity ControlTrigger"
    same_kernel = "Variable PlaceholderV2 RefExit RefNextIteration"
    no_twin = "PyFunc PyFuncStateless RandomShuffleQueueV2 SaveV2 RestoreV2 HistogramSummary"
    can_run = {name for name, record in RECORDS.items() if record.kernel and not record.is_random}
    assert sorted(can_run - built - set(f"{imported} {same_kernel} {no_twin}".split())) == []
