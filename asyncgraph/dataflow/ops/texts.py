"""Ops that read files and parse strings."""

from __future__ import annotations

import csv
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import NotFoundError
from ..graph import dtypes
from ..graph.arguments import also_takes
from ..graph.dtypes import DType
from ..graph.ops import Tensor
from . import static
from .apply import apply, apply_op, constant, convert_to_tensor
from .backward import blocks
from .define import define

__all__ = ["decode_csv", "decode_raw", "read_file", "string_to_number"]


def _read(name: Any) -> bytes:
    from pathlib import Path

    try:
        return Path(os.fsdecode(name[()])).read_bytes()
    except OSError as error:
        raise NotFoundError.because(f"{error.filename}; {error.strerror}") from None


define("ReadFile", "filename:string -> string", _read, static.scalar, acts_outside=True)


def read_file(filename: Any, name: str | None = None) -> Tensor:
    """A file's whole contents."""
    return apply("ReadFile", [filename], name)


def _number(text: bytes, dtype: Any) -> Any:
    return text if dtype.kind == "O" else int(text) if dtype.kind in "iu" else float(text)


def _decode_csv(records: Any, *defaults: Any, field_delim: str, use_quote_delim: bool, na_value: str) -> list[Any]:
    quoting: Any = csv.QUOTE_MINIMAL if use_quote_delim else csv.QUOTE_NONE
    columns: list[list[Any]] = [[] for _ in defaults]
    for record in records.flat:  # latin-1 keeps every byte as it is
        fields = next(csv.reader([record.decode("latin-1")], delimiter=field_delim, quoting=quoting), None) or [""]
        if len(fields) != len(defaults):
            raise ValueError(f"Expected {len(defaults)} fields but found {len(fields)} in {record!r}")
        for place, (field, default) in enumerate(zip(fields, defaults, strict=True)):
            is_given = field not in ("", na_value)
            if not is_given and not default.size:
                raise ValueError(f"Field {place} is required but missing in {record!r}")
            columns[place].append(_number(field.encode("latin-1"), default.dtype) if is_given else default.flat[0])
    return [
        np.array(column, default.dtype).reshape(records.shape)
        for column, default in zip(columns, defaults, strict=True)
    ]


define(
    "DecodeCSV",
    "records:string record_defaults:[OUT_TYPE] -> [OUT_TYPE]",
    _decode_csv,
    static.same,
    attrs={"field_delim": ",", "use_quote_delim": True, "na_value": ""},
    gradient=blocks,
)


@also_takes(select_cols=None)
def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
) -> list[Tensor]:
    """A tensor for each column of these lines. An empty field takes its default, which also gives its dtype."""
    defaults = [
        constant([], given) if isinstance(given, DType) else convert_to_tensor(given) for given in record_defaults
    ]
    attrs = {"field_delim": field_delim, "use_quote_delim": use_quote_delim, "na_value": na_value}
    return apply_op("DecodeCSV", [records, defaults], name, OUT_TYPE=[each.dtype for each in defaults], **attrs).outputs


def _to_numbers(texts: Any, out_type: DType) -> Any:
    return np.array([_number(text, out_type.numpy) for text in texts.flat], out_type.numpy).reshape(texts.shape)


define(
    "StringToNumber", "string_tensor:string -> out_type", _to_numbers, static.same, attrs={"out_type": dtypes.float32}
)


def string_to_number(string_tensor: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """The number that each string spells."""
    return apply("StringToNumber", [string_tensor], name, out_type=dtypes.as_dtype(out_type))


def _decode_raw(texts: Any, out_type: DType, little_endian: bool) -> Any:
    stored = out_type.numpy.newbyteorder("<" if little_endian else ">")
    return np.array([np.frombuffer(text, stored) for text in texts.flat], out_type.numpy).reshape(*texts.shape, -1)


define(
    "DecodeRaw",
    "bytes:string -> out_type",
    _decode_raw,
    lambda inputs, _: inputs[0].shape.concatenate([None]).sizes,
    attrs={"out_type": None, "little_endian": True},
)


def decode_raw(input_bytes: Any, out_type: Any, little_endian: bool = True, name: str | None = None) -> Tensor:
    """Each string's bytes, as a vector of numbers."""
    return apply("DecodeRaw", [input_bytes], name, out_type=dtypes.as_dtype(out_type), little_endian=little_endian)
