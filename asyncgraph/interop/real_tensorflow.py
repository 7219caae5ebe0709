"""Sets up real TensorFlow 2 to run a TensorFlow 1 script, and reports each `Session.run` to a watcher."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from ..errors import MissingExtraError
from ..graph.graph import Graph
from ..graph.sites import PACKAGE_DIRECTORY, Site, caller_site
from ..program.flow import Flow
from .library import load_for_analysis


class LiveRun(NamedTuple):
    """One distinct set of fetches and feeds."""

    graph: Any  # TensorFlow's
    graph_def: Any
    flow: Flow


class Watcher(Protocol):
    def redirect(self, run: LiveRun, site: Site) -> list[Any] | None:
        """Called before each run. May return elements to fetch in place of the flow's."""

    def finished(self, run: LiveRun, site: Site, result: list[Any] | Exception, read: Callable[[Any], Any]) -> None:
        """`read` runs more fetches unwatched."""


def prepare_environment() -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise MissingExtraError.needed("--tensorflow", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its results vary with its own threads
    if importlib.util.find_spec("tf_keras") is not None:
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")


def load_tensorflow() -> Any:
    """`tensorflow.compat.v1` in graph mode, also under the name `tensorflow`."""
    prepare_environment()
    real = importlib.import_module("tensorflow")
    v1 = real.compat.v1
    verbosity = v1.logging.get_verbosity()
    v1.logging.set_verbosity(v1.logging.ERROR)
    v1.disable_v2_behavior()
    v1.logging.set_verbosity(verbosity)

    class Version1(ModuleType):
        def __getattr__(self, name: str) -> Any:
            if name == "contrib":
                raise AttributeError(
                    "tf.contrib is gone from TensorFlow 2. Export a .meta file from 1.15 and check that."
                )
            return getattr(v1 if name != "compat" and not name.startswith("__") and hasattr(v1, name) else real, name)

    facade = Version1("tensorflow")
    facade.__spec__ = real.__spec__
    sys.modules["tensorflow"] = facade
    return v1


def seed_graphs(tf: Any, data_seed: int) -> None:
    """Every new graph starts with this seed; `set_random_seed` still replaces it."""
    original = tf.Graph.__init__

    @functools.wraps(original)
    def seeded(graph: Any, *arguments: Any, **options: Any) -> None:
        original(graph, *arguments, **options)
        graph.seed = data_seed

    tf.Graph.__init__ = seeded
    tf.reset_default_graph()


def disable_rewrites(tf: Any) -> None:
    """Rewrites can turn a copy into an alias, and so make races that the graph as written lacks."""
    base = tf.Session.__mro__[1]
    original = base.__init__

    @functools.wraps(original)
    def plain(session: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
        options = tf.ConfigProto()
        options.MergeFrom(config or tf.ConfigProto())
        options.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        options.graph_options.rewrite_options.disable_meta_optimizer = True
        original(session, target, graph, options)

    base.__init__ = plain


class _Runs:
    """Loads each graph once for each size that it reaches, and each set of fetches and feeds once."""

    def __init__(self) -> None:
        self.libraries = (
            PACKAGE_DIRECTORY,
            *{sysconfig.get_path(p) + os.sep for p in ("purelib", "stdlib")},
            "<frozen",
        )
        self._graphs: weakref.WeakKeyDictionary[Any, tuple[int, Any, Graph]] = weakref.WeakKeyDictionary()
        self._known: dict[tuple[Any, ...], LiveRun] = {}

    def find(self, graph: Any, fetches: tuple[str, ...], feeds: tuple[str, ...]) -> LiveRun:
        if (graph, fetches, feeds) not in self._known:
            if graph not in self._graphs or self._graphs[graph][0] != graph.version:
                graph_def = graph.as_graph_def(add_shapes=True)
                self._graphs[graph] = graph.version, graph_def, self._load(graph, graph_def)
            _, graph_def, ours = self._graphs[graph]
            flow = Flow(ours, list(map(ours.as_graph_element, fetches)), list(map(ours.get_tensor_by_name, feeds)))
            self._known[graph, fetches, feeds] = LiveRun(graph, graph_def, flow)
        return self._known[graph, fetches, feeds]

    def _load(self, graph: Any, graph_def: Any) -> Graph:
        ours = load_for_analysis(graph_def)
        for op in graph.get_operations():
            frames = [frame for frame in op.traceback or () if not frame.filename.startswith(self.libraries)]
            if frames:
                ours.get_operation_by_name(op.name).site = Site(frames[-1].filename, frames[-1].lineno)
        return ours


def watch_sessions(tf: Any, watcher: Watcher) -> None:
    base, runs, lock = tf.Session.__mro__[1], _Runs(), threading.RLock()
    original = base.run

    def leaves(structure: Any) -> list[Any]:
        return list(tf.nest.flatten(structure, expand_composites=False))

    def tensors(items: list[Any]) -> list[Any]:
        parts = [[getattr(i, p, None) for p in _COMPONENTS] if hasattr(i, "dense_shape") else [i] for i in items]
        return [part for group in parts for part in group if part is not None]

    @functools.wraps(original)
    def run(session: Any, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        graph, site, items = session.graph, caller_site(runs.libraries), leaves(fetches)
        try:
            names = tuple(graph.as_graph_element(item).name for item in tensors(items))
            feeds = tuple(sorted(graph.as_graph_element(key).name for key in tensors(leaves(list(feed_dict or ())))))
        except (TypeError, ValueError, KeyError):
            return original(session, fetches, feed_dict, options, run_metadata)  # let TensorFlow say what is wrong
        with lock:
            live = runs.find(graph, names, feeds)
            replacements = watcher.redirect(live, site)
        if replacements is not None:
            remaining = iter(replacements)
            fetches = tf.nest.pack_sequence_as(fetches, [_rebuilt(item, remaining) for item in items])
        read = functools.partial(original, session)
        try:
            values = original(session, fetches, feed_dict, options, run_metadata)
        except Exception as error:
            watcher.finished(live, site, error, read)
            raise
        watcher.finished(live, site, leaves(values), read)
        return values

    base.run = run


_COMPONENTS = ("indices", "values", "dense_shape")  # of a SparseTensor or IndexedSlices


def _rebuilt(item: Any, replacements: Any) -> Any:
    if not hasattr(item, "dense_shape"):
        return next(replacements)
    return type(item)(**{part: next(replacements) for part in _COMPONENTS if getattr(item, part) is not None})
