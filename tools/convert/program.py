"""A program as the converter holds it. docs/format.md defines the operators."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    name: str = ""

    def subgraphs(self) -> list[Graph]:
        return [value for value in self.attrs.values() if isinstance(value, Graph)]


@dataclass
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]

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
