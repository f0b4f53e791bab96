"""Refuses other lengths where a graph declares a free length that it cannot follow, and would not fail by itself."""

from __future__ import annotations

import math

from ..editor import Editor, Pass, Replacement
from ..program import Node
from ..shapes import Dim, Shape, Size, port_fact
from ..shapes.fact import Values
from ..shapes.sizes import with_rank
from .values import most_uses_of_a_matrix, read_by

FIXED_LENGTHS = Pass("fixed lengths required")

# Fewer reads than this may as well be a look at the first few steps.
_MIN_UNROLLED_STEPS = 3


def require_size(editor: Editor, x: str, axis: int, size: int) -> str:
    dim = (editor.shape(x) or ())[axis]
    where = next((f"axis {at} of input {name!r}" for name, at, _ in input_axes(editor, dim)), "the sequence")
    message = f"{where} must have length {size}: the model declares it free, but its graph fits that length only"
    editor.program.notes.append(f"The graph fits only one length of {where}, {size}. Others are refused.")
    return editor.add("require", [x, editor.binary("equal", editor.size(x, axis), size)], message=message)


def input_axes(editor: Editor, dim: Dim) -> list[tuple[str, int, int | str | None]]:
    """The inputs' axes of this size: the input's name, the axis, and what the model calls it."""
    return [
        (port.name, axis, declared)
        for port in editor.program.inputs
        for axis, (found, declared) in enumerate(zip(port_fact(port).shape or (), port.shape or (), strict=True))
        if found == dim
    ]


def declared_as(editor: Editor, name: str, axis: int, meant: Dim) -> bool:
    """Whether this axis of the value ends up in an output, at a place that the model declares to be of size `meant`."""
    dim = (editor.shape(name) or ())[axis]
    labels = {meant} if isinstance(meant, int) else {label for _, _, label in input_axes(editor, meant) if label}
    return any(
        found == dim and label in labels
        for output, port in zip(editor.graph.outputs, editor.program.outputs, strict=False)
        for found, label in zip(editor.shape(output) or (), port.shape or (), strict=False)
    )


def absorbs_length(shape: Shape, wanted: Values | None) -> bool:
    """Whether a reshape's fixed sizes take a part of the free ones, leaving a -1 to make up the difference."""
    if wanted is None or -1 not in wanted or 0 in wanted:
        return False
    given, taken = (
        math.prod(abs(dim if isinstance(dim, int) else dim.factor) for dim in dims if dim) for dims in (shape, wanted)
    )
    return given % taken != 0 and any(isinstance(dim, Size) for dim in shape)


@FIXED_LENGTHS.on("reshape")
def _flattened(editor: Editor, node: Node) -> Replacement:
    """`[batch, length, 24]` to `[-1, 168]` gives more rows for a longer input, where the model promises `batch`."""
    x, shape, wanted = node.inputs[0], editor.shape(node.inputs[0]), editor.fact(node.inputs[1]).values
    if shape is None or wanted is None or not absorbs_length(shape, wanted) or editor.producer(x, "require"):
        return None
    rest = wanted.index(-1)
    if rest >= len(shape) or not declared_as(editor, node.outputs[0], rest, shape[rest]):
        return None
    free = [axis for axis, dim in enumerate(shape) if isinstance(dim, Size) and axis != rest]
    taken = math.prod(abs(dim) for dim in wanted if isinstance(dim, int))
    given = math.prod(dim for axis, dim in enumerate(shape) if isinstance(dim, int) and axis != rest)
    if len(free) != 1 or taken % given or not all(isinstance(dim, int) for dim in wanted):
        return None
    return editor.remake(node, {0: require_size(editor, x, free[0], taken // given)})[0]


@FIXED_LENGTHS.on("binary")
def _broadcast(editor: Editor, node: Node) -> Replacement:
    """One step, added to a table with a row for each step of the example, would come out as many."""
    shapes = [editor.shape(name) for name in node.inputs]
    for index, (shape, other) in enumerate((shapes, shapes[::-1])):
        if not shape or other is None or editor.producer(node.inputs[index], "require"):
            continue
        rank = max(len(shape), len(other))
        for at, (dim, size) in enumerate(zip(with_rank(shape, rank), with_rank(other, rank), strict=True)):
            if isinstance(dim, Size) and isinstance(size, int) and size > 1 and is_time(editor, dim):
                checked = require_size(editor, node.inputs[index], at - rank + len(shape), size)
                return editor.remake(node, {index: checked})[0]
    return None


def is_time(editor: Editor, dim: Dim) -> bool:
    """Whether a recurrent layer takes this many steps."""
    layers = (node for node in editor.nodes.values() if node.op == "recurrent")
    return any((editor.shape(node.inputs[0]) or (None,))[0] == dim for node in layers)


@FIXED_LENGTHS.on("gather", "slice")
def _unrolled(editor: Editor, node: Node) -> Replacement:
    """A traced loop reads the example's steps one by one, and would drop the rest of a longer input."""
    read = read_by(editor, node)
    if read is None or read.position != 0 or isinstance((editor.shape(read.sequence) or ())[read.axis], int):
        return None
    reads = [(reader, read_by(editor, reader)) for reader in editor.readers(read.sequence)]
    steps = [(reader, found.position) for reader, found in reads if found and found[:2] == read[:2]]
    positions = {position for _, position in steps}
    count = len(positions)
    if count < _MIN_UNROLLED_STEPS or positions != set(range(count)):
        return None
    if most_uses_of_a_matrix(editor.program, editor.nodes.values()) < count - 1:
        return None
    # The reshape tells later passes the length.
    sizes = [count if axis == read.axis else 0 for axis in range(editor.fact(read.sequence).rank or 0)]
    checked = editor.reshape(require_size(editor, read.sequence, read.axis, count), sizes)
    return {reader.outputs[0]: editor.remake(reader, {0: checked})[0] for reader, _ in steps}
