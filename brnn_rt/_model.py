# Importing pathlib would add a third to the start-up time.
# ruff: noqa: PTH110, PTH113, PTH122, PTH123
from __future__ import annotations

import json
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _ragged
from ._errors import InputError, ModelError, OutOfMemoryError
from ._extras import import_tools
from ._records import Limits, NodeCost, Port
from ._stream import Stream, push_many

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class Model(_core.Model):
    """A loaded model, from `load`. Call it with its inputs in order. Any number of threads may share it."""

    __module__ = "brnn_rt"

    def __init__(
        self, content: bytes | NDArray[np.uint8], name: str, threads: int | None, precision: str | None, limits: Limits
    ) -> None:
        super().__init__(
            np.frombuffer(content, np.uint8),
            name,
            _count("threads", threads, 1024),
            precision,
            _count("max_tensor_bytes", limits.max_tensor_bytes, 2**62),
            _count("max_loop_trips", limits.max_loop_trips, 2**62),
            _count("max_graph_depth", limits.max_graph_depth, 256),
        )
        self._arguments = (content, name, threads, precision, limits)
        try:
            self.program: dict[str, Any] = json.loads(self._program_json())
            self.inputs = [_read_port(port) for port in self.program["inputs"]]
            self.outputs = [_read_port(port) for port in self.program["outputs"]]
        except (TypeError, ValueError, RecursionError) as error:
            raise ModelError(f"cannot load {name}: {error}") from None
        self.metadata: dict[str, Any] = self.program.get("metadata") or {}
        self._input_names = [port.name for port in self.inputs]
        self._output_names = [port.name for port in self.outputs]
        # The same model, planned along other time axes.
        self._siblings: dict[str, Model] = {}
        self._declare(self.inputs, self.outputs)

    def run(self, feeds: Mapping[str, ArrayLike], lengths: ArrayLike | None = None) -> dict[str, NDArray[Any]]:
        """Outputs by name, for inputs by name. `lengths` gives the real steps of each padded row."""
        outputs = self._run(self._in_order(feeds)) if lengths is None else _ragged.run_padded(self, feeds, lengths)
        return dict(zip(self._output_names, outputs, strict=True))

    def run_many(self, sequences: Iterable[Any]) -> list[Any]:
        """What calling the model gives for each sequence, batched inside. Several inputs are a tuple or a dict."""
        return _ragged.run_many(self, sequences)

    def stream(
        self,
        chunk: int = 32,
        lookahead: int = 16,
        history: int | None = None,
        blend: bool = False,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
        time_axis: int | Mapping[str, int] | None = None,
    ) -> Stream:
        """Opens a stream. The window counts the recurrent layers' steps; `history=None` carries the forward state.

        `inputs` has those without a time axis; initial states are zero if left out. `time_axis` overrides what the
        converter found: it is an axis of the first input, or maps inputs' names to theirs.
        """
        return Stream(self._along(time_axis), chunk, lookahead, history, blend, inputs)

    def push_many(self, streams: Iterable[Stream], blocks: Iterable[Any]) -> list[Any]:
        """What pushing each block to its stream gives, in one batched step. If one is refused, no stream changes."""
        return push_many(self, streams, blocks)

    def profile(self, feeds: Mapping[str, ArrayLike]) -> list[NodeCost]:
        """What each node of `program["graph"]` costs in one run."""
        nodes = self.program["graph"]["nodes"]
        costs = self._profile(self._in_order(feeds), len(nodes))
        return [NodeCost(node.get("name", ""), node["op"], *cost) for node, cost in zip(nodes, costs, strict=True)]

    def to_bytes(self) -> bytes:
        """The .brnn file that the model was loaded from."""
        return bytes(self._arguments[0])

    def __reduce__(self) -> tuple[type[Model], tuple[Any, ...]]:
        return Model, self._arguments

    def __repr__(self) -> str:
        return f"<brnn_rt.Model {self._arguments[1]}: {self._input_names} -> {self._output_names}, {self.precision}>"

    def _along(self, time_axis: int | Mapping[str, int] | None) -> Model:
        if time_axis is None:
            return self
        wanted = dict(time_axis) if isinstance(time_axis, Mapping) else dict.fromkeys(self._input_names[:1], time_axis)
        facts = (self.program.get("time") or {}).get("inputs", ())
        found = {axes.name: axes.time for axes in _ragged.read_axes(self.inputs, facts)}
        if wanted and all(name in found and found[name] == axis for name, axis in wanted.items()):
            return self
        key = repr(time_axis)
        if key not in self._siblings:
            content = import_tools("convert.time", "choosing another time axis").with_time_axis(
                self.to_bytes(), time_axis
            )
            self._siblings[key] = Model(content, *self._arguments[1:])
        return self._siblings[key]

    def _in_order(self, feeds: Mapping[str, ArrayLike]) -> list[ArrayLike]:
        names = self._input_names
        if type(feeds) is not dict and not isinstance(feeds, Mapping):
            raise InputError(f"expected a dict with the inputs {names}, got {type(feeds).__name__}")
        if len(feeds) == len(names):
            try:
                return [feeds[name] for name in names]
            except KeyError:
                pass
        faults = [f"unknown input {name!r}" for name in feeds if name not in names]
        faults += [f"missing input {name!r}" for name in names if name not in feeds]
        raise InputError(f"{', '.join(faults)}: expected {names}, got {list(feeds)}")


def load(
    source: str | os.PathLike[str] | bytes,
    threads: int | None = None,
    precision: str | None = None,
    limits: Limits | None = None,
) -> Model:
    """Loads a .brnn file, or converts an ONNX file in memory; from a path or from the file's bytes.

    `threads=None` picks from the CPUs that the process may use. `precision` is "fp32", "int16" or "int8", and None
    keeps the file's. An ONNX model in float64 is refused unless a precision is given.
    """
    _core.check_precision(precision)
    content: bytes | NDArray[np.uint8]
    if isinstance(source, bytes | bytearray | memoryview):
        name, suffix, content = "the model's bytes", "", bytes(source)
    elif isinstance(source, str | os.PathLike):
        name = os.fsdecode(source)
        suffix = os.path.splitext(name)[1].lower()
        content = b"" if suffix == ".onnx" else _read(name)
    else:
        raise InputError(f"expected a model's path or bytes, got {type(source).__name__}")
    # A safetensors header's length is far below 2^32; no ONNX file has zeros there.
    if suffix != ".brnn" and bytes(content[4:9]) != b"\0\0\0\0{":
        onnx_file = source if isinstance(source, str | os.PathLike) else content
        converter = import_tools("convert.conversion", "loading an ONNX file")
        content = converter.convert_to_bytes(onnx_file, narrow_float64=precision is not None)
    return Model(content, name, threads, precision, limits or Limits())


def _read(path: str) -> NDArray[np.uint8]:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise ModelError(f"cannot load {path}: it is not a regular file")
        with open(path, "rb") as file:
            return np.fromfile(file, np.uint8)  # into huge pages, which is twice as fast as into bytes
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot load {path}: {getattr(error, 'strerror', error)}") from None
    except MemoryError:
        raise OutOfMemoryError(f"cannot load {path}: out of memory") from None


def _read_port(port: dict[str, Any]) -> Port:
    shape = port.get("shape")
    return Port(port["name"], np.dtype(port["dtype"]), None if shape is None else tuple(shape))


def _count(name: str, value: int | None, most: int) -> int:
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 1 <= value <= most:
        raise InputError(f"{name} is {value!r}, expected None or a whole number from 1 to {most}")
    return int(value)
