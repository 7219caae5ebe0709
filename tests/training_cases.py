"""Small models and optimizers, as functions of `tf`. It runs on TensorFlow 1.15's Python 3.7 too."""

import numpy as np

BATCH = 6
LABELS = np.int64([0, 2, 1, 1, 0, 2])


def fed(tf, *shape):
    return tf.placeholder_with_default(
        np.float32(np.random.RandomState(0).normal(size=(BATCH, *shape))), (None, *shape)
    )


def mlp(tf):
    hidden = tf.layers.dense(fed(tf, 5), 8, tf.nn.relu, kernel_regularizer=lambda w: 0.01 * tf.nn.l2_loss(w))
    tf.losses.softmax_cross_entropy(tf.one_hot(LABELS, 3), tf.layers.dense(hidden, 3), label_smoothing=0.1)
    return tf.losses.get_total_loss()


def convolutional(tf):
    training = tf.placeholder_with_default(True, ())
    x = tf.layers.conv2d(fed(tf, 8, 8, 2), 4, 3, padding="same", use_bias=False)
    x = tf.layers.max_pooling2d(tf.nn.relu(tf.layers.batch_normalization(x, momentum=0.9, training=training)), 2, 2)
    x = tf.layers.average_pooling2d(tf.layers.conv2d_transpose(x, 2, 3, 2, activation=tf.tanh), 3, 2, "same")
    x = tf.layers.batch_normalization(tf.layers.dense(tf.layers.flatten(x), 5, use_bias=False), training=training)
    return tf.losses.sparse_softmax_cross_entropy(LABELS, tf.layers.dense(x, 3))


def lstm(tf):
    cells = tf.nn.rnn_cell.BasicLSTMCell(4), tf.nn.rnn_cell.LSTMCell(5, use_peepholes=True, num_proj=3)
    outputs, state = tf.nn.dynamic_rnn(
        tf.nn.rnn_cell.MultiRNNCell(cells), fed(tf, 4, 2), [4, 3, 1, 4, 2, 4], dtype=tf.float32
    )
    return tf.losses.sparse_softmax_cross_entropy(LABELS, state[1].h + tf.reduce_mean(outputs, 1))


def both_ways(tf):
    cells = tf.nn.rnn_cell.GRUCell(3), tf.nn.rnn_cell.BasicRNNCell(2)
    outputs, _ = tf.nn.bidirectional_dynamic_rnn(*cells, fed(tf, 3, 2), [3, 3, 1, 2, 2, 3], dtype=tf.float32)
    steps = tf.unstack(tf.layers.conv1d(tf.concat(outputs, 2), 3, 2), axis=1)
    last = tf.nn.static_rnn(tf.nn.rnn_cell.LSTMCell(3), steps, dtype=tf.float32)[0][-1]
    return tf.losses.huber_loss(tf.one_hot(LABELS, 3), last, np.float32([[1], [0], [2], [1], [1], [1]]), delta=0.5)


def embedding(tf):
    rows = tf.nn.embedding_lookup(tf.get_variable("table", [7, 3]), [5, 1, 1, 0, 3, 5])
    return tf.losses.mean_squared_error(tf.one_hot(LABELS, 3), tf.layers.dense(rows, 3))


MODELS = {model.__name__: model for model in (mlp, convolutional, lstm, both_ways, embedding)}
OPTIMIZERS = {
    "descent": lambda tf, step: tf.train.GradientDescentOptimizer(tf.train.exponential_decay(0.1, step, 5, 0.5, True)),
    "momentum": lambda tf, step: tf.train.MomentumOptimizer(tf.train.polynomial_decay(0.05, step, 15), 0.9),
    "nesterov": lambda tf, step: tf.train.MomentumOptimizer(0.02, 0.8, use_locking=True, use_nesterov=True),
    "adam": lambda tf, step: tf.train.AdamOptimizer(tf.train.piecewise_constant(step, [4, 9], [0.01, 0.005, 0.002])),
    "rmsprop": lambda tf, step: tf.train.RMSPropOptimizer(tf.train.cosine_decay(0.01, step, 30), momentum=0.5),
    "centered": lambda tf, step: tf.train.RMSPropOptimizer(
        tf.train.inverse_time_decay(0.01, step, 3, 0.5), centered=True
    ),
    "adagrad": lambda tf, step: tf.train.AdagradOptimizer(tf.train.natural_exp_decay(0.1, step, 10, 0.5)),
    "adadelta": lambda tf, step: tf.train.AdadeltaOptimizer(1.0, epsilon=1e-5),
    "ftrl": lambda tf, step: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=1e-3),
}


def training_step(tf, model, optimizer, use_resource):
    with tf.variable_scope(tf.get_variable_scope(), use_resource=use_resource):
        loss, step = MODELS[model](tf), tf.train.get_or_create_global_step()
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            train = OPTIMIZERS[optimizer](tf, step).minimize(loss, step)
        averages = tf.train.ExponentialMovingAverage(0.8, step)
        with tf.control_dependencies([train]):
            return loss, averages.apply()


def trained(tf, model, optimizer, use_resource, config=None):
    """Each variable after 20 steps, by name."""
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        _, train = training_step(tf, model, optimizer, use_resource)
        session.run(tf.global_variables_initializer())
        random = np.random.RandomState(1)
        for variable in sorted(tf.trainable_variables(), key=lambda each: each.name):
            start = random.uniform(-0.5, 0.5, variable.shape.as_list())
            for each in tf.global_variables(variable.op.name + "(:|/Exp)"):
                each.load(start, session)
        for _ in range(20):
            session.run(train)
        return session.run({variable.name: variable for variable in tf.global_variables()})
