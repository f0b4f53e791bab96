"""A program as the converter holds it. docs/format.md defines the operators."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Starts the name of every value that the source model does not have.
MADE_UP = "~"


@dataclass
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    name: str = ""

    def input(self, index: int) -> str:
        return self.inputs[index] if index < len(self.inputs) else ""

    def output(self, index: int) -> str:
        return self.outputs[index] if index < len(self.outputs) else ""

    def subgraphs(self) -> list[Graph]:
        return [value for value in self.attrs.values() if isinstance(value, Graph)]


@dataclass
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]

    def rename(self, names: dict[str, str]) -> None:
        """Renames values that the nodes compute."""
        self.outputs = [names.get(name, name) for name in self.outputs]
        for node in self.nodes:
            node.inputs = [names.get(name, name) for name in node.inputs]
            node.outputs = [names.get(name, name) for name in node.outputs]

    def walk(self) -> Iterator[Graph]:
        """This graph and all that are nested in it."""
        yield self
        for node in self.nodes:
            for subgraph in node.subgraphs():
                yield from subgraph.walk()


@dataclass
class Port:
    """An input or output as the source model declares it."""

    name: str
    dtype: str
    shape: list[int | str | None] | None


@dataclass
class Program:
    inputs: list[Port]
    outputs: list[Port]
    graph: Graph
    constants: dict[str, Array]
    # One scale for each row of an int8 or int16 constant, under the constant's name.
    scales: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    precision: str = "fp32"
    # JSON, in which a Graph may stand anywhere.
    time: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    # What the passes did, for the conversion's summary.
    notes: list[str] = field(default_factory=list)
    fusions: Counter[str] = field(default_factory=Counter)
    # For a float constant that the source stored as integers: the spacing of its values, broadcast to its shape.
    spacings: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    # How many more bytes constant folding may make.
    folding_budget: int = 1 << 30
    names_made: int = 0

    def fresh_name(self) -> str:
        self.names_made += 1
        return f"{MADE_UP}{self.names_made}"

    def graphs(self) -> Iterator[Graph]:
        """Every graph of the program, those for streams included."""
        pending: list[Any] = [self.time, self.graph]
        while pending:
            item = pending.pop()
            if isinstance(item, Graph):
                yield from item.walk()
            elif isinstance(item, dict):
                pending.extend(item.values())
            elif isinstance(item, list | tuple):
                pending.extend(item)
