"""Differentiable functions of `tf` and some tensors, with the tensors' shapes. Each input lies between 0.2 and 0.9.

It runs on TensorFlow 1.15's Python 3.7 too.
"""

import numpy as np

M, CUBE, IMAGES = (3, 4), (2, 3, 4), (2, 5, 4, 2)
UNARY = """negative abs sign square sqrt rsqrt reciprocal exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh
sigmoid asinh atanh erf erfc identity transpose squeeze matrix_transpose trace matrix_diag cumsum cumprod norm
reduce_logsumexp nn.softmax nn.log_softmax nn.l2_loss nn.l2_normalize""".split()
ACTIVATIONS = "relu relu6 elu selu softplus softsign leaky_relu".split()
BINARY = "add subtract multiply truediv div_no_nan maximum minimum squared_difference pow mod".split()
REDUCTIONS = "reduce_sum reduce_mean reduce_prod reduce_max reduce_min".split()


def function(tf, name):
    return getattr(tf.nn, name[3:]) if name.startswith("nn.") else getattr(tf, name)


def well_posed(tf, x):
    return tf.matmul(x, x, transpose_b=True) + np.eye(3)


def power_loop(tf, x, y):
    return tf.while_loop(lambda i, *_: i < 3, lambda i, a, b: (i + 1, tf.tanh(a * b + y), a), [0, x, x * y])[1]


def branching_loop(tf, x, y):
    def body(i, a):
        return i + 1, tf.cond(i % 2 > 0, lambda: tf.sin(a) / y, lambda: tf.cond(i > 1, lambda: a * a, lambda: a + y))

    return tf.while_loop(lambda i, _: i < 4, body, [0, x])[1]


def nested_loops(tf, x, y):
    def outer(i, a):
        return i + 1, tf.while_loop(lambda j, _: j < i, lambda j, b: (j + 1, tf.sin(b) * y + a), [0, a])[1]

    return tf.while_loop(lambda i, _: i < 3, outer, [0, x])[1]


def loop_in_branch(taken):
    return lambda tf, x, y: tf.cond(tf.constant(taken), lambda: power_loop(tf, x, y), lambda: x * y)


def loop_in_branch_in_loop(tf, x, y):
    def body(i, a):
        return i + 1, tf.cond(i > 0, lambda: power_loop(tf, a, y), lambda: a * y)

    return tf.while_loop(lambda i, _: i < 3, body, [0, x])[1]


def growing_loop(tf, x):
    loose = [tf.TensorShape([]), tf.TensorShape([None, 4])]
    return tf.while_loop(lambda i, _: i < 2, lambda i, a: (i + 1, tf.concat([a * a, x], 0)), [0, x], loose)[1]


def looked_up_in_loop(tf, x):
    start = tf.zeros([4], x.dtype)
    return tf.while_loop(lambda i, _: i < 4, lambda i, a: (i + 1, tf.sin(a) + tf.gather(x, i % 3)), [0, start])[1]


def tensor_array(tf, x, y):
    array = tf.TensorArray(x.dtype, 1, dynamic_size=True, clear_after_read=False).write(0, x).write(2, y * x)
    array = array.write(1, array.read(0) * array.read(2))
    return tf.reduce_sum(array.stack(), 0) + array.concat()[1] + array.gather([2])[0]


def batch_norm(training):
    def build(tf, x, scale, offset):
        x, scale, offset = (tf.cast(each, tf.float32) for each in (x, scale, offset))
        given = () if training else (np.float32([0.4, 0.6]), np.float32([0.1, 0.2]))
        return tf.nn.fused_batch_norm(x, scale, offset, *given, is_training=training)[0]

    return build


def second_order(inner):
    return lambda tf, x, *rest: tf.gradients(tf.square(inner(tf, x, *rest)), x)[0]


def sampled(name):
    def build(tf, weights, biases, x):
        drawn = np.int64([0, 2, 4]), np.float32([[0.2], [0.3], [0.1]]), np.float32([0.5, 0.3, 0.1])
        weights, biases, x = (tf.cast(each, tf.float32) for each in (weights, biases, x))
        return getattr(tf.nn, name)(weights, biases, np.int64([[1], [2], [3]]), x, 3, 5, sampled_values=drawn)

    return build


CASES = {name: (lambda tf, x, name=name: function(tf, name)(x), [M]) for name in UNARY}
CASES.update({name: (lambda tf, x, name=name: getattr(tf.nn, name)(20 * x - 10), [M]) for name in ACTIVATIONS})
for shapes in ([M, M], [M, (4,)], [(3, 1), (2, 1, 4)], [(), M]):
    CASES.update({f"{n} {shapes}": (lambda tf, x, y, n=n: function(tf, n)(x, y), shapes) for n in BINARY})
for axis, keep in ((None, False), (1, False), ([0, -1], True), ([-1, 0], False)):
    CASES.update(
        {f"{n} {axis}": (lambda tf, x, n=n, a=axis, k=keep: function(tf, n)(x, a, k), [CUBE]) for n in REDUCTIONS}
    )
for flips in ((False, False), (True, False), (False, True), (True, True)):
    CASES[f"matmul {flips}"] = lambda tf, x, y, f=flips: tf.matmul(x, y, *f), [(3, 3), (3, 3)]
    CASES[f"batch matmul {flips}"] = lambda tf, x, y, f=flips: tf.matmul(x, y, *f), [(2, 3, 3), (1, 3, 3)]
for padding, stride in (("SAME", 1), ("SAME", 2), ("VALID", 1), ("VALID", 2)):
    way = [1, stride, stride, 1], padding
    CASES[f"conv2d {way}"] = lambda tf, x, y, w=way: tf.nn.conv2d(x, y, *w), [IMAGES, (3, 2, 2, 3)]
    for pool in ("max_pool", "avg_pool"):
        CASES[f"{pool} {way}"] = lambda tf, x, p=pool, w=way: getattr(tf.nn, p)(x, [1, 3, 2, 1], *w), [IMAGES]
CASES.update(
    {
        "operators": (lambda tf, x, y: (x + y) * (x - y) / y + x**2, [M, M]),
        "acosh": (lambda tf, x: tf.acosh(x + 1), [M]),
        "atan2": (lambda tf, x, y: tf.atan2(x, y), [M, M]),
        "cast": (lambda tf, x: tf.cast(x, tf.float32), [M]),
        "add_n": (lambda tf, x, y: tf.add_n([x, y, x]), [M, M]),
        "sum over a tensor of axes": (lambda tf, x: tf.reduce_mean(x, tf.identity([-1, 0])), [CUBE]),
        "product with a zero": (
            lambda tf, x: tf.reduce_prod(x * np.eye(3, 4)[::-1] + x * (np.eye(3, 4) < 1) * np.tri(3, 4, 2), 1),
            [M],
        ),
        "running backwards": (lambda tf, x: tf.cumsum(x, 1, True, True) + tf.cumprod(x, 1, True, True), [M]),
        "checks": (lambda tf, x: tf.ensure_shape(tf.check_numerics(tf.Print(x, [], first_n=0), "x"), M), [M]),
        "default": (lambda tf, x: tf.placeholder_with_default(x, M), [M]),
        "reshape": (lambda tf, x: tf.expand_dims(tf.reshape(x, [-1, 2]), 1), [M]),
        "transpose by a tensor": (lambda tf, x: tf.transpose(x, tf.identity([1, 2, 0])), [CUBE]),
        "fill": (lambda tf, x: tf.fill([2, 3], x), [()]),
        "tile": (lambda tf, x: tf.tile(x, [2, 3]), [M]),
        "pad": (lambda tf, x: tf.pad(x, [[1, 0], [2, 1]]) + tf.pad(x, [[0, 1], [1, 2]], constant_values=2), [M]),
        "mirror": (
            lambda tf, x: tf.pad(x, [[1, 2], [2, 0]], "REFLECT") * tf.pad(x, [[3, 0], [1, 1]], "SYMMETRIC"),
            [M],
        ),
        "broadcast_to": (lambda tf, x: tf.broadcast_to(x, CUBE), [(3, 1)]),
        "reverse": (lambda tf, x: tf.reverse(x, [1]), [M]),
        "reverse_sequence": (lambda tf, x: tf.reverse_sequence(x, [2, 4, 0], 1, 0), [M]),
        "stack": (lambda tf, x, y: tf.stack([x, y], 1), [M, M]),
        "concat": (lambda tf, x, y: tf.concat([x, y], -1), [M, (3, 2)]),
        "unstack": (lambda tf, x: tf.unstack(x, 4, 1)[1], [M]),
        "split": (lambda tf, x: tf.split(x, 2, 1)[1] * tf.split(x, [1, -1], 1)[0], [M]),
        "subscript": (lambda tf, x: x[1, None, ::-2], [CUBE]),
        "slice": (lambda tf, x: tf.slice(x, [1, 1], [-1, 2]), [M]),
        "gather": (lambda tf, x: tf.gather(x, [[2, 0], [2, 1]]), [M]),
        "gather twice": (lambda tf, x: tf.gather(x, [2]) * tf.gather(x, np.int32([0, 2])), [M]),
        "gather and use": (lambda tf, x: tf.gather(x, 1) * x, [M]),
        "gather columns": (lambda tf, x: tf.gather(x, [2, 2, 0], axis=1), [CUBE]),
        "gather_nd": (lambda tf, x: tf.gather_nd(x, [[0, 1], [1, 1], [0, 1]]) + tf.gather_nd(x, [[1]]), [CUBE]),
        "scatter_nd": (lambda tf, x: tf.scatter_nd([[1], [0], [1]], x, [2, 4]), [M]),
        "segments": (lambda tf, x: tf.unsorted_segment_sum(x, [1, -1, 1], 3), [M]),
        "segment_max": (lambda tf, x: tf.segment_max(x, [0, 2, 2]) + tf.segment_mean(x, [0, 0, 2]), [M]),
        "boolean_mask": (lambda tf, x: tf.boolean_mask(x, [True, False, True]), [M]),
        "shards": (lambda tf, x, y: tf.nn.embedding_lookup([x, y], [4, 1, 1], max_norm=1.0), [M, (2, 4)]),
        "where": (lambda tf, x, y: tf.where([True, False, True], x, y), [M, M]),
        "where_v2": (lambda tf, x, y: tf.where_v2(np.eye(3, 4) > 0, x, y), [M, (4,)]),
        "top_k": (lambda tf, x: tf.nn.top_k(x, 2)[0], [CUBE]),
        "clip_by_value": (lambda tf, x: tf.clip_by_value(x, 0.4, 0.7), [M]),
        "clip_by_norm": (lambda tf, x: tf.clip_by_norm(x, 1.1, [1]), [M]),
        "clip_by_global_norm": (lambda tf, x, y: tf.clip_by_global_norm([x, y], np.float64(1))[0][0], [M, M]),
        "bias_add": (lambda tf, x, y: tf.nn.bias_add(x, y), [CUBE, (4,)]),
        "tensordot": (lambda tf, x, y: tf.tensordot(x, y, [[1, 2], [0, 1]]), [CUBE, (3, 4, 2)]),
        "einsum": (lambda tf, x, y: tf.einsum("bij,bjk->bki", x, y), [CUBE, (2, 4, 2)]),
        "band": (lambda tf, x: tf.matrix_band_part(x, 1, 0), [M]),
        "diagonals": (lambda tf, x: tf.diag_part(tf.diag(x)) * tf.matrix_diag_part(tf.matrix_diag(x)), [M]),
        "determinant": (lambda tf, x: tf.matrix_determinant(x + np.eye(3) * 2), [(2, 3, 3)]),
        "inverse": (lambda tf, x: tf.matrix_inverse(x + np.eye(3) * 2), [(3, 3)]),
        "solve": (lambda tf, x, y: tf.matrix_solve(x + np.eye(3) * 2, y, adjoint=True), [(3, 3), M]),
        "cholesky": (lambda tf, x: tf.cholesky(well_posed(tf, x)), [M]),
        "conv1d": (lambda tf, x, y: tf.nn.conv1d(x, y, 2, "SAME"), [CUBE, (2, 4, 2)]),
        "atrous": (lambda tf, x, y: tf.nn.atrous_conv2d(x, y, 2, "SAME"), [IMAGES, (2, 2, 2, 1)]),
        "conv2d_transpose": (
            lambda tf, x, y: tf.nn.conv2d_transpose(x, y, [2, 10, 8, 3], [1, 2, 2, 1]),
            [IMAGES, (3, 3, 3, 2)],
        ),
        "lrn": (lambda tf, x: tf.nn.lrn(tf.cast(x, tf.float32), 1), [(1, 2, 2, 4)]),
        "moments": (lambda tf, x, y: tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), y, y, 0.1), [M, (4,)]),
        "fused batch norm": (batch_norm(True), [IMAGES, (2,), (2,)]),
        "fused batch norm at rest": (batch_norm(False), [IMAGES, (2,), (2,)]),
        "softmax loss": (lambda tf, x, y: tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(y), x), [M, M]),
        "softmax loss down": (
            lambda tf, x: tf.nn.softmax_cross_entropy_with_logits(labels=np.eye(3), logits=x, dim=0),
            [(3, 3)],
        ),
        "sparse loss": (
            lambda tf, x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[[1, 0, 3]] * 2, logits=x),
            [CUBE],
        ),
        "sigmoid loss": (lambda tf, x, y: tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=x - 0.5), [M, M]),
        "weighted loss": (lambda tf, x, y: tf.nn.weighted_cross_entropy_with_logits(y, x, 3.0), [M, M]),
        "nce_loss": (sampled("nce_loss"), [(5, 4), (5,), M]),
        "sampled_softmax_loss": (sampled("sampled_softmax_loss"), [(5, 4), (5,), M]),
        "cond taken": (lambda tf, x, y: tf.cond(tf.constant(True), lambda: x * y, lambda: tf.sin(x)), [M, M]),
        "cond not taken": (lambda tf, x, y: tf.cond(tf.constant(False), lambda: x * y, lambda: tf.sin(x)), [M, M]),
        "gather in a cond": (lambda tf, x: tf.cond(tf.constant(True), lambda: tf.gather(x, 1), lambda: x[0]), [M]),
        "loop": (power_loop, [M, M]),
        "loop of no iterations": (
            lambda tf, x: tf.while_loop(lambda a: tf.reduce_sum(a) < 0, lambda a: a * x, [x]),
            [M],
        ),
        "branches in a loop": (branching_loop, [M, M]),
        "nested loops": (nested_loops, [M, M]),
        "loop in a branch": (loop_in_branch(True), [M, M]),
        "loop in a dead branch": (loop_in_branch(False), [M, M]),
        "loop in a branch in a loop": (loop_in_branch_in_loop, [M, M]),
        "growing loop": (growing_loop, [M]),
        "gather in a loop": (looked_up_in_loop, [M]),
        "TensorArray": (tensor_array, [M, M]),
        "map_fn": (lambda tf, x, y: tf.map_fn(lambda row: tf.sin(row) * y, x), [M, (4,)]),
        "map_fn twice": (lambda tf, x: tf.map_fn(lambda rows: tf.map_fn(lambda row: row * rows[0], rows), x), [CUBE]),
        "scan": (lambda tf, x, y: tf.scan(lambda a, row: tf.sin(a) * row, x, y), [M, (4,)]),
        "scan from the first": (lambda tf, x: tf.scan(lambda a, row: a * row, x, reverse=True), [M]),
        "folds": (lambda tf, x: tf.foldl(lambda a, row: a / row, x) + tf.foldr(lambda a, row: a * a + row, x), [M]),
        "second order": (second_order(lambda tf, x, y: tf.nn.relu(tf.nn.bias_add(tf.tanh(x)[::-1], y) - 1)), [M, (4,)]),
        "second order of a bias": (second_order(lambda tf, y, x: tf.nn.bias_add(x, y)), [(4,), M]),
        "second order of images": (
            second_order(lambda tf, x, y: tf.nn.avg_pool(tf.nn.conv2d(x, y, [1] * 4, "SAME"), 2, 2, "SAME")),
            [IMAGES, (2, 2, 2, 2)],
        ),
    }
)


def inputs_for(name, seed):
    """Well apart from each other, so that no maximum or kink changes within a small step."""
    random = np.random.RandomState(seed)
    shapes = CASES[name][1]
    counts = [int(np.prod(shape)) for shape in shapes]
    values = random.permutation(np.linspace(0.2, 0.9, sum(counts) + 2)[1:-1]) + random.uniform(1e-4, 9e-4, sum(counts))
    return [part.reshape(shape) for part, shape in zip(np.split(values, np.cumsum(counts)[:-1]), shapes)]


def weighted_sum(tf, y):
    """A number to which every element matters differently."""
    weights = tf.reshape(tf.cos(tf.cast(tf.range(tf.size(y)), y.dtype)), tf.shape(y))
    return tf.reduce_sum(y * weights)
