"""Reads an ONNX model."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from onnx.checker import ValidationError

import brnn_rt

from .program import Array

Source = str | os.PathLike[str] | bytes | onnx.ModelProto
# What code that expects a valid model raises on one whose attributes or inputs are of the wrong kind or number.
MALFORMED = (ValueError, LookupError, TypeError, ArithmeticError, AttributeError)


@dataclass
class SourceModel:
    model: onnx.ModelProto
    # What messages call it.
    name: str
    path: Path | None = None
    # The model's own file and those of its weights.
    files: set[Path] = field(default_factory=set)

    def error(self, cause: str) -> brnn_rt.ModelError:
        return brnn_rt.ModelError(f"{self.name}: {cause}")

    def note_file(self, tensor: onnx.TensorProto) -> None:
        if self.path:
            self.files.update(self.path.parent / item.value for item in tensor.external_data if item.key == "location")

    def array(self, tensor: onnx.TensorProto) -> Array:
        if tensor.data_location == onnx.TensorProto.EXTERNAL and self.path is None:
            raise self.error(
                f"tensor {tensor.name!r} is in another file, which needs the model to be given by its path"
            )
        try:
            if any(size < 0 for size in tensor.dims):
                raise ValueError(f"its shape is {list(tensor.dims)}")
            self.note_file(tensor)
            # onnx refuses a location outside this folder, and a link.
            return numpy_helper.to_array(tensor, str(self.path.parent) if self.path else "")
        except (ValidationError, OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
            raise self.error(f"cannot read tensor {tensor.name!r}: {error}") from error

    def properties(self) -> dict[str, Any]:
        model = self.model
        fields = ("producer_name", "producer_version", "domain", "model_version", "doc_string")
        return {
            **{name: text(getattr(model, name)) for name in fields},
            "graph_name": text(model.graph.name),
            "graph_doc_string": text(model.graph.doc_string),
            "opsets": {text(item.domain) or "ai.onnx": item.version for item in model.opset_import},
            "metadata_props": {text(item.key): text(item.value) for item in model.metadata_props},
        }


def text(value: Any) -> Any:
    """protobuf gives bytes for a string attribute, and for a string that is not UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def read_source(source: Source) -> SourceModel:
    if isinstance(source, onnx.ModelProto):
        read = SourceModel(source, "the ONNX model")
    elif isinstance(source, bytes | bytearray | memoryview):
        read = SourceModel(onnx.ModelProto(), "the ONNX model")
        _parse(read, bytes(source))
    elif isinstance(source, str | os.PathLike):
        path = Path(source).absolute()
        read = SourceModel(onnx.ModelProto(), os.fspath(source), path, {path})
        try:
            if path.exists() and not path.is_file():
                raise read.error("is not a regular file")
            content = path.read_bytes()
        except (OSError, ValueError) as error:
            raise read.error(f"cannot be read: {getattr(error, 'strerror', error)}") from error
        _parse(read, content)
    else:
        raise brnn_rt.InputError(f"a model is a path, bytes or an onnx.ModelProto, not a {type(source).__name__}")
    if not read.model.graph.output or not read.model.opset_import:
        raise read.error("not a whole ONNX model: it has no graph, no outputs or no opset")
    return read


def _parse(source: SourceModel, content: bytes) -> None:
    try:
        source.model.ParseFromString(content)
    except DecodeError as error:
        if content.startswith(b"version https://git-lfs"):
            raise source.error("is a Git LFS pointer, not the model itself; run `git lfs pull`") from error
        if b'"format":"brnn"' in content[:64]:
            raise source.error("is a .brnn file already; convert its ONNX source") from error
        raise source.error("not an ONNX file, or a truncated, damaged or too deeply nested one") from error
