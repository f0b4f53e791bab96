"""What a conversion made."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .program import Node, Program

_LAYER_NAMES = {"dense": "dense", "conv": "convolution", "conv_transpose": "transposed convolution"}
_DIRECTIONS = {"forward": "", "reverse": "reverse ", "bidirectional": "Bi"}


@dataclass(frozen=True)
class Summary:
    destination: Path
    size_bytes: int
    precision: str
    nodes: int
    # How many there are of each kind.
    layers: dict[str, int]
    # How often each fusion applied.
    fusions: dict[str, int]
    notes: list[str]
    streams: bool
    # Why the model cannot stream.
    obstacle: str

    def __str__(self) -> str:
        def counts(kinds: dict[str, int]) -> str:
            return ", ".join(f"{kind} x{count}" for kind, count in kinds.items()) or "none"

        lines = [
            f"{self.destination}: {self.size_bytes:,} bytes, {self.precision}, {self.nodes} nodes",
            f"Layers: {counts(self.layers)}",
            f"Fusions: {counts(self.fusions)}",
            f"Streams: {'yes' if self.streams else f'no ({self.obstacle})'}",
        ]
        return "\n".join(lines + self.notes)


def summarise(program: Program, destination: Path, size_bytes: int) -> Summary:
    nodes = [node for graph in program.graph.walk() for node in graph.nodes]
    layers = Counter(name for node in nodes if (name := _layer_name(program, node)))
    obstacle = program.time.get("reason", "")
    return Summary(
        destination,
        size_bytes,
        program.precision,
        len(nodes),
        dict(layers),
        dict(program.fusions),
        program.notes,
        bool(program.time) and not obstacle,
        obstacle,
    )


def _layer_name(program: Program, node: Node) -> str | None:
    if node.op != "recurrent":
        return _LAYER_NAMES.get(node.op)
    r = program.constants.get(node.inputs[2])
    units = "" if r is None else f"({r.shape[-1]})"
    return f"{_DIRECTIONS[node.attrs['direction']]}{node.attrs['cell'].upper()}{units}"
