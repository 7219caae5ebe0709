"""The ops that save and restore tensors, and their file: a NumPy archive with a JSON index, and no pickle."""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.files import replacing
from ...errors import DataLossError, NotFoundError, UnimplementedError
from ..graph.dtypes import DType
from . import static
from .context import Context
from .define import define

FORMAT, VERSION, SUFFIX = "asyncgraph checkpoint", 1, ".npz"


def write_checkpoint(prefix: str, tensors: Mapping[str, Any]) -> None:
    import json

    arrays, entries = {}, []
    for place, (name, value) in enumerate(tensors.items()):
        entries.append({"name": name, "shape": value.shape})
        if value.dtype == object:  # strings are joined, since NumPy would pickle them
            entries[-1]["lengths"] = [len(text) for text in value.flat]
            value = np.frombuffer(b"".join(value.flat), np.uint8)
        arrays[f"tensor_{place}"] = value
    with replacing(prefix + SUFFIX) as file:
        np.savez(file, index=json.dumps({"format": FORMAT, "version": VERSION, "tensors": entries}), **arrays)


def read_checkpoint(prefix: str, names: Collection[str] | None = None) -> dict[str, Any]:
    import json
    import zipfile
    import zlib

    path = prefix + SUFFIX
    if not os.path.isfile(path) and (os.path.isfile(prefix + ".index") or os.path.isfile(prefix)):
        raise UnimplementedError.because(
            f"{prefix!r} is a checkpoint of TensorFlow's, and asyncgraph reads only its own. "
            "Pass --tensorflow or --python to run the script on TensorFlow, or train and save it here."
        )
    if not os.path.isfile(path):
        raise NotFoundError.because(f"There is no checkpoint {prefix!r}.")
    if not zipfile.is_zipfile(path):  # NumPy would take it for a pickle, and advise loading that
        raise DataLossError.because(f"Cannot read the checkpoint {path!r}: it is cut short, or is no checkpoint.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            index = json.loads(archive["index"].item())
            if (index["format"], index["version"]) != (FORMAT, VERSION):
                raise ValueError(f"it has version {index['version']}, and this release reads version {VERSION}")
            wanted = [(n, entry) for n, entry in enumerate(index["tensors"]) if names is None or entry["name"] in names]
            return {entry["name"]: _unpacked(archive[f"tensor_{place}"], entry) for place, entry in wanted}
    except (ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataLossError.because(f"Cannot read the checkpoint {path!r}: {error}.") from None


def _unpacked(array: Any, entry: Mapping[str, Any]) -> Any:
    if "lengths" not in entry:
        return array[()]
    texts = io.BytesIO(array.tobytes())
    return np.array([texts.read(length) for length in entry["lengths"]], object).reshape(entry["shape"])


def _save(context: Context, prefix: Any, names: Any, slices: Any, *tensors: Any) -> None:
    if context.quiet:
        return
    try:
        write_checkpoint(os.fsdecode(prefix[()]), dict(zip(map(bytes.decode, names), tensors, strict=True)))
    except OSError as error:
        raise NotFoundError.because(f"Cannot save {os.fsdecode(prefix[()])!r}: {error.strerror}.") from None


def _restore(prefix: Any, names: Any, slices: Any, dtypes: Sequence[DType]) -> list[Any]:
    wanted = dict(zip(map(bytes.decode, names), dtypes, strict=True))
    found = read_checkpoint(os.fsdecode(prefix[()]), wanted)
    for name, dtype in wanted.items():
        if name not in found:
            raise NotFoundError.because(f"Key {name} not found in the checkpoint {os.fsdecode(prefix[()])!r}.")
        if found[name].dtype != dtype.numpy:
            raise ValueError(f"The checkpoint holds {name} as {found[name].dtype}, not {dtype.name}.")
    return [found[name] for name in wanted]


_WHERE = "prefix:string tensor_names:string shape_and_slices:string"
define(
    "SaveV2",
    f"{_WHERE} tensors:[dtypes] ->",
    _save,
    static.unknown,
    contextual=True,
    acts=True,
    acts_outside=True,
    fails=lambda op, position: position == 0,
)
define(
    "RestoreV2",
    f"{_WHERE} -> [dtypes]",
    _restore,
    static.unknown,
    attrs={"dtypes": ()},
    restores=True,
    acts_outside=True,
)
