"""Reads and writes saved graphs. A file's name says which message it holds."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message, message_factory, text_format
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

from ...dataflow.graph.messages import GraphDef
from ...errors import GraphFileError

MAX_BINARY_BYTES = 1024 * 2**20
MAX_TEXT_BYTES = 64 * 2**20
_LOSS_NAME = re.compile(r"(?!.*(gradients|Initializer))(.*/)?(total_?)?(loss|cost)(_\d+)?", re.IGNORECASE)


@functools.cache
def _saved_model_class() -> Any:
    """tensorboard lacks this message, which only wraps MetaGraphDefs, so it is declared here."""
    field, inner = descriptor_pb2.FieldDescriptorProto, MetaGraphDef.DESCRIPTOR
    schema = descriptor_pb2.FileDescriptorProto(
        name="asyncgraph/saved_model.proto", package="asyncgraph", syntax="proto3"
    )
    schema.dependency.append(inner.file.name)
    fields = schema.message_type.add(name="SavedModel").field
    fields.add(name="saved_model_schema_version", number=1, type=field.TYPE_INT64, label=field.LABEL_OPTIONAL)
    fields.add(name="meta_graphs", number=2, type_name="." + inner.full_name, label=field.LABEL_REPEATED)
    inner.file.pool.Add(schema)
    return message_factory.GetMessageClass(inner.file.pool.FindMessageTypeByName("asyncgraph.SavedModel"))


def _message_class(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix not in (".pb", ".pbtxt", ".meta"):
        raise GraphFileError(f"{path} is not a graph file, whose name ends in .pb, .pbtxt or .meta.")
    if path.stem == "saved_model" and suffix != ".meta":
        return _saved_model_class()
    return MetaGraphDef if suffix == ".meta" else GraphDef


class GraphFile(NamedTuple):
    whole: Any  # the file's own message
    meta: Any  # the MetaGraphDef in it, or one made around its GraphDef

    def collection(self, name: str) -> list[str]:
        collections = self.meta.collection_def
        return list(collections[name].node_list.value) if name in collections else []

    def train_ops(self) -> list[str]:
        signatures = self.meta.signature_def
        signed = signatures["__saved_model_train_op"].outputs.values() if "__saved_model_train_op" in signatures else ()
        names = [
            *self.collection("train_op"),
            *self.collection("saved_model_train_op"),
            *(info.name for info in signed),
        ]
        return list(dict.fromkeys(names))

    def losses_and_summaries(self) -> list[str]:
        nodes = self.meta.graph_def.node
        named = [node.name + ":0" for node in nodes if _LOSS_NAME.fullmatch(node.name) and node.op != "NoOp"]
        return list(dict.fromkeys([*self.collection("losses"), *named, *self.collection("summaries")]))

    def likely_fetches(self) -> list[str]:
        """Signature outputs and losses, then the ops that nothing uses, the groups among them first."""
        nodes = self.meta.graph_def.node
        used = {name.lstrip("^").partition(":")[0] for node in nodes for name in node.input}
        ends = [
            node
            for node in nodes
            if node.name not in used
            and node.input
            and not re.search(r"gradients|^save|^init|/(Assign|read)$|Initial", node.name)
        ]
        signed = sorted(
            info.name for signature in self.meta.signature_def.values() for info in signature.outputs.values()
        )
        groups = [node.name for node in ends if node.op == "NoOp"]
        others = [node.name + ":0" for node in reversed(ends) if node.op != "NoOp"]
        return list(dict.fromkeys([*signed, *groups, *self.losses_and_summaries(), *others]))


def read_graph_file(path: Path) -> GraphFile:
    path = path / "saved_model.pb" if path.is_dir() else path
    whole, is_text = _message_class(path)(), path.suffix.lower() == ".pbtxt"
    limit, kind = MAX_TEXT_BYTES if is_text else MAX_BINARY_BYTES, whole.DESCRIPTOR.name
    try:
        if path.stat().st_size > limit:
            raise GraphFileError(f"{path} is larger than the limit of {limit // 2**20} MB.")
        with path.open("rb") as file:
            if file.read(80).lstrip().startswith(b"version https://git-lfs"):
                raise GraphFileError(f"{path} is a Git LFS pointer, not the graph itself. Run `git lfs pull` first.")
        if is_text:
            text_format.Parse(path.read_text("utf-8-sig"), whole, allow_unknown_field=True)
        else:
            whole.ParseFromString(path.read_bytes())
    except OSError as error:
        raise GraphFileError(f"Cannot read {path}: {error.strerror}.") from None
    except GraphFileError:
        raise
    except (message.DecodeError, text_format.Error, ValueError, RecursionError) as error:
        raise GraphFileError(f"{path} is cut short, or is not a {kind}: {str(error)[:200]}") from None
    if kind == "SavedModel":
        meta = whole.meta_graphs[0] if whole.meta_graphs else MetaGraphDef()
    else:
        meta = whole if kind == "MetaGraphDef" else MetaGraphDef(graph_def=whole)
    if not meta.graph_def.node:
        raise GraphFileError(f"{path} holds no ops: it is empty, or not a {kind}.")
    return GraphFile(whole, meta)


def graph_file_bytes(file: GraphFile, path: Path) -> bytes:
    """In the format that the name says."""
    kind = _message_class(path)
    if kind is GraphDef or kind is MetaGraphDef:
        whole = file.meta if kind is MetaGraphDef else file.meta.graph_def
    else:
        whole = (
            file.whole if isinstance(file.whole, kind) else kind(saved_model_schema_version=1, meta_graphs=[file.meta])
        )
    is_text = path.suffix.lower() == ".pbtxt"
    return text_format.MessageToString(whole).encode() if is_text else bytes(whole.SerializeToString())
