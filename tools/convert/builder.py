"""Adds nodes to a graph, keeping their facts, folding constants and sharing what was computed before."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .fold import fold
from .program import Array, Graph, Node, Program
from .shapes import Fact, Facts, Shape, core_dtype, infer

# The end of a slice that takes all that is left.
END = 2**63 - 1


class Builder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.facts = Facts(program)
        # The name that new nodes get.
        self.label = ""
        self.nodes: dict[int, Node] = {}
        self._producers: dict[str, Node] = {}
        self._computed: dict[Hashable, list[str]] = {}
        self._constants: dict[Hashable, str] = {}

    def fact(self, name: str) -> Fact:
        return self.facts[name]

    def shape(self, name: str) -> Shape | None:
        return self.facts[name].shape

    def array(self, name: str) -> Array | None:
        return self.program.constants.get(name)

    def scalar(self, name: str) -> float | None:
        """The value of a finite float constant of one element."""
        array = self.array(name)
        if array is None or array.size != 1 or array.dtype != np.float32 or not np.isfinite(array).all():
            return None
        return float(array.item())

    def producer(self, name: str, op: str | None = None, fn: str | None = None) -> Node | None:
        """The node that computes `name`, if it is of this kind. With `fn`, it must have no activation."""
        node = self._producers.get(name)
        if node is None or op not in (None, node.op):
            return None
        return node if fn is None or (node.attrs.get("fn") == fn and "activation" not in node.attrs) else None

    def constant(self, value: ArrayLike, spacing: Array | None = None) -> str:
        array = np.asarray(value)
        array = array.astype(core_dtype(array.dtype), copy=False)
        key = _fingerprint(array) if spacing is None else None
        twin = self._constants.get(key)
        if twin and (array.size <= _SAMPLED or np.array_equal(array, self.program.constants[twin])):
            return twin
        name = self.program.fresh_name()
        self.program.constants[name] = array
        if spacing is None:
            self._constants[key] = name
        else:
            self.program.spacings[name] = np.broadcast_to(spacing, array.shape)
        return name

    def integers(self, values: Sequence[int] | int) -> str:
        key = values if isinstance(values, int) else tuple(values)
        if key not in self._constants:
            self._constants[key] = self.constant(np.array(values, np.int64))
        return self._constants[key]

    def add(self, op: str, inputs: Sequence[str], **attrs: Any) -> str:
        return self.add_node(op, inputs, attrs, 1)[0]

    def add_node(self, op: str, inputs: Sequence[str], attrs: dict[str, Any], output_count: int) -> list[str]:
        """Attributes that are None are left out."""
        outputs = [self.program.fresh_name() for _ in range(output_count)]
        node = Node(op, list(inputs), outputs, {k: v for k, v in attrs.items() if v is not None}, self.label)
        while node.inputs and not node.inputs[-1] and op != "loop":
            node.inputs.pop()
        known = self.known_outputs(node)
        if known is None:
            self._insert(node)
        return known or outputs

    def inline(self, graph: Graph, arguments: Sequence[str]) -> list[str]:
        """Adds a copy of the graph's nodes, and gives its outputs."""
        names, label = dict(zip(graph.inputs, arguments, strict=True)), self.label
        for node in graph.nodes:
            self.label = node.name
            outputs = self.add_node(node.op, [names.get(x, x) for x in node.inputs], node.attrs, len(node.outputs))
            names.update((old, new) for old, new in zip(node.outputs, outputs, strict=True) if old)
        self.label = label
        return [names.get(name, name) for name in graph.outputs]

    def known_outputs(self, node: Node, facts: list[Fact] | None = None) -> list[str] | None:
        """Records the node's facts. Gives the constants or earlier values that equal its outputs, if there are any."""
        key = None if node.subgraphs() else (node.op, *node.inputs, repr(sorted(node.attrs.items())))
        twin = self._computed.get(key, [])
        if twin != node.outputs and len(twin) >= len(node.outputs) and all(map(self._exists, twin)):
            return twin[: len(node.outputs)]
        facts = facts or infer(self.program, node, self.facts)
        self.facts.update((name, fact) for name, fact in zip(node.outputs, facts, strict=False) if name)
        folded = fold(self.program, node, facts)
        names = [self.constant(*pair) for pair in folded] if folded else None
        if key:
            self._computed[key] = names or node.outputs
        return names

    def _exists(self, name: str) -> bool:
        return name in self._producers or name in self.program.constants

    def _insert(self, node: Node) -> None:
        self.nodes[id(node)] = node
        self._producers.update((name, node) for name in node.outputs if name)

    def unary(self, fn: str, x: str, alpha: float | None = None, beta: float | None = None) -> str:
        return self.add("unary", [x], fn=fn, alpha=alpha, beta=beta)

    def binary(self, fn: str, a: str, b: str | float) -> str:
        """A number takes the type of `a`."""
        return self.add("binary", [a, b if isinstance(b, str) else self.like(a, b)], fn=fn)

    def like(self, x: str, value: float) -> str:
        return self.constant(np.array(value, self.fact(x).dtype))

    def cast(self, x: str, to: str) -> str:
        return x if self.fact(x).dtype == to else self.add("cast", [x], to=to)

    def reduce(self, fn: str, x: str, axes: Sequence[int] | None, keep_dims: bool) -> str:
        return self.add("reduce", [x], fn=fn, axes=None if axes is None else list(axes), keep_dims=keep_dims)

    def transpose(self, x: str, perm: Sequence[int]) -> str:
        first = self.producer(x, "transpose")
        if first and len(first.attrs["perm"]) == len(perm):
            return self.transpose(first.inputs[0], [first.attrs["perm"][axis] for axis in perm])
        return x if list(perm) == list(range(len(perm))) else self.add("transpose", [x], perm=list(perm))

    def reshape(self, x: str, shape: Sequence[int] | str) -> str:
        """In a list, 0 copies a size and -1 takes what is left. A tensor's sizes are taken as they are."""
        if isinstance(shape, str):
            return self.add("reshape", [x, shape], allow_zero=True)
        return self.add("reshape", [x, self.integers(shape)])

    def squeeze(self, x: str, axes: Sequence[int]) -> str:
        return self.add("squeeze", [x], axes=list(axes)) if axes else x

    def unsqueeze(self, x: str, axes: Sequence[int]) -> str:
        return self.add("unsqueeze", [x], axes=list(axes)) if axes else x

    def slice(self, x: str, axis: int, start: int | str, end: int | str = END, step: int = 1) -> str:
        return self.add("slice", [x, *(self.vector([item]) for item in (start, end, axis, step))])

    def reverse(self, x: str, axis: int) -> str:
        return self.slice(x, axis, -1, -END, -1)

    def concat(self, parts: Sequence[str], axis: int) -> str:
        return parts[0] if len(parts) == 1 else self.add("concat", parts, axis=axis)

    def gather(self, x: str, indices: str | int, axis: int) -> str:
        return self.add("gather", [x, indices if isinstance(indices, str) else self.integers(indices)], axis=axis)

    def vector(self, items: Sequence[int | str]) -> str:
        """Joins numbers and int64 vectors."""
        return self.concat([item if isinstance(item, str) else self.integers([item]) for item in items], 0)

    def sizes(self, x: str, start: int | None = None, end: int | None = None) -> str:
        return self.add("shape", [x], start=start, end=end)

    def size(self, x: str, axis: int) -> str:
        """One size of x, as a vector."""
        return self.sizes(x, axis, axis + 1 or None)

    def positions(self, count: str) -> str:
        """0, 1, ... up to the one number in `count`."""
        return self.add("range", [self.integers(0), self.reshape(count, []), self.integers(1)])


_SAMPLED = 64


def _fingerprint(array: Array) -> Hashable:
    sample = array if array.size <= _SAMPLED else array.flat[:: array.size // _SAMPLED]
    return array.dtype.char, array.shape, sample.tobytes()
