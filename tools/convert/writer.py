"""Writes a program as a .brnn file (docs/format.md)."""

import json
import zlib
from typing import Any

import numpy as np

import brnn_rt

from .program import Array, Graph, Node, Port, Program

FORMAT_VERSION = 1
_CHECKSUM_BYTES = 4
_DTYPE_CODES = {np.float32: "F32", np.int64: "I64", np.bool_: "BOOL", np.int8: "I8", np.int16: "I16"}


def serialise(program: Program) -> bytes:
    description = {
        "inputs": program.inputs,
        "outputs": program.outputs,
        "precision": program.precision,
        "graph": program.graph,
        "time": program.time,
        "metadata": program.metadata,
    }
    header: dict[str, Any] = {
        "__metadata__": {"format": "brnn", "version": str(FORMAT_VERSION), "program": _to_json(description)}
    }
    blocks = []
    end = 0
    for name, tensor in _tensors(program):
        offsets = [end, end + tensor.nbytes]
        header[name] = {"dtype": _DTYPE_CODES[tensor.dtype.type], "shape": tensor.shape, "data_offsets": offsets}
        blocks.append(np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)
        end += tensor.nbytes
    header["__checksum__"] = {"dtype": "U8", "shape": [_CHECKSUM_BYTES], "data_offsets": [end, end + _CHECKSUM_BYTES]}
    text = _to_json(header).encode()
    text += b" " * (-len(text) % 8)
    parts = [memoryview(len(text).to_bytes(8, "little")), memoryview(text), *blocks]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, checksum.to_bytes(_CHECKSUM_BYTES, "little")])


def names_read(program: Program) -> dict[str, None]:
    """Every name that a graph reads, in order of first use."""
    return dict.fromkeys(
        name
        for graph in program.graphs()
        for names in (*(node.inputs for node in graph.nodes), graph.outputs)
        for name in names
    )


def _tensors(program: Program) -> list[tuple[str, Array]]:
    tensors = [(name, np.asarray(program.constants[name])) for name in names_read(program) if name in program.constants]
    tensors += [(f"{name}.scale", program.scales[name]) for name, _ in tensors if name in program.scales]
    # Widest first keeps every tensor aligned for readers that map the file.
    return sorted(tensors, key=lambda item: -item[1].itemsize)


def _to_json(value: Any) -> str:
    try:
        return json.dumps(value, default=_plain, separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise brnn_rt.InputError(f"the model's metadata and attributes must be JSON: {error}") from error


def _plain(value: Any) -> Any:
    if isinstance(value, Node | Graph | Port):
        return vars(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not")
