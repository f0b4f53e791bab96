"""Chooses the order of axes for each region of nodes that work in any order.

Convolutions are lowered between two transposes. Whatever lies between two of them is such a region, and in the order
channels-last all the transposes on its border cancel.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ..editor import Editor, Pass, Replacement
from ..fold import RESHAPES
from ..program import Node
from ..prune import running_order
from ..shapes import Shape
from ..shapes.sizes import product
from .matching import reshaped
from .permuting import Perm, can_permute, inverse, operands, permuted
from .recurrent_layout import layer_of
from .views import moves_no_data

PASS = Pass("layouts")
# Costs are in elements moved.
_NODE_COST = 64
_UNKNOWN_SIZE = 32
# Costs are estimates, so two orders could each seem better than the other.
_MAX_CHANGES = 3


def _cost(shape: Shape | None, perm: Perm) -> int:
    if list(perm) == sorted(perm):
        return 0
    if moves_no_data(shape, list(perm)):
        return _NODE_COST
    sizes = shape or [None] * len(perm)
    return _NODE_COST + prod(size if isinstance(size, int) else _UNKNOWN_SIZE for size in sizes)


def _then(first: Perm, second: Perm) -> list[int]:
    return [first[axis] for axis in second]


def _is_operand(name: str, reader: Node) -> bool:
    return name not in reader.inputs[len(operands(reader)) :]


class _Region:
    """Nodes that would hold each value v as transpose(v, perm)."""

    def __init__(self, editor: Editor, seed: Node, perm: Perm) -> None:
        self.editor, self.perm = editor, list(perm)
        self.nodes: dict[str, Node] = {}
        self._seen: set[str] = set()
        pending = [seed]
        while pending:
            node = pending.pop()
            if node.output(0) not in self.nodes and can_permute(editor, node, self.perm):
                self.nodes[node.outputs[0]] = node
                pending += self._neighbours(node)
        read = dict.fromkeys(name for node in self.nodes.values() for name in self._operands(node))
        self.entries = [name for name in read if name not in self.nodes and editor.array(name) is None]

    def _operands(self, node: Node) -> list[str]:
        return [node.inputs[index] for index in operands(node) if node.inputs[index]]

    def _neighbours(self, node: Node) -> Iterator[Node]:
        for name in [*self._operands(node), node.outputs[0]]:
            producer = self.editor.producer(name)
            if producer and self.editor.fact(name).rank == len(self.perm):
                yield producer
                if name not in self._seen and (name == node.outputs[0] or producer.op == "transpose"):
                    self._seen.add(name)
                    yield from (reader for reader in self.editor.readers(name) if _is_operand(name, reader))

    def _outside_readers(self, name: str) -> list[Node]:
        readers = self.editor.readers(name)
        return [reader for reader in readers if reader.output(0) not in self.nodes or not _is_operand(name, reader)]

    def saving(self) -> int | None:
        """The cost of the transposes on the border now, less what it would be."""
        if any(self.editor.shape(name) is None for name in self.entries):
            return None
        return sum(map(self._entry_saving, self.entries)) + sum(map(self._exit_saving, self.nodes))

    def _entry_saving(self, name: str) -> int:
        editor, perm = self.editor, self.perm
        shape = editor.shape(name) or ()
        transpose, shared = editor.producer(name, "transpose"), bool(self._outside_readers(name))
        if len(shape) < len(perm):
            return -_NODE_COST - _cost((1,) * (len(perm) - len(shape)) + shape, perm)
        if transpose:
            source, first = editor.shape(transpose.inputs[0]), transpose.attrs["perm"]
            return (0 if shared else _cost(source, first)) - _cost(source, _then(first, perm))
        writes_any_order = layer_of(editor, name) and not shared and perm[-1] == len(perm) - 1
        return 0 if writes_any_order else -_cost(shape, perm)

    def _exit_saving(self, name: str) -> int:
        shape, back = self.editor.shape(name) or (), inverse(self.perm)
        held = tuple(shape[axis] for axis in self.perm)
        saving, needs_old_order = 0, False
        for reader in self._outside_readers(name):
            if reader.op == "transpose" and len(reader.attrs["perm"]) == len(back):
                saving += _cost(shape, reader.attrs["perm"]) - _cost(held, _then(back, reader.attrs["perm"]))
            else:
                reads_any_order = reader.op == "recurrent" and back == [1, 0, 2] and name not in reader.inputs[1:]
                shrinks = reader.op in ("shape", "reduce") and reader.inputs == [name]
                later = self.editor.readers(reader.outputs[0]) if reader.op == "squeeze" else []
                meets_transpose = [node.op for node in later] == ["transpose"] and self.editor.is_private(name)
                needs_old_order |= not (reads_any_order or shrinks or meets_transpose)
        return saving - needs_old_order * _cost(held, back)

    def apply(self) -> dict[str, str]:
        editor, rank = self.editor, len(self.perm)
        held: dict[str, str] = {}

        def operand(name: str) -> str:
            shape = editor.shape(name) or ()
            if name not in held:
                unchanged = len(shape) < rank and all(size == 1 for size in shape)
                held[name] = (
                    name if unchanged else editor.transpose(editor.unsqueeze(name, range(rank - len(shape))), self.perm)
                )
            return held[name]

        exits = [name for name in self.nodes if self._outside_readers(name)]
        border = [reader for name in exits for reader in editor.readers(name) if reader.op == "transpose"]
        changes = 1 + max(editor.attempts[name] for name in self.nodes)
        for node in running_order(list(self.nodes.values()), exits, self._operands, lambda node: node.outputs):
            inputs = {index: operand(node.inputs[index]) for index in operands(node) if node.inputs[index]}
            held[node.outputs[0]] = permuted(editor, node, self.perm, inputs)
            editor.attempts[held[node.outputs[0]]] = changes
        restored = {name: editor.transpose(held[name], inverse(self.perm)) for name in exits}
        return restored | {r.outputs[0]: editor.transpose(restored[r.inputs[0]], r.attrs["perm"]) for r in border}


@PASS.on("transpose")
def _cheaper_order(editor: Editor, node: Node) -> Replacement:
    perm, producer = node.attrs["perm"], editor.producer(node.inputs[0])
    seeds = [(reader, inverse(perm)) for reader in editor.readers(node.outputs[0]) if reader.outputs]
    for seed, order in seeds + ([(producer, perm)] if producer else []):
        if editor.attempts[seed.outputs[0], *order] or editor.attempts[seed.outputs[0]] >= _MAX_CHANGES:
            continue
        region = _Region(editor, seed, order)
        if region.nodes and (region.saving() or 0) > 0:
            return region.apply()
        # Each transpose on a region's border would find the same region again.
        editor.attempts.update((name, *order) for name in region.nodes)
    return None


def _without(perm: Perm, axes: list[int]) -> list[int]:
    """What is left of a permutation when these axes of its result are taken away."""
    kept = [source for axis, source in enumerate(perm) if axis not in axes]
    return [sorted(kept).index(source) for source in kept]


@PASS.on("squeeze", "reduce", "arg_reduce", "gather")
def _past_lost_axes(editor: Editor, node: Node) -> Replacement:
    """A transpose after the node has no more to move than one before it, and may meet another."""
    transpose, rank = editor.producer(node.inputs[0], "transpose"), editor.fact(node.outputs[0]).rank
    if not transpose or rank is None or rank >= len(perm := transpose.attrs["perm"]):
        return None
    if node.op == "squeeze" and not editor.is_private(node.inputs[0]):
        return None
    axes = [axis % len(perm) for axis in node.attrs.get("axes", [node.attrs["axis"]] if "axis" in node.attrs else [])]
    if not axes:
        return None
    attrs = {"axes": sorted(perm[axis] for axis in axes)} if "axes" in node.attrs else {"axis": perm[axes[0]]}
    return editor.transpose(editor.remake(node, {0: transpose.inputs[0]}, **attrs)[0], _without(perm, axes))


@PASS.on("transpose")
def _past_reshape(editor: Editor, node: Node) -> Replacement:
    """Two transposes become one, if the node between them only joins axes or adds some of size 1."""
    view = editor.private_producer(node.inputs[0])
    first = editor.private_producer(view.inputs[0], "transpose") if view and view.op in RESHAPES else None
    shape, joined = editor.shape(first.outputs[0]) if first else None, editor.shape(node.inputs[0])
    if not first or not shape or not joined or len(joined) != len(node.attrs["perm"]):
        return None
    groups, axis = [], 0
    for size in joined:
        start = axis
        while axis < len(shape) and product(shape[start:axis]) != size:
            axis += 1
        groups.append(range(start, axis))
    if [product(shape[at] for at in group) for group in groups] != list(joined) or product(shape[axis:]) != 1:
        return None
    order = [at for index in node.attrs["perm"] for at in groups[index]] + list(range(axis, len(shape)))
    x = editor.transpose(first.inputs[0], _then(first.attrs["perm"], order))
    return reshaped(editor, x, editor.shape(node.outputs[0]))
