"""`Saver`, and the files around a checkpoint. The graph and the list of checkpoints are in TensorFlow's formats."""

from __future__ import annotations

import functools
import importlib
import os
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ... import errors
from ...core.files import replacing
from ...dataflow.graph.arguments import ANY_VALUE, also_takes
from ...dataflow.graph.defaults import get_default_graph, name_scope
from ...dataflow.graph.graph import Graph
from ...dataflow.graph.ops import Operand, Operation
from ...dataflow.ops import arrays, updates
from ...dataflow.ops.apply import apply_op, convert_to_tensor
from ...dataflow.ops.arrays import placeholder_with_default
from ...dataflow.ops.checkpoints import SUFFIX, read_checkpoint
from ...dataflow.ops.control import after, group
from ...dataflow.session import Session
from .initial_values import global_variables

__all__ = [
    "Saver", "checkpoint_exists", "export_meta_graph", "get_checkpoint_state", "import_meta_graph",
    "latest_checkpoint", "list_variables", "load_variable", "write_graph",
]  # fmt: skip

_PLAIN_LISTS: dict[frozenset[type], str] = {
    frozenset([kind]): field
    for kind, field in ((int, "int64_list"), (float, "float_list"), (str, "bytes_list"), (bytes, "bytes_list"))
}


class Saver:
    """Saves variables to a file and restores them. It reads only the checkpoints that asyncgraph wrote."""

    @also_takes(restore_sequentially=ANY_VALUE, saver_def=None, builder=None, defer_build=False)
    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        *,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        listed = global_variables() if var_list is None else var_list
        variables = dict(sorted((listed if isinstance(listed, Mapping) else {v.op.name: v for v in listed}).items()))
        if not variables and not allow_empty:
            raise ValueError("No variables to save")
        self.last_checkpoints: list[str] = []
        self._limit, self._pads, self._is_relative = max_to_keep, pad_step_number, save_relative_paths
        self._period, self._last_spared = keep_checkpoint_every_n_hours * 3600, time.time()
        with name_scope(name, "save", variables.values()):
            path = placeholder_with_default(filename or "model", (), "Const")
            where = [path, np.array(list(variables), object), np.full(len(variables), "", object)]
            saved = after([apply_op("SaveV2", [*where, [convert_to_tensor(v) for v in variables.values()]])], path)
            values = apply_op("RestoreV2", where, dtypes=[v.dtype.base_dtype for v in variables.values()]).outputs
            pairs = [
                (v, arrays.reshape(value, v.shape) if reshape else value)
                for v, value in zip(variables.values(), values, strict=True)
            ]
            restored = group(
                *[updates.assign(v, value, v.shape.is_fully_defined()) for v, value in pairs], name="restore_all"
            )
        self._names = {
            "filename_tensor_name": path.name,
            "save_tensor_name": saved.name,
            "restore_op_name": restored.name,
        }

    def save(
        self,
        sess: Session,
        save_path: str | os.PathLike[str],
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
    ) -> str:
        """Write a checkpoint, and return the path to restore it by. Only the last `max_to_keep` stay."""
        path = os.fspath(save_path)
        if global_step is not None:
            step = int(sess.run(global_step) if isinstance(global_step, Operand) else global_step)
            path += f"-{step:08d}" if self._pads else f"-{step}"
        try:
            os.makedirs(folder := os.path.dirname(path) or ".", exist_ok=True)
        except OSError as error:
            raise ValueError(f"Cannot make the directory for {path}: {error.strerror}.") from None
        sess.run(self._names["save_tensor_name"], {self._names["filename_tensor_name"]: path})
        if write_meta_graph:
            with sess.graph.as_default():
                self.export_meta_graph(f"{path}.{meta_graph_suffix}")
        self.last_checkpoints = [*(old for old in self.last_checkpoints if old != path), path]
        expired = self.last_checkpoints.pop(0) if self._limit and len(self.last_checkpoints) > self._limit else None
        if write_state:
            kept = [
                each if os.path.isabs(each) and not self._is_relative else os.path.relpath(each, folder)
                for each in self.last_checkpoints
            ]
            state = _state_type()(model_checkpoint_path=kept[-1], all_model_checkpoint_paths=kept)
            _write(os.path.join(folder, latest_filename or "checkpoint"), state, as_text=True)
        if expired and time.time() - self._last_spared >= self._period:
            self._last_spared = time.time()
        elif expired:
            for suffix in (SUFFIX, "." + meta_graph_suffix):
                Path(expired + suffix).unlink(missing_ok=True)
        return path

    def restore(self, sess: Session, save_path: str | os.PathLike[str] | None) -> None:
        """Give the variables their saved values. They need not be initialized."""
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        if not checkpoint_exists(save_path):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {save_path}")
        sess.run(self._names["restore_op_name"], {self._names["filename_tensor_name"]: os.fspath(save_path)})

    def export_meta_graph(self, filename: str | None = None, as_text: bool = False) -> Any:
        """The default graph, its collections and this saver, as a MetaGraphDef."""
        return export_meta_graph(filename, as_text=as_text, saver_def=self._names)


def _write(path: str, message: Any, as_text: bool) -> None:
    from google.protobuf import text_format

    with replacing(path) as file:
        file.write(text_format.MessageToString(message).encode() if as_text else message.SerializeToString())


@functools.cache
def _state_type() -> Any:
    """CheckpointState, whose schema tensorboard lacks."""
    from google.protobuf import descriptor_pb2, message_factory

    schema = descriptor_pb2.FileDescriptorProto(name="state.proto")
    fields = schema.message_type.add(name="CheckpointState").field
    fields.add(name="model_checkpoint_path", number=1, type="TYPE_STRING", label="LABEL_OPTIONAL")
    fields.add(name="all_model_checkpoint_paths", number=2, type="TYPE_STRING", label="LABEL_REPEATED")
    return message_factory.GetMessages([schema])["CheckpointState"]


def get_checkpoint_state(checkpoint_dir: str | os.PathLike[str], latest_filename: str | None = None) -> Any:
    """The folder's `model_checkpoint_path` and `all_model_checkpoint_paths`, or None if it lists none."""
    from google.protobuf import text_format

    path = Path(checkpoint_dir, latest_filename or "checkpoint")
    if not path.is_file():
        return None
    state = text_format.Parse(path.read_text("utf-8-sig"), _state_type()(), allow_unknown_field=True)
    state.model_checkpoint_path = os.path.join(checkpoint_dir, state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = [
        os.path.join(checkpoint_dir, each) for each in state.all_model_checkpoint_paths
    ]
    return state


def checkpoint_exists(checkpoint_prefix: str | os.PathLike[str]) -> bool:
    """Whether a checkpoint was saved under this path, by asyncgraph or by TensorFlow."""
    return any(os.path.isfile(os.fspath(checkpoint_prefix) + suffix) for suffix in (SUFFIX, ".index", ""))


def latest_checkpoint(checkpoint_dir: str | os.PathLike[str], latest_filename: str | None = None) -> str | None:
    """The path of the folder's newest checkpoint, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    return state.model_checkpoint_path if state and checkpoint_exists(state.model_checkpoint_path) else None


def _prefix(path: str) -> str:
    return (latest_checkpoint(path) if os.path.isdir(path) else None) or os.fspath(path)


def list_variables(ckpt_dir_or_file: str) -> list[tuple[str, list[int]]]:
    """The name and shape of each saved variable."""
    return [(name, list(value.shape)) for name, value in read_checkpoint(_prefix(ckpt_dir_or_file)).items()]


def load_variable(ckpt_dir_or_file: str, name: str) -> Any:
    """One saved variable's value."""
    name = name.removesuffix(":0")
    if not (found := read_checkpoint(_prefix(ckpt_dir_or_file), [name])):
        raise errors.NotFoundError.because(f"Key {name} not found in the checkpoint {ckpt_dir_or_file!r}.")
    return found[name]


def write_graph(graph_or_graph_def: Any, logdir: str, name: str, as_text: bool = True) -> str:
    """Write a GraphDef, and return its path."""
    os.makedirs(logdir or ".", exist_ok=True)
    given, path = graph_or_graph_def, os.path.join(logdir, name)
    _write(path, given.as_graph_def() if isinstance(given, Graph) else given, as_text)
    return path


@also_takes(
    meta_info_def=None,
    graph_def=None,
    collection_list=None,
    export_scope=None,
    clear_devices=ANY_VALUE,
    clear_extraneous_savers=False,
    strip_default_attrs=False,
    save_debug_info=False,
)
def export_meta_graph(
    filename: str | None = None, *, saver_def: Any = None, as_text: bool = False, graph: Graph | None = None
) -> Any:
    """A graph and its collections of tensors and ops as a MetaGraphDef, which `asyncgraph check` can read."""
    from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

    graph = graph or get_default_graph()
    meta = MetaGraphDef(graph_def=graph.as_graph_def(add_shapes=True), saver_def=saver_def)
    for key in graph.get_all_collection_keys():
        items = graph.get_collection(key)
        if not items or not isinstance(key, str):
            continue
        if all(isinstance(item, Operand | Operation) for item in items):
            meta.collection_def[key].node_list.value.extend(graph.as_graph_element(item).name for item in items)
        elif field := _PLAIN_LISTS.get(frozenset(map(type, items))):
            values = [item.encode() if isinstance(item, str) else item for item in items]
            getattr(meta.collection_def[key], field).value.extend(values)
    if filename is not None:
        _write(filename, meta, as_text)
    return meta


def _read_meta_graph(path: Path) -> Any:
    """A name does not tell the two forms apart, so both are tried, as TensorFlow does."""
    from google.protobuf import message, text_format
    from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

    try:
        return MetaGraphDef.FromString(path.read_bytes())
    except message.DecodeError:
        try:
            return text_format.Parse(path.read_text("utf-8-sig"), MetaGraphDef(), allow_unknown_field=True)
        except (text_format.Error, UnicodeDecodeError) as error:
            raise OSError(f"{path} is cut short, or is not a MetaGraphDef: {str(error)[:200]}") from None


def _collected(key: str, collection: Any, element: Callable[[str], Any]) -> list[Any]:
    from tensorboard.compat.proto.variable_pb2 import VariableDef

    kind = collection.WhichOneof("kind")
    values = list(getattr(collection, kind).value) if kind else []
    if kind == "node_list":
        return list(map(element, values))
    if kind == "bytes_list" and (key.endswith("variables") or key == "global_step"):
        return [element(VariableDef.FromString(each).variable_name) for each in values]
    if kind == "any_list" or (kind == "bytes_list" and key in ("queue_runners", "cond_context", "while_context")):
        if key == "queue_runners" or kind == "any_list":
            warnings.warn(f"import_meta_graph leaves out the collection {key!r}.", stacklevel=3)
        return []
    return values


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None
) -> Saver | None:
    """Add a saved graph to the default one, and return its saver. Its variables come as tensors."""
    meta, graph = meta_graph_or_file, get_default_graph()
    if isinstance(meta, str | os.PathLike):
        meta = _read_meta_graph(Path(meta))
    with graph.name_scope(import_scope or (graph.get_name_scope() + "/").lstrip("/")) as prefix:
        importlib.import_module("asyncgraph").import_graph_def(meta.graph_def, name="")
    for key, collection in meta.collection_def.items():
        graph.get_collection_ref(key).extend(
            _collected(key, collection, lambda name: graph.as_graph_element(prefix + name))
        )
    if not meta.HasField("saver_def"):
        return None
    saver = Saver([], allow_empty=True, name="unused")
    saver._names = {key: prefix + getattr(meta.saver_def, key) for key in saver._names}
    return saver
