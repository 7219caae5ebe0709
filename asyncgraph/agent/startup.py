"""Prepares real TensorFlow for a script that was written for version 1."""

import functools
import importlib
import itertools
import re
import sys
import types
from typing import Any

from .places import is_library


def version_1(script: str) -> Any:
    """TensorFlow's version 1 names, in graph mode. On version 2 they are also put under the name `tensorflow`."""
    real = sys.modules["tensorflow"]
    if real.__version__.startswith("1."):
        return getattr(getattr(real, "compat", None), "v1", real)
    v1 = real.compat.v1
    with open(script, "rb") as file:
        knows_version_2 = re.search(rb"compat\.v1|compat import v1", file.read())
    _quietly(v1, v1.disable_eager_execution if knows_version_2 else v1.disable_v2_behavior)
    if not knows_version_2:
        _let_modules_ask_for_version_2(v1)

    class Version1(types.ModuleType):
        def __getattr__(self, name: str) -> Any:
            if name == "contrib":
                raise AttributeError(
                    "tf.contrib is gone from TensorFlow 2. Name an interpreter that has 1.15 with --python."
                )
            return getattr(v1 if name != "compat" and not name.startswith("__") and hasattr(v1, name) else real, name)

    facade = sys.modules["tensorflow"] = Version1("tensorflow")
    facade.__spec__ = real.__spec__
    return v1


def _quietly(tf: Any, function: Any) -> None:
    verbosity = tf.logging.get_verbosity()
    tf.logging.set_verbosity(tf.logging.ERROR)
    function()
    tf.logging.set_verbosity(verbosity)


def _let_modules_ask_for_version_2(v1: Any) -> None:
    """Code that turns off only eager execution expects resource variables, and the rest of version 2."""
    graph_mode, all_of_1, asked = v1.disable_eager_execution, v1.disable_v2_behavior, []

    def disable_v2_behavior() -> None:
        asked.append(True)
        all_of_1()

    def disable_eager_execution() -> None:
        if not asked and not is_library(sys._getframe(1).f_code.co_filename):
            for enable in (v1.enable_resource_variables, v1.enable_control_flow_v2, v1.enable_v2_tensorshape):
                enable()
        graph_mode()

    for module in {v1, sys.modules.get("tensorflow.compat.v1", v1)}:
        vars(module).update(disable_v2_behavior=disable_v2_behavior, disable_eager_execution=disable_eager_execution)


def seed_random_ops(tf: Any, seed: int) -> None:
    """Those that the script leaves unseeded, so that the order is all that differs between two runs."""
    module: Any = importlib.import_module("tensorflow.python.framework.random_seed")
    original, numbers = module.get_seed, itertools.count(1)

    @functools.wraps(original)
    def get_seed(op_seed: Any) -> Any:
        seeds = original(op_seed)
        return (seed, next(numbers)) if seeds[0] is None else seeds

    module.get_seed = get_seed


def without_rewrites(tf: Any, config: Any) -> Any:
    """Rewrites can turn a copy into an alias, and so make races that the graph as written lacks."""
    options = tf.ConfigProto()
    options.MergeFrom(config or tf.ConfigProto())
    options.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    options.graph_options.rewrite_options.disable_meta_optimizer = True
    return options


def disable_rewrites(tf: Any) -> None:
    base = tf.Session.__mro__[1]
    original = base.__init__

    @functools.wraps(original)
    def plain(session: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
        original(session, target, graph, without_rewrites(tf, config))

    base.__init__ = plain
