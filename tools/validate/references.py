"""What a model can be compared with."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import brnn_rt
from brnn_rt import Error, InputError, Model

from ..arrays import Array, Arrays
from ..convert.conversion import convert_to_bytes
from ..pipeline.files import as_inputs, naming, read_arrays, split_sets
from .failure import ReferenceFailed, blame
from .onnx_session import OnnxSession, is_quantised, spelled_out


class Reference:
    name: str
    # The narrowest type that it computes in.
    precision = "fp32"

    def run(self, feeds: Arrays) -> Arrays:
        """Some or all of the model's outputs, under the model's names for them."""
        raise NotImplementedError


def open_reference(source: Any, model: Model, allow_pickle: bool = False) -> Reference:
    """`source` is a file, `module:name`, an ONNX model, a PyTorch or Keras model, a function or saved outputs."""
    if isinstance(source, Reference):
        return source
    if isinstance(source, onnx.ModelProto):
        return OnnxReference(source, "the ONNX model", model)
    if isinstance(source, Mapping):
        return SavedReference(dict(source), "saved outputs", model)
    if not isinstance(source, str | os.PathLike):
        return _from_object(source, getattr(source, "__name__", type(source).__name__), model)
    path = Path(source)
    if ":" in path.name and not path.exists():
        return _from_object(_import_object(str(source)), str(source), model)
    with naming(path):
        path.stat()
        if path.suffix.lower() in (".npy", ".npz"):
            return SavedReference(read_arrays(path), path.name, model)
        with blame("cannot open the reference"):
            loaded = _load(path, allow_pickle)
    if isinstance(loaded, onnx.ModelProto):
        return OnnxReference(loaded, path.name, model)
    return _from_object(loaded, path.name, model)


class OnnxReference(Reference):
    def __init__(self, proto: onnx.ModelProto, name: str, model: Model) -> None:
        self.name = f"{name} in ONNX Runtime"
        self._model = model
        with blame(f"cannot read {name}"):
            self.proto = spelled_out(proto)
        self._session = OnnxSession(self.proto)
        if is_quantised(proto):
            self.precision = "int8"
        elif any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in proto.graph.initializer):
            self.precision = "fp16"
        ours, theirs = [port.name for port in model.inputs], list(self._session.input_types)
        if len(ours) != len(theirs):
            raise InputError(f"the model's inputs are {ours}, but those of {name} are {theirs}")
        self._their_names = dict(zip(ours, ours if set(ours) == set(theirs) else theirs, strict=True))

    def run(self, feeds: Arrays) -> Arrays:
        return self.to_model_names(self._session.run(self.to_graph_names(feeds)))

    def to_graph_names(self, feeds: Arrays) -> Arrays:
        return {theirs: feeds[ours] for ours, theirs in self._their_names.items()}

    def to_model_names(self, values: Arrays) -> Arrays:
        return _named_outputs(self._model, {port.name: values[port.name] for port in self.proto.graph.output})

    @cached_property
    def twin(self) -> Model | None:
        """This reference converted now, as the model was: what a right model would give."""
        try:
            content = convert_to_bytes(self.proto, self._model.program["precision"], narrow_float64=True)
        except Error:
            return None
        return brnn_rt.load(content, threads=1, precision=self._model.precision)

    def exposing(self, names: list[str]) -> OnnxSession:
        """A session that also gives these inner values."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        given = {port.name for port in proto.graph.output}
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name not in given)
        return OnnxSession(proto)


class FunctionReference(Reference):
    """A function of the inputs, in the model's order."""

    def __init__(self, function: Callable[..., Any], name: str, model: Model) -> None:
        self.name = name
        self._function = function
        self._model = model

    def run(self, feeds: Arrays) -> Arrays:
        # Copies, since the function may write to them.
        arguments = [np.array(feeds[port.name], port.dtype, order="C") for port in self._model.inputs]
        with blame(f"the reference {self.name} failed"):
            return _named_outputs(self._model, self._function(*arguments))


class SavedReference(Reference):
    """Outputs under the model's names, beside the inputs that gave them or not; or sets: `in0/NAME`, `out0/NAME`."""

    def __init__(self, arrays: Arrays, name: str, model: Model) -> None:
        self.name = name
        inputs, outputs = split_sets(arrays, "in"), split_sets(arrays, "out")
        if not outputs:
            given = {port.name: arrays[port.name] for port in model.inputs if port.name in arrays}
            inputs = {0: given} if given else {}
            outputs = {0: {key: array for key, array in arrays.items() if key not in given}}
        self.inputs = [as_inputs(model, inputs[number]) for number in sorted(outputs) if number in inputs]
        self.outputs = [_named_outputs(model, outputs[number]) for number in sorted(outputs)]
        if any(array.dtype == np.float16 for saved in self.outputs for array in saved.values()):
            self.precision = "fp16"

    def run(self, feeds: Arrays) -> Arrays:
        raise ReferenceFailed("saved outputs cannot be run on other inputs")


def _load(path: Path, allow_pickle: bool) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        return onnx.load(path, "protobuf")
    if suffix == ".keras":
        return _framework("keras").saving.load_model(path, compile=False, safe_mode=not allow_pickle)
    if suffix not in (".pt", ".pth", ".pt2", ".h5"):
        raise InputError("expected .onnx, .npz, .keras, .h5, .pt2 or .pt, or a function as FILE.py:NAME")
    if not allow_pickle:
        raise InputError("opening this kind of file runs code from it; if you trust it, pass --allow-pickle")
    if suffix == ".h5":
        return _framework("keras").saving.load_model(path, compile=False, safe_mode=False)
    torch = _framework("torch")
    return torch.export.load(path) if suffix == ".pt2" else torch.load(path, "cpu", weights_only=False)


def _framework(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"this reference needs {name}, which cannot be imported: {error}") from error


def _import_object(address: str) -> Any:
    where, _, name = address.rpartition(":")
    # As `python FILE.py` and `python -m MODULE` do.
    sys.path.insert(0, str(Path(where).parent) if where.endswith(".py") else "")
    with blame(f"cannot import {address}"):
        return (runpy.run_path(where) if where.endswith(".py") else vars(importlib.import_module(where)))[name]


def _from_object(source: Any, name: str, model: Model) -> Reference:
    # An object of a framework can exist only if the framework has been imported.
    torch, keras = sys.modules.get("torch"), sys.modules.get("keras")
    if keras and isinstance(source, keras.Layer):
        return FunctionReference(_keras_function(keras, source), name, model)
    if torch and isinstance(source, torch.export.ExportedProgram):
        return FunctionReference(_torch_function(torch, source.module()), name, model)
    if torch and isinstance(source, torch.nn.Module):
        return FunctionReference(_torch_function(torch, source), name, model)
    if not callable(source):
        raise InputError(f"the reference {name} is a {type(source).__name__}, not a model or a function")
    return FunctionReference(source, name, model)


def _keras_function(keras: Any, layer: Any) -> Callable[..., Any]:
    def call(*arrays: Array) -> Any:
        tensors = [keras.ops.convert_to_tensor(array) for array in arrays]
        result = layer(tensors[0] if len(tensors) == 1 else tensors, training=False)
        return keras.tree.map_structure(keras.ops.convert_to_numpy, result)

    return call


def _torch_function(torch: Any, module: Any) -> Callable[..., Any]:
    def call(*arrays: Array) -> Any:
        # Dropout must be off, but the caller may be in the middle of training.
        modes = {part: part.training for part in module.modules()}
        try:
            for part in modes:
                part.training = False
            with torch.no_grad():
                return module(*map(torch.from_numpy, arrays))
        finally:
            for part, mode in modes.items():
                part.training = mode

    return call


def _named_outputs(model: Model, result: Any) -> Arrays:
    """By name where the result has the model's names, else by position."""
    names = [port.name for port in model.outputs]
    if isinstance(result, Mapping) and result and set(result) <= set(names):
        return {name: _to_array(value) for name, value in result.items()}
    if isinstance(result, Mapping) and set(names) <= set(result):
        return {name: _to_array(result[name]) for name in names}
    values = list(_flatten(result))
    if not values:
        raise InputError(f"the reference gives no outputs; expected {names}")
    return dict(zip(names, values, strict=False))


def _flatten(result: Any) -> Iterator[Array]:
    if isinstance(result, Mapping | tuple | list):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from _flatten(part)
    elif result is not None:
        yield _to_array(result)


def _to_array(value: Any) -> Array:
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if array.dtype.kind not in "fiub":
        raise InputError(f"the reference gives a {type(value).__name__} of {array.dtype}; expected numbers")
    return array
