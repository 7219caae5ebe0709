"""Faults that TensorFlow 1 users reported in public, each rebuilt as a small case."""


def deposit_goes_missing(tf):
    """Two read-then-assign updates behind one barrier: either one can be lost."""
    balance = tf.Variable(50)
    deposits = [balance.assign(balance + 7), balance.assign(balance + 300)]
    with tf.control_dependencies(deposits):
        done = tf.constant(1)
    return [done, balance]


def reset_beside_count(tf):
    """An initializer fetched with an unlocked add runs before or after it: at least 5 and 8."""
    hits = tf.Variable([5])
    return [hits, tf.assign_add(hits, [3]), tf.variables_initializer([hits])]


def rotation_smears_values(tf):
    """Grouped assigns are not simultaneous: at least six smears, and the copies can also overlap."""
    left, middle, right = tf.Variable(4), tf.Variable(5), tf.Variable(6)
    return tf.group(tf.assign(left, middle), tf.assign(middle, right), tf.assign(right, left))


def logged_value_races_update(tf):
    """The logged level is from before or after the step; the gap, which feeds the step, is always old."""
    level = tf.Variable(20)
    gap = 32 - level
    return {"logged": [level * 10, gap], "step": tf.assign_add(level, gap // 4)}


def step_number_is_off_by_one(tf):
    """A resource counter fetched with its increment is old or new; a ref counter is always new."""
    plain, resource = tf.Variable(9), tf.Variable(9, use_resource=True)
    return [plain, resource, tf.group(tf.assign_add(plain, 1), tf.assign_add(resource, 1))]


def nested_blocks_do_not_order(tf):
    """Nesting waits for both writes but puts neither first."""
    mode = tf.Variable(0)
    outer, inner = tf.assign(mode, 30), tf.assign(mode, 40)
    with tf.control_dependencies([outer]), tf.control_dependencies([inner]):
        return tf.no_op()


def saved_value_changes_afterwards(tf):
    """identity and read_value both show a write that was ordered after them; adding zero does not."""
    score = tf.Variable(11)
    saved = [tf.identity(score), score.read_value(), score + 0]
    with tf.control_dependencies(saved):
        return [saved, tf.assign(score, score * 2)]


def operand_built_outside_block(tf):
    """Only the assign waits for the increment; its operand may use the old divisor."""
    guests, share = tf.Variable(2), tf.Variable(0)
    arrive = tf.assign_add(guests, 1)
    portion = 60 // guests
    with tf.control_dependencies([arrive]):
        return tf.assign(share, portion)


def fetches_ignore_ordered_updates(tf):
    """The updates are ordered and always end the same, but the fetched variables can be stale."""
    width, area = tf.Variable(2, use_resource=True), tf.Variable(7, use_resource=True)
    with tf.control_dependencies([width.assign(area)]):
        update = tf.group(area.assign(width * area))
    return [update, width, area]


def initializer_does_not_cover_read(tf):
    """The variable's shared read op lies outside the block, so it can run before the initializer."""
    stock = tf.Variable(15, trainable=False, collections=[])
    with tf.control_dependencies([stock.initializer]):
        return tf.assign(stock, stock - 4)


def initial_value_inherits_dependency(tf):
    """An initial value built in a block drags the block's op along, unless None clears it."""
    kept, cleared = tf.Variable(0), tf.Variable(0)
    with tf.control_dependencies([tf.assign_add(kept, 1)]):
        first = tf.Variable(tf.zeros([2], tf.int32), trainable=False, collections=[])
    with tf.control_dependencies([tf.assign_add(cleared, 1)]), tf.control_dependencies(None):
        second = tf.Variable(tf.zeros([2], tf.int32), trainable=False, collections=[])
    return tf.variables_initializer([first, second])


def reshaping_assign_leaves_old_shape(tf):
    """A read ordered after a scalar becomes a vector still has at least two possible shapes."""
    cell = tf.Variable(3)
    with tf.control_dependencies([tf.assign(cell, [8], validate_shape=False)]):
        return cell * 10


def untaken_branch_update_races(tf):
    """The dead branch's outside update runs too, before or after the live read: at least two sums."""
    fitting = tf.placeholder(tf.bool, shape=[])
    fits, tests = tf.Variable(0), tf.Variable(0)
    count_fit, count_test = tf.assign(fits, 3), tf.assign(tests, 500)

    def after(update):
        with tf.control_dependencies([update]):
            return fits + tests

    return tf.cond(fitting, lambda: after(count_fit), lambda: after(count_test)), {fitting: False}


def branch_flips_its_own_predicate(tf):
    """The predicate aliases its variable, so at least one late Switch can go the other way."""
    armed = tf.Variable(True)
    payload = tf.constant(6)

    def fire():
        with tf.control_dependencies([tf.assign(armed, False)]):
            return payload * 2

    return tf.cond(armed, fire, lambda: tf.constant(-1))


def loop_reads_cell_before_it_is_written(tf):
    """No iteration waits for the last sliced assign: at least one table built from a stale cell."""
    table = tf.Variable([3, 0, 0])

    def body(i, _):
        return i + 1, table[i].assign(table[i - 1] * 2)

    return tf.while_loop(lambda i, _: i < 3, body, [1, tf.zeros([3], tf.int32)])[1]


def loop_enqueues_one_buffer(tf):
    """Every queued element is the counter's own buffer, so all come out with its last value."""
    fuel = tf.Variable(9)
    trace = tf.FIFOQueue(3, tf.int32, shapes=[()])

    def body(i):
        with tf.control_dependencies([i]):
            burn = tf.assign_sub(fuel, 2, use_locking=True)
        with tf.control_dependencies([trace.enqueue(burn)]):
            return i + 1

    return trace.dequeue_many(tf.while_loop(lambda i: i < 3, body, [0], parallel_iterations=1))


def lookup_races_row_clearing(tf):
    """A gather fetched with a scatter_update sees the padding row cleared or not."""
    rows = tf.Variable([[7, 7], [1, 2], [3, 4]])
    return [tf.gather(rows, [2, 0]), tf.group(tf.scatter_update(rows, [0], [[0, 0]]))]


def group_in_block_orders_nothing(tf):
    """Grouping an existing op inside a block does not delay it: the average can use the old weight."""
    weight, average = tf.Variable(40), tf.Variable(20)
    train = tf.assign_sub(weight, 8)
    smooth = tf.assign(average, (average + weight) // 2)
    with tf.control_dependencies([train]):
        return tf.group(smooth)


def last_batch_is_short(tf):
    """After a close, the leftover element satisfies dequeue_up_to but makes dequeue_many fail."""
    files = tf.FIFOQueue(5, tf.int32, shapes=[()])
    with tf.control_dependencies([files.enqueue_many([[1, 2, 3]])]):
        closed = files.close()
    with tf.control_dependencies([closed]):
        return [files.dequeue_many(2), files.dequeue_up_to(2)]


def queue_looks_empty_before_filling(tf):
    """size can run before the producer while dequeue blocks for it: at least sizes 0, 2 and 3."""
    names = tf.FIFOQueue(4, tf.int32, shapes=[()])
    return [names.size(), names.dequeue(), names.enqueue_many([[21, 22, 23]])]


def fed_tensor_still_runs_as_dependency(tf):
    """Feeding a tensor does not cut a control edge from its op, which then lacks its own feed."""
    scaled = tf.placeholder(tf.int32, shape=[]) * 3
    with tf.control_dependencies([scaled]):
        answer = tf.constant(17)
    return answer, {scaled: 12}


def top_k_indices_are_not_ranks(tf):
    """Endpoint 1 holds the position of each winner, not the rank of each input."""
    tf.nn.top_k(tf.constant([[20, 10, 30], [10, 30, 20], [20, 30, 10], [30, 10, 20]]), k=3, name="best")
    return ["best:0", "best:1"]
