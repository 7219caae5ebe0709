"""Makes `import tensorflow`, and the paths under it that scripts import from, give asyncgraph."""

from __future__ import annotations

import dis
import functools
import importlib
import importlib.machinery
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from ... import errors
from ...dataflow.session import InteractiveSession, Session
from . import platform
from .namespace import Namespace, missing_name

VERSION = "1.15.5"


class _Session(Session):
    _fetches_fed = True


class _InteractiveSession(InteractiveSession):
    _fetches_fed = True


def _api() -> Any:
    return importlib.import_module("..._api", __package__)


def _top() -> dict[str, Any]:
    api = _api()
    own = {"Session": _Session, "InteractiveSession": _InteractiveSession, "VERSION": VERSION, "__version__": VERSION}
    return {name: getattr(api, name) for name in api._LOADED} | own


def _from(*names: str) -> Callable[[], dict[str, Any]]:
    """The public names of these modules of `v1`; `module:name` is one that has no other way in."""

    def members() -> dict[str, Any]:
        found: dict[str, Any] = {}
        for module, _, name in (each.partition(":") for each in names):
            source = importlib.import_module("." + module, __package__)
            found |= {member: getattr(source, member) for member in ([name] if name else source.__all__)}
        return found

    return members


def _errors() -> dict[str, Any]:
    return {name: getattr(errors, name) for name in errors.__all__}


_OPS = """array_ops check_ops clip_ops control_flow_ops data_flow_ops functional_ops gen_array_ops gen_math_ops
gradients gradients_impl init_ops linalg_ops logging_ops map_fn math_ops random_ops resource_variable_ops script_ops
special_math_ops standard_ops state_ops tensor_array_ops variable_scope variables"""
_TRAINING = """adadelta adagrad adam coordinator gradient_descent input learning_rate_decay momentum moving_averages
optimizer queue_runner rmsprop saver training training_util"""
# Each row gives a parent, its children, and what they hold. Paths are below `tensorflow`, and load on first use.
_ROWS: list[tuple[str, str, Callable[[], Mapping[str, Any]]]] = [
    *[
        ("", name, _from(name))
        for name in "initializers layers linalg losses math metrics nn random summary train".split()
    ],
    ("", "errors", _errors),
    ("", "dtypes", _top),
    ("", "app", platform.app),
    ("", "flags app.flags python.platform.flags", platform.flags),
    ("", "logging python.platform.tf_logging", platform.logs),
    ("", "gfile python.platform.gfile", platform.files),
    ("", "compat python.util.compat", platform.texts),
    ("", "nest python.util.nest contrib.framework.nest", platform.nests),
    ("", "test python.client.device_lib", platform.devices),
    ("", "python.platform.app", platform.app),
    ("", "nn.rnn_cell python.ops.rnn_cell python.ops.rnn_cell_impl", _from("rnn_cell")),
    ("python.ops.", _OPS, _top),
    ("python.ops.", "embedding_ops gen_nn_ops nn nn_impl nn_ops rnn", _from("nn")),
    ("python.ops.", "losses.losses", _from("losses")),
    ("python.ops.", "metrics", _from("metrics")),
    ("python.framework.", "constant_op dtypes ops random_seed tensor_shape", _top),
    ("python.framework.", "errors errors_impl", _errors),
    ("python.", "client.session", _top),
    ("python.", "summary.summary", _from("summary")),
    ("python.layers.", "base convolutional core layers normalization pooling", _from("layers")),
    ("python.training.", _TRAINING, _from("train", "averages:assign_moving_average")),
    ("contrib.", "layers layers.python.layers framework legacy_seq2seq seq2seq slim", _from("contrib", "steps")),
    ("contrib.", "rnn", _from("rnn_cell", "rnn")),
]
_PATHS = {parent + child: members for parent, children, members in _ROWS for child in children.split()}
_PATHS |= {
    ".".join(path.split(".")[:depth]): dict
    for path in _PATHS
    for depth in range(1, path.count(".") + 1)
    if ".".join(path.split(".")[:depth]) not in _PATHS
}
_PATHS[""] = _top


def _below_root(name: str) -> str:
    return re.sub(r"^tensorflow(\.compat\.v1)*\.?", "", name)


def _is_in_an_import() -> bool:
    caller = sys._getframe(2)
    return caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]


class _Package(Namespace):
    def __getattr__(self, name: str) -> Any:
        path = _below_root(f"{self.__name__}.{name}")
        if path in _PATHS:
            return importlib.import_module(f"{self.__name__}.{name}")
        try:
            is_top = _PATHS[_below_root(self.__name__)] is _top and not name.startswith("__")
            return getattr(_api(), name) if is_top else super().__getattr__(name)
        except AttributeError as error:
            if _is_in_an_import():  # which would put its own words in place of ours
                raise ImportError(str(error)) from None
            raise


@functools.cache
def _package(path: str) -> _Package:
    return _Package(f"tensorflow.{path}".rstrip("."), _PATHS[path]())


class _Finder:
    """Gives the paths that the stand-in has, and explains those that it lacks."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        if name.partition(".")[0] != "tensorflow":
            return None
        if _below_root(name) not in _PATHS:
            raise ModuleNotFoundError(str(missing_name("tensorflow", name.partition(".")[2], ())), name=name)
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _package(_below_root(spec.name))

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    """For the rest of the process."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    sys.modules["tensorflow"] = _package("")
    sys.modules["tensorflow"].__spec__ = _Finder().find_spec("tensorflow", None)
