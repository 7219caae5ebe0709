"""Random small programs, all of whose orders could be forced in TensorFlow."""


def random_000(tf):
    v0 = tf.Variable([9, 9, 8])
    v1 = tf.Variable([3, 9, 2])
    t0 = tf.assign(v1, [9, 6, 5])
    t1 = tf.assign_sub(v1, v0, use_locking=True)
    t2 = v1.read_value()
    t3 = tf.assign_add(v1, t1, use_locking=True)
    return [t0, t3, v0]


def random_001(tf):
    v0 = tf.Variable(8)
    t0 = tf.assign_sub(v0, 9, use_locking=True)
    t1 = t0 - 4
    t2 = tf.assign(v0, 3)
    with tf.control_dependencies([t2, t0]):
        t3 = tf.assign(v0, 9)
    t4 = v0 + 5
    return [t1, t2, t3, t4]


def random_002(tf):
    v0 = tf.Variable(4)
    v1 = tf.Variable(5)
    t0 = tf.assign_sub(v0, v0, use_locking=True)
    t1 = tf.reshape(v0, [])
    t2 = tf.stop_gradient(v1)
    t3 = tf.assign(v1, 3)
    return [t0, t2, t3]


def random_004(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(2)
    v2 = tf.Variable(7)
    t0 = tf.assign_sub(v0, 5, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign_sub(v0, 6, use_locking=True) * 2, lambda: v0 + 1)
    t2 = tf.assign_add(v0, 4, use_locking=True)
    return [t0, t1, t2]


def random_006(tf):
    v0 = tf.Variable(6)
    t0 = tf.assign(v0, v0)
    t1 = tf.identity(t0)
    t2 = tf.assign_sub(v0, 8, use_locking=True)
    return [t0, t2]


def random_007(tf):
    v0 = tf.Variable(7, use_resource=True)
    t0 = tf.assign_add(v0, 6, use_locking=True)
    t1 = tf.assign_add(v0, v0, use_locking=True)
    t2 = tf.assign_sub(v0, t1, use_locking=True)
    return [t0, t1, t2]


def random_008(tf):
    v0 = tf.Variable([9, 3, 7])
    v1 = tf.Variable([8, 6, 2])
    t0 = tf.assign(v0, [6, 5, 7])
    with tf.control_dependencies([t0]):
        t1 = tf.assign_sub(v0, v1, use_locking=True)
    with tf.control_dependencies([t0]):
        t2 = t0 - [9, 4, 3]
    t3 = tf.cond(tf.reduce_sum(t2) > 16, lambda: tf.assign_add(v0, [7, 6, 3], use_locking=True) * 2, lambda: v0 + 1)
    return [t0, t2, t3]


def random_009(tf):
    v0 = tf.Variable(4)
    t0 = tf.assign_sub(v0, v0, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = t0 - 8
    t2 = tf.cond(tf.reduce_sum(v0) > 5, lambda: tf.assign_add(v0, 2, use_locking=True) * 2, lambda: v0 + 1)
    return [t0, t2]


def random_010(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(7)
    v2 = tf.Variable(9)
    t0 = tf.assign_sub(v2, v1, use_locking=True)
    t1 = tf.reshape(t0, [])
    with tf.control_dependencies([t1]):
        t2 = tf.assign_add(v0, t1, use_locking=True)
    t3 = tf.identity(t2)
    t4 = tf.cond(tf.reduce_sum(t3) > 5, lambda: tf.assign(v2, 4) * 2, lambda: v1 + 1)
    return [t2, t3, t4]


def random_011(tf):
    v0 = tf.Variable(6)
    v1 = tf.Variable(6)
    v2 = tf.Variable(3)
    t0 = tf.assign_sub(v2, 3, use_locking=True)
    t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign_sub(v0, 8, use_locking=True) * 2, lambda: v0 + 1)
    t2 = tf.assign(v1, 5)
    return [t0, t2]


def random_012(tf):
    v0 = tf.Variable(2)
    v1 = tf.Variable(5)
    v2 = tf.Variable(5)
    t0 = tf.assign_add(v1, v1, use_locking=True)
    t1 = tf.assign_add(v2, 4, use_locking=True)
    t2 = tf.reshape(v1, [])
    return [t1, t2, v1]


def random_013(tf):
    v0 = tf.Variable(6)
    t0 = tf.assign_sub(v0, v0, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.assign_sub(v0, 7, use_locking=True)
    t2 = t1 * 5
    t3 = tf.cond(tf.reduce_sum(t2) > 5, lambda: tf.assign(v0, 6) * 2, lambda: v0 + 1)
    return [t0, t1, t2, t3]


def random_015(tf):
    v0 = tf.Variable([9, 2, 4])
    v1 = tf.Variable([6, 7, 5])
    v2 = tf.Variable([8, 4, 9])
    t0 = tf.assign(v2, v2)
    t1 = tf.assign(v2, [8, 7, 8])
    t2 = tf.assign_sub(v0, [9, 4, 6], use_locking=True)
    with tf.control_dependencies([t2]):
        t3 = v0.read_value()
    return [t0, t1, t2, t3]


def random_017(tf):
    v0 = tf.Variable(3)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = t0 - 6
    t2 = tf.assign_add(v0, 4, use_locking=True)
    t3 = tf.cond(tf.reduce_sum(t1) > 5, lambda: tf.assign(v0, 8) * 2, lambda: v0 + 1)
    return [t0, t1, t2, t3]


def random_019(tf):
    v0 = tf.Variable(5)
    v1 = tf.Variable(7)
    t0 = tf.assign(v1, 3)
    t1 = v0 - 5
    with tf.control_dependencies([t1, t0]):
        t2 = tf.assign(v1, t0)
    t3 = tf.assign(v1, t1)
    t4 = tf.assign(v0, 7)
    return [t0, t1, t2, t3, t4]


def random_022(tf):
    v0 = tf.Variable(9, use_resource=True)
    v1 = tf.Variable(4)
    t0 = tf.assign_add(v0, 2, use_locking=True)
    t1 = tf.assign(v1, 2)
    t2 = tf.assign_sub(v0, t0, use_locking=True)
    with tf.control_dependencies([t1]):
        t3 = v0 - 4
    return [t0, t1, t2, t3]


def random_023(tf):
    v0 = tf.Variable(8)
    v1 = tf.Variable(9, use_resource=True)
    t0 = tf.assign(v1, v1)
    with tf.control_dependencies([t0]):
        t1 = tf.assign(v0, 5)
    t2 = tf.assign(v0, 2)
    return [t1, t2]


def random_025(tf):
    v0 = tf.Variable([9, 6, 6])
    v1 = tf.Variable([9, 7, 9])
    t0 = tf.assign_add(v1, [9, 4, 2], use_locking=True)
    t1 = v1 - t0
    t2 = tf.assign(v1, [2, 4, 3])
    return [t0, t2]


def random_026(tf):
    v0 = tf.Variable(5, use_resource=True)
    v1 = tf.Variable(7, use_resource=True)
    v2 = tf.Variable(8, use_resource=True)
    t0 = tf.assign(v0, v1)
    with tf.control_dependencies([t0]):
        t1 = v2 + 3
    t2 = tf.assign_add(v1, t0, use_locking=True)
    return [t0, t1, t2]


def random_027(tf):
    v0 = tf.Variable([4, 6, 8])
    v1 = tf.Variable([9, 8, 8])
    t0 = tf.assign(v0, [2, 3, 4])
    with tf.control_dependencies([t0]):
        t1 = tf.assign(v0[1], 28) * 1
    t2 = tf.assign(v1, [7, 3, 7])
    t3 = tf.stop_gradient(v0)
    return [t1, t3]


def random_028(tf):
    v0 = tf.Variable([8, 3, 4])
    v1 = tf.Variable([2, 2, 4])
    t0 = tf.assign_sub(v0, [8, 6, 7], use_locking=True)
    t1 = v0 + t0
    t2 = t0 * t0
    t3 = tf.assign(v1[0], 20) * 1
    return [t0, t2, t3]


def random_030(tf):
    v0 = tf.Variable([2, 3, 4])
    v1 = tf.Variable([8, 6, 4])
    t0 = tf.assign(v0, v1)
    with tf.control_dependencies([t0]):
        t1 = tf.cond(tf.reduce_sum(v1) > 16, lambda: tf.assign_add(v1, [8, 4, 4], use_locking=True) * 2, lambda: v0 + 1)
    with tf.control_dependencies([t0, t1]):
        t2 = t0 + t1
    return [t0, t1, t2]


def random_031(tf):
    v0 = tf.Variable(6)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign_sub(v0, 4, use_locking=True) * 2, lambda: v0 + 1)
    t2 = tf.reshape(t1, [])
    with tf.control_dependencies([t1, t2]):
        t3 = tf.reshape(t1, [])
    return [t0, t3]


def random_032(tf):
    v0 = tf.Variable([5, 4, 9])
    v1 = tf.Variable([5, 3, 3])
    v2 = tf.Variable([2, 2, 8])
    t0 = tf.assign_sub(v1, [4, 3, 5], use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.assign(v0, [8, 7, 4])
    with tf.control_dependencies([t1]):
        t2 = v0 * t1
    t3 = tf.assign(v1, t2)
    return [t1, t2, t3]


def random_034(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(4)
    t0 = tf.assign_sub(v1, 3, use_locking=True)
    t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign_add(v0, 8, use_locking=True) * 2, lambda: v1 + 1)
    t2 = t1 + 6
    return [t0, t1, t2, v1]


def random_037(tf):
    v0 = tf.Variable([8, 4, 5])
    v1 = tf.Variable([4, 3, 6])
    v2 = tf.Variable([2, 7, 9])
    t0 = tf.assign(v2, v2)
    t1 = tf.cond(tf.reduce_sum(v0) > 16, lambda: tf.assign(v0, [4, 6, 2]) * 2, lambda: v0 + 1)
    with tf.control_dependencies([t1, t0]):
        t2 = v1 + [5, 5, 9]
    t3 = tf.assign_sub(v2, [5, 6, 8], use_locking=True)
    return [t0, t3]


def random_039(tf):
    v0 = tf.Variable([6, 8, 7])
    t0 = tf.assign_add(v0, [4, 7, 6], use_locking=True)
    t1 = tf.assign_sub(v0, [9, 3, 5], use_locking=True)
    t2 = t0 + [8, 5, 4]
    return [t1, t2]


def random_041(tf):
    v0 = tf.Variable(9)
    t0 = tf.assign(v0, v0)
    t1 = tf.assign(v0, v0)
    t2 = tf.assign(v0, t0)
    return [t1, t2, v0]


def random_044(tf):
    v0 = tf.Variable(7)
    v1 = tf.Variable(7)
    v2 = tf.Variable(3, use_resource=True)
    t0 = tf.assign(v1, v2)
    with tf.control_dependencies([t0]):
        t1 = tf.assign_sub(v0, 7, use_locking=True)
    with tf.control_dependencies([t0, t1]):
        t2 = tf.stop_gradient(v1)
    return [t0, t1, t2]


def random_049(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(9)
    v2 = tf.Variable(2)
    t0 = tf.assign_sub(v0, 9, use_locking=True)
    t1 = tf.cond(tf.reduce_sum(v1) > 5, lambda: tf.assign(v1, 6) * 2, lambda: v0 + 1)
    t2 = tf.assign_sub(v2, 5, use_locking=True)
    t3 = tf.assign(v1, 8)
    t4 = tf.cond(tf.reduce_sum(t2) > 5, lambda: tf.assign(v1, 7) * 2, lambda: v0 + 1)
    return [t2, t4]


def random_052(tf):
    v0 = tf.Variable(6)
    v1 = tf.Variable(5)
    t0 = tf.assign(v0, 4)
    t1 = v1 - 7
    t2 = tf.assign_sub(v0, v1, use_locking=True)
    return [t0, t2, v0]


def random_053(tf):
    v0 = tf.Variable(6)
    v1 = tf.Variable(7)
    t0 = tf.assign(v1, 5)
    t1 = tf.reshape(v0, [])
    with tf.control_dependencies([t1, t0]):
        t2 = tf.assign_sub(v0, v0, use_locking=True)
    return [t0, t1, t2]


def random_055(tf):
    v0 = tf.Variable(8)
    v1 = tf.Variable(8)
    v2 = tf.Variable(8)
    t0 = tf.assign_add(v2, v0, use_locking=True)
    t1 = tf.assign(v0, v1)
    with tf.control_dependencies([t1]):
        t2 = tf.assign(v2, 5)
    t3 = tf.assign_add(v2, 2, use_locking=True)
    return [t0, t1, t3]


def random_056(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(4)
    t0 = tf.assign_sub(v1, 8, use_locking=True)
    t1 = tf.identity(v1)
    t2 = tf.cond(tf.reduce_sum(v0) > 5, lambda: tf.assign_add(v1, 7, use_locking=True) * 2, lambda: v1 + 1)
    t3 = tf.assign_sub(v1, 4, use_locking=True)
    return [t0, t3, v1]


def random_057(tf):
    v0 = tf.Variable(3)
    v1 = tf.Variable(6)
    t0 = tf.assign_sub(v1, 2, use_locking=True)
    t1 = tf.assign(v0, t0)
    t2 = t1 + v1
    return [t1, t2]


def random_059(tf):
    v0 = tf.Variable([6, 5, 4])
    v1 = tf.Variable([8, 2, 8])
    t0 = tf.assign(v0, [3, 6, 8])
    t1 = tf.assign(v1, v0)
    with tf.control_dependencies([t1, t0]):
        t2 = tf.assign_sub(v1, [2, 8, 4], use_locking=True)
    with tf.control_dependencies([t1]):
        t3 = tf.assign_sub(v0, t2, use_locking=True)
    return [t0, t1, t2, t3]


def random_061(tf):
    v0 = tf.Variable([5, 5, 5], use_resource=True)
    v1 = tf.Variable([6, 7, 6], use_resource=True)
    v2 = tf.Variable([9, 6, 5])
    t0 = tf.assign(v0, v1)
    with tf.control_dependencies([t0]):
        t1 = tf.assign(v0, [3, 7, 8])
    t2 = tf.stop_gradient(v2)
    return [t0, t2, v2]


def random_062(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(4)
    v2 = tf.Variable(3)
    t0 = tf.assign_add(v0, v2, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.assign(v1, v2)
    with tf.control_dependencies([t0]):
        t2 = tf.assign_add(v0, t0, use_locking=True)
    return [t0, t1, t2, v0]


def random_063(tf):
    v0 = tf.Variable(9, use_resource=True)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = t0 + 2
    with tf.control_dependencies([t1, t0]):
        t2 = tf.cond(tf.reduce_sum(t1) > 5, lambda: tf.assign_add(v0, 9, use_locking=True) * 2, lambda: v0 + 1)
    return [t1, t2, v0]


def random_066(tf):
    v0 = tf.Variable(9, use_resource=True)
    v1 = tf.Variable(3, use_resource=True)
    t0 = tf.assign(v1, 2)
    t1 = tf.assign_sub(v0, v1, use_locking=True)
    with tf.control_dependencies([t0]):
        t2 = tf.assign(v1, 5)
    t3 = t1 + v1
    t4 = tf.assign(v0, t0)
    return [t0, t2, t4]


def random_068(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(5)
    t0 = tf.assign_sub(v1, 8, use_locking=True)
    t1 = tf.assign_add(v1, 9, use_locking=True)
    with tf.control_dependencies([t1]):
        t2 = tf.reshape(t1, [])
    t3 = tf.cond(tf.reduce_sum(v0) > 5, lambda: tf.assign(v1, 7) * 2, lambda: v0 + 1)
    return [t1, t2, t3]


def random_070(tf):
    v0 = tf.Variable([6, 7, 2])
    v1 = tf.Variable([9, 7, 2])
    t0 = tf.assign(v1, [8, 2, 9])
    t1 = tf.assign(v1, v0)
    with tf.control_dependencies([t1, t0]):
        t2 = tf.identity(t0)
    t3 = tf.reshape(t2, [3])
    with tf.control_dependencies([t1, t2]):
        t4 = tf.reshape(t0, [3])
    return [t1, t2, t4]


def random_072(tf):
    v0 = tf.Variable(9)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = tf.cond(tf.reduce_sum(v0) > 5, lambda: tf.assign_add(v0, 2, use_locking=True) * 2, lambda: v0 + 1)
    t2 = tf.cond(tf.reduce_sum(v0) > 5, lambda: tf.assign_add(v0, 6, use_locking=True) * 2, lambda: v0 + 1)
    return [t0, t2]


def random_073(tf):
    v0 = tf.Variable(2)
    v1 = tf.Variable(9)
    v2 = tf.Variable(8)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.assign(v2, t0)
    with tf.control_dependencies([t1]):
        t2 = tf.assign_sub(v2, 8, use_locking=True)
    with tf.control_dependencies([t1]):
        t3 = t0 + 5
    with tf.control_dependencies([t3]):
        t4 = tf.assign_add(v2, 3, use_locking=True)
    return [t0, t1, t2, t3, t4]


def random_074(tf):
    v0 = tf.Variable(4)
    v1 = tf.Variable(6, use_resource=True)
    t0 = tf.assign(v0, 4)
    t1 = v1 + 7
    t2 = tf.assign_add(v0, t1, use_locking=True)
    t3 = tf.assign_sub(v1, 6, use_locking=True)
    return [t0, t1, t2, t3]


def random_076(tf):
    v0 = tf.Variable(8, use_resource=True)
    v1 = tf.Variable(5, use_resource=True)
    t0 = tf.assign(v0, v1)
    t1 = tf.assign_add(v1, v1, use_locking=True)
    with tf.control_dependencies([t0, t1]):
        t2 = v0 - v0
    t3 = v0 + t1
    return [t0, t3]


def random_077(tf):
    v0 = tf.Variable(3)
    v1 = tf.Variable(8)
    v2 = tf.Variable(4)
    t0 = tf.assign(v2, 9)
    with tf.control_dependencies([t0]):
        t1 = tf.assign(v2, v2)
    with tf.control_dependencies([t1]):
        t2 = t1 - 8
    return [t0, t1, t2, v1]


def random_079(tf):
    v0 = tf.Variable(6)
    v1 = tf.Variable(5)
    t0 = tf.assign(v0, v1)
    with tf.control_dependencies([t0]):
        t1 = v0 * 8
    with tf.control_dependencies([t1, t0]):
        t2 = v0.read_value()
    return [t0, t1, t2]


def random_080(tf):
    v0 = tf.Variable(8)
    v1 = tf.Variable(6)
    v2 = tf.Variable(9)
    t0 = tf.assign(v1, v1)
    t1 = t0 - 8
    t2 = v1 * 8
    return [t0, t2]


def random_081(tf):
    v0 = tf.Variable(5)
    v1 = tf.Variable(5)
    t0 = tf.assign(v1, 5)
    t1 = tf.assign_sub(v1, v1, use_locking=True)
    t2 = v1 + t0
    t3 = tf.assign(v0, 2)
    with tf.control_dependencies([t3]):
        t4 = tf.assign(v0, t0)
    return [t0, t2, t3, t4]


def random_083(tf):
    v0 = tf.Variable([5, 8, 2])
    v1 = tf.Variable([9, 7, 8])
    t0 = tf.assign(v0, v1)
    t1 = t0 - t0
    t2 = v0 * [7, 2, 4]
    return [t0, t1, t2]


def random_084(tf):
    v0 = tf.Variable(8)
    t0 = tf.assign_sub(v0, 5, use_locking=True)
    t1 = tf.assign_add(v0, t0, use_locking=True)
    with tf.control_dependencies([t0]):
        t2 = tf.cond(tf.reduce_sum(t1) > 5, lambda: tf.assign(v0, 5) * 2, lambda: v0 + 1)
    t3 = tf.assign_sub(v0, 4, use_locking=True)
    return [t0, t1, t2, t3]


def random_087(tf):
    v0 = tf.Variable(7, use_resource=True)
    t0 = tf.assign(v0, v0)
    t1 = tf.assign(v0, 9)
    t2 = t0 + 4
    t3 = tf.assign(v0, 6)
    return [t0, t3]


def random_088(tf):
    v0 = tf.Variable([9, 3, 8])
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = v0.read_value()
    t2 = tf.assign_add(v0, [7, 8, 7], use_locking=True)
    with tf.control_dependencies([t1]):
        t3 = tf.assign_sub(v0, t1, use_locking=True)
    t4 = tf.assign_add(v0, [8, 4, 5], use_locking=True)
    return [t0, t1, t2, t3, t4]


def random_089(tf):
    v0 = tf.Variable([9, 5, 9])
    t0 = tf.assign(v0, [7, 6, 8])
    t1 = tf.assign(v0, [5, 8, 9])
    with tf.control_dependencies([t1, t0]):
        t2 = t0 + t0
    with tf.control_dependencies([t0, t1]):
        t3 = tf.assign(v0, [2, 4, 3])
    return [t0, t1, t2, t3]


def random_090(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(7)
    v2 = tf.Variable(6)
    t0 = tf.assign_sub(v2, v1, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = t0 * 3
    with tf.control_dependencies([t1, t0]):
        t2 = v0 + 5
    t3 = v1 * 3
    t4 = tf.assign(v2, 8)
    return [t1, t4, v2]


def random_094(tf):
    v0 = tf.Variable(3)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign(v0, 3) * 2, lambda: v0 + 1)
    t2 = t0 * 8
    with tf.control_dependencies([t0]):
        t3 = tf.stop_gradient(t0)
    t4 = tf.identity(t2)
    return [t0, t1, t4]


def random_099(tf):
    v0 = tf.Variable(5)
    t0 = tf.assign(v0, 3)
    t1 = v0.read_value()
    with tf.control_dependencies([t0]):
        t2 = tf.reshape(t1, [])
    t3 = tf.assign_add(v0, 8, use_locking=True)
    with tf.control_dependencies([t2, t1]):
        t4 = tf.assign_add(v0, 9, use_locking=True)
    return [t1, t3, t4]


def random_101(tf):
    v0 = tf.Variable(6, use_resource=True)
    v1 = tf.Variable(2, use_resource=True)
    v2 = tf.Variable(2, use_resource=True)
    t0 = tf.assign_sub(v1, v2, use_locking=True)
    t1 = v2.read_value()
    t2 = tf.assign(v2, t0)
    return [t0, t1, t2, v2]


def random_103(tf):
    v0 = tf.Variable([9, 4, 5])
    v1 = tf.Variable([3, 7, 4])
    t0 = tf.assign_sub(v1, v0, use_locking=True)
    t1 = tf.assign_sub(v1, t0, use_locking=True)
    with tf.control_dependencies([t0, t1]):
        t2 = tf.assign_sub(v1, [7, 4, 5], use_locking=True)
    t3 = tf.assign(v1[2], 22) * 1
    return [t2, t3]


def random_104(tf):
    v0 = tf.Variable([5, 2, 7], use_resource=True)
    t0 = tf.assign_add(v0, [7, 9, 7], use_locking=True)
    t1 = v0 - [3, 6, 2]
    t2 = tf.assign(v0, [6, 6, 7])
    t3 = tf.assign(v0, t1)
    return [t1, t2, t3]


def random_105(tf):
    v0 = tf.Variable([5, 2, 9])
    v1 = tf.Variable([9, 9, 9])
    t0 = tf.assign_add(v1, [5, 7, 2], use_locking=True)
    t1 = t0 - [5, 3, 6]
    t2 = tf.assign(v1, [9, 6, 3])
    t3 = v0.read_value()
    return [t0, t2, t3, v1]


def random_110(tf):
    v0 = tf.Variable([5, 6, 5])
    t0 = tf.assign(v0, [2, 9, 6])
    t1 = tf.stop_gradient(v0)
    t2 = tf.assign(v0, t1)
    with tf.control_dependencies([t1, t0]):
        t3 = tf.identity(t1)
    with tf.control_dependencies([t2]):
        t4 = tf.cond(tf.reduce_sum(t2) > 16, lambda: tf.assign_sub(v0, [6, 4, 6], use_locking=True) * 2, lambda: v0 + 1)
    return [t0, t1, t2, t3, t4]


def random_111(tf):
    v0 = tf.Variable([9, 7, 3])
    v1 = tf.Variable([7, 3, 7], use_resource=True)
    t0 = tf.assign_add(v1, v1, use_locking=True)
    t1 = tf.assign_add(v0, v0, use_locking=True)
    t2 = tf.assign_add(v0, [7, 5, 6], use_locking=True)
    return [t0, t1, t2]


def random_112(tf):
    v0 = tf.Variable([8, 4, 5])
    t0 = tf.assign(v0, [9, 8, 3])
    t1 = t0 - [7, 4, 6]
    with tf.control_dependencies([t0]):
        t2 = tf.assign(v0[0], 26) * 1
    t3 = tf.cond(tf.reduce_sum(t2) > 16, lambda: tf.assign_sub(v0, [7, 2, 2], use_locking=True) * 2, lambda: v0 + 1)
    return [t0, t1, t3]


def random_118(tf):
    v0 = tf.Variable(4, use_resource=True)
    t0 = tf.assign(v0, v0)
    with tf.control_dependencies([t0]):
        t1 = tf.assign_sub(v0, t0, use_locking=True)
    t2 = tf.assign(v0, 8)
    return [t0, t1, t2]


def random_120(tf):
    v0 = tf.Variable([7, 7, 8])
    v1 = tf.Variable([5, 2, 9], use_resource=True)
    t0 = tf.assign_add(v0, v1, use_locking=True)
    t1 = tf.assign_sub(v0, v1, use_locking=True)
    t2 = tf.assign(v0, v1)
    return [t0, t1, t2, v0]


def random_121(tf):
    v0 = tf.Variable(4)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = tf.assign(v0, 2)
    t2 = tf.assign_add(v0, 8, use_locking=True)
    t3 = tf.assign_sub(v0, 9, use_locking=True)
    return [t0, t1, t2, t3, v0]


def random_123(tf):
    v0 = tf.Variable(2, use_resource=True)
    v1 = tf.Variable(5, use_resource=True)
    t0 = tf.assign_sub(v0, 6, use_locking=True)
    t1 = t0 * t0
    with tf.control_dependencies([t1]):
        t2 = tf.assign(v1, 3)
    return [t0, t1, t2, v0]


def random_126(tf):
    v0 = tf.Variable(3)
    t0 = tf.assign_add(v0, 9, use_locking=True)
    t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign(v0, 9) * 2, lambda: v0 + 1)
    t2 = tf.assign_sub(v0, 5, use_locking=True)
    return [t0, t1, t2]


def random_127(tf):
    v0 = tf.Variable([2, 7, 4], use_resource=True)
    v1 = tf.Variable([7, 9, 5], use_resource=True)
    t0 = tf.assign_sub(v0, v1, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.identity(v1)
    t2 = tf.assign_add(v0, t1, use_locking=True)
    with tf.control_dependencies([t1, t2]):
        t3 = v1.read_value()
    with tf.control_dependencies([t0, t3]):
        t4 = tf.assign(v0, t1)
    return [t0, t1, t2, t4]


def random_128(tf):
    v0 = tf.Variable([7, 4, 5])
    t0 = tf.assign_sub(v0, [3, 6, 3], use_locking=True)
    t1 = t0 - [4, 3, 2]
    t2 = tf.assign_add(v0, [6, 8, 9], use_locking=True)
    t3 = t1 + [8, 5, 9]
    return [t0, t2, t3]


def random_130(tf):
    v0 = tf.Variable(8)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign_add(v0, 3, use_locking=True) * 2, lambda: v0 + 1)
    t2 = tf.assign_sub(v0, v0, use_locking=True)
    return [t0, t1, t2]


def random_132(tf):
    v0 = tf.Variable([3, 2, 4])
    v1 = tf.Variable([6, 5, 2])
    v2 = tf.Variable([8, 6, 9])
    t0 = tf.assign_add(v1, [3, 7, 3], use_locking=True)
    t1 = tf.stop_gradient(v0)
    t2 = tf.stop_gradient(t0)
    t3 = v2 * v1
    with tf.control_dependencies([t2, t3]):
        t4 = v0 + [4, 9, 3]
    return [t0, t2, t3, t4, v2]


def random_136(tf):
    v0 = tf.Variable(3)
    v1 = tf.Variable(3)
    t0 = tf.assign_sub(v1, 4, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.assign_sub(v0, 8, use_locking=True)
    t2 = v1 + t1
    t3 = tf.assign(v1, 2)
    return [t0, t1, t2, t3, v0]


def random_138(tf):
    v0 = tf.Variable(5)
    v1 = tf.Variable(4, use_resource=True)
    t0 = tf.assign_sub(v0, v1, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.reshape(v1, [])
    t2 = tf.assign(v0, 4)
    return [t0, t2]


def random_141(tf):
    v0 = tf.Variable(9)
    v1 = tf.Variable(3)
    v2 = tf.Variable(4)
    t0 = tf.assign_add(v1, v0, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign_sub(v0, 4, use_locking=True) * 2, lambda: v2 + 1)
    t2 = v0 * 7
    t3 = tf.assign(v2, t1)
    t4 = tf.assign(v2, v0)
    return [t1, t3, t4]


def random_142(tf):
    v0 = tf.Variable([6, 2, 3])
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = tf.identity(t0)
    t2 = tf.assign(v0, [6, 7, 5])
    t3 = t1 + v0
    with tf.control_dependencies([t0, t2]):
        t4 = tf.assign(v0[1], 29) * 1
    return [t0, t1, t2, t4]


def random_143(tf):
    v0 = tf.Variable([2, 3, 3], use_resource=True)
    v1 = tf.Variable([8, 6, 5], use_resource=True)
    v2 = tf.Variable([9, 7, 8], use_resource=True)
    t0 = tf.assign_add(v2, [5, 9, 8], use_locking=True)
    t1 = tf.assign(v2[0], 22) * 1
    with tf.control_dependencies([t0, t1]):
        t2 = tf.stop_gradient(t1)
    t3 = tf.stop_gradient(t1)
    t4 = t3 + [7, 9, 5]
    return [t0, t1, t3, t4, v1]


def random_144(tf):
    v0 = tf.Variable(6)
    v1 = tf.Variable(6)
    t0 = tf.assign_add(v1, v0, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = v1 - 8
    t2 = tf.assign_add(v0, t1, use_locking=True)
    t3 = tf.assign(v1, 4)
    return [t0, t2, t3]


def random_145(tf):
    v0 = tf.Variable(3)
    t0 = tf.assign(v0, v0)
    with tf.control_dependencies([t0]):
        t1 = v0 + t0
    t2 = tf.cond(tf.reduce_sum(t1) > 5, lambda: tf.assign(v0, 2) * 2, lambda: v0 + 1)
    t3 = t0 * 3
    return [t0, t2, t3]


def random_152(tf):
    v0 = tf.Variable(7)
    t0 = tf.assign(v0, 5)
    with tf.control_dependencies([t0]):
        t1 = tf.reshape(v0, [])
    t2 = tf.assign_add(v0, 6, use_locking=True)
    return [t0, t1, t2]


def random_154(tf):
    v0 = tf.Variable([8, 2, 3], use_resource=True)
    t0 = tf.assign_sub(v0, v0, use_locking=True)
    t1 = t0 + [3, 4, 9]
    t2 = tf.assign(v0, [4, 9, 9])
    t3 = tf.assign_sub(v0, t1, use_locking=True)
    return [t0, t2, t3]


def random_155(tf):
    v0 = tf.Variable(4, use_resource=True)
    t0 = tf.assign_add(v0, 2, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = v0.read_value()
    with tf.control_dependencies([t0, t1]):
        t2 = tf.cond(tf.reduce_sum(t1) > 5, lambda: tf.assign(v0, 2) * 2, lambda: v0 + 1)
    return [t0, t1, t2]


def random_156(tf):
    v0 = tf.Variable(3)
    t0 = tf.assign_sub(v0, v0, use_locking=True)
    t1 = t0 * 3
    t2 = tf.assign_add(v0, 7, use_locking=True)
    t3 = t2 * 7
    t4 = t2 - t3
    return [t0, t3, t4]


def random_157(tf):
    v0 = tf.Variable(5)
    v1 = tf.Variable(8)
    v2 = tf.Variable(2)
    t0 = tf.assign_add(v0, 6, use_locking=True)
    t1 = tf.assign_add(v2, v1, use_locking=True)
    with tf.control_dependencies([t0]):
        t2 = tf.stop_gradient(t0)
    t3 = v1 * v0
    t4 = tf.assign_sub(v1, t1, use_locking=True)
    return [t0, t1, t2, t3, t4, v1]


def random_160(tf):
    v0 = tf.Variable(7, use_resource=True)
    v1 = tf.Variable(5, use_resource=True)
    t0 = tf.assign_add(v1, 9, use_locking=True)
    t1 = v1.read_value()
    t2 = tf.assign(v0, 4)
    return [t0, t1, t2]


def random_167(tf):
    v0 = tf.Variable([9, 4, 8], use_resource=True)
    t0 = tf.assign(v0, v0)
    t1 = tf.assign_add(v0, t0, use_locking=True)
    with tf.control_dependencies([t1]):
        t2 = t0 * t0
    return [t0, t1, t2]


def random_170(tf):
    v0 = tf.Variable([2, 4, 5], use_resource=True)
    t0 = tf.assign_add(v0, v0, use_locking=True)
    t1 = tf.assign_add(v0, [3, 9, 3], use_locking=True)
    t2 = tf.assign(v0, t1)
    return [t0, t1, t2]


def random_171(tf):
    v0 = tf.Variable(2, use_resource=True)
    v1 = tf.Variable(9, use_resource=True)
    t0 = tf.assign(v0, v1)
    t1 = v0 - 9
    t2 = t0 + 7
    t3 = v0 * t1
    return [t0, t1, t3]


def random_173(tf):
    v0 = tf.Variable(5)
    t0 = tf.assign(v0, 8)
    t1 = t0 + 6
    t2 = tf.assign(v0, 4)
    with tf.control_dependencies([t2]):
        t3 = t2 + v0
    with tf.control_dependencies([t3, t0]):
        t4 = tf.reshape(t2, [])
    return [t1, t2, t4]


def random_180(tf):
    v0 = tf.Variable([2, 4, 6])
    v1 = tf.Variable([3, 4, 7])
    t0 = tf.assign(v1, [7, 9, 4])
    t1 = tf.assign(v1, [4, 2, 2])
    t2 = tf.assign(v0, [4, 4, 8])
    t3 = t1 - t1
    return [t0, t1, t3]


def random_184(tf):
    v0 = tf.Variable(4)
    t0 = tf.assign(v0, v0)
    with tf.control_dependencies([t0]):
        t1 = tf.identity(v0)
    t2 = tf.assign(v0, 5)
    with tf.control_dependencies([t0]):
        t3 = t1 * 9
    return [t0, t1, t2, t3]


def random_185(tf):
    v0 = tf.Variable(9)
    t0 = tf.assign(v0, v0)
    with tf.control_dependencies([t0]):
        t1 = tf.cond(tf.reduce_sum(t0) > 5, lambda: tf.assign(v0, 9) * 2, lambda: v0 + 1)
    with tf.control_dependencies([t1, t0]):
        t2 = t1 * t0
    with tf.control_dependencies([t0]):
        t3 = t1 - t1
    t4 = tf.assign_add(v0, 7, use_locking=True)
    return [t0, t2, t3, t4]


def random_189(tf):
    v0 = tf.Variable(8, use_resource=True)
    t0 = tf.assign_sub(v0, v0, use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = v0 + 8
    t2 = tf.assign_add(v0, 5, use_locking=True)
    t3 = v0.read_value()
    with tf.control_dependencies([t1, t3]):
        t4 = tf.assign(v0, 8)
    return [t0, t1, t3, t4]


def random_192(tf):
    v0 = tf.Variable(7, use_resource=True)
    v1 = tf.Variable(3, use_resource=True)
    t0 = tf.assign(v0, 2)
    t1 = tf.assign(v1, t0)
    t2 = tf.assign_add(v1, t1, use_locking=True)
    return [t1, t2]


def random_194(tf):
    v0 = tf.Variable(7, use_resource=True)
    t0 = tf.assign(v0, 4)
    t1 = tf.assign(v0, 3)
    t2 = v0 - 4
    return [t0, t1, t2]


def random_198(tf):
    v0 = tf.Variable([8, 6, 5])
    v1 = tf.Variable([3, 9, 4])
    t0 = tf.assign_add(v0, [9, 9, 7], use_locking=True)
    with tf.control_dependencies([t0]):
        t1 = tf.reshape(v1, [3])
    with tf.control_dependencies([t1]):
        t2 = v1 * [8, 5, 9]
    t3 = tf.assign(v0, [9, 4, 3])
    return [t0, t2, t3, v0, v1]


def random_199(tf):
    v0 = tf.Variable(9, use_resource=True)
    v1 = tf.Variable(9, use_resource=True)
    t0 = tf.assign(v1, 6)
    t1 = tf.assign_add(v1, t0, use_locking=True)
    with tf.control_dependencies([t1]):
        t2 = tf.assign(v0, t1)
    t3 = tf.cond(tf.reduce_sum(t1) > 5, lambda: tf.assign_add(v0, 4, use_locking=True) * 2, lambda: v1 + 1)
    return [t0, t3]


def random_203(tf):
    v0 = tf.Variable([4, 5, 6])
    v1 = tf.Variable([2, 8, 3])
    t0 = tf.assign_sub(v1, v0, use_locking=True)
    t1 = tf.assign(v0, v1)
    t2 = tf.assign(v1, t1)
    with tf.control_dependencies([t0]):
        t3 = t1 - v1
    with tf.control_dependencies([t0]):
        t4 = tf.cond(tf.reduce_sum(t3) > 16, lambda: tf.assign(v1, [5, 8, 3]) * 2, lambda: v1 + 1)
    return [t0, t3, t4]
