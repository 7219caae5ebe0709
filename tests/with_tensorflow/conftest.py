import os
import sys

import pytest


@pytest.fixture(scope="session")
def tf():
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0", "TF_USE_LEGACY_KERAS": "1"}
    module = pytest.importorskip("tensorflow").compat.v1
    module.disable_v2_behavior()
    return module


@pytest.fixture
def plain_config(tf):
    config = tf.ConfigProto()
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


@pytest.fixture(scope="session")
def python():
    """An interpreter with TensorFlow: this one, or the one that TENSORFLOW_PYTHON names, such as one with 1.15."""
    return os.environ.get("TENSORFLOW_PYTHON", sys.executable)
