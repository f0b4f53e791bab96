"""Reads a .brnn file back into a program. The file must be one that the core has accepted."""

import json
from typing import Any

import safetensors.numpy

from .program import Graph, Node, Port, Program


def deserialise(content: bytes) -> Program:
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    description = json.loads(header["__metadata__"]["program"])
    tensors = safetensors.numpy.load(content)
    del tensors["__checksum__"]
    scales = {name: tensors.pop(f"{name}.scale") for name in list(tensors) if f"{name}.scale" in tensors}
    return Program(
        inputs=[Port(**port) for port in description["inputs"]],
        outputs=[Port(**port) for port in description["outputs"]],
        graph=_with_graphs(description["graph"]),
        constants=tensors,
        scales=scales,
        precision=description["precision"],
        time=_with_graphs(description["time"]),
        metadata=description["metadata"],
    )


def _with_graphs(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_graphs(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _with_graphs(item) for key, item in value.items()}
    if "nodes" in fields:
        return Graph(fields["inputs"], fields["outputs"], [Node(**node) for node in fields["nodes"]])
    return fields
