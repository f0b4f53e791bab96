"""Turns a layer that reads a reversed sequence into one that runs the other way.

That leaves a reversal on its output, which cancels against the one that the model applies later. Either may lie beyond
nodes that treat each step alone.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..editor import Editor, Pass, Replacement, paired
from ..fold import RESHAPES
from ..program import Node
from ..shapes import Dim, Shape
from ..shapes.rules import FAR, slice_range
from ..shapes.sizes import product
from .check import agreeing
from .layer import C0, H0, LENGTHS, MASK, Sequence, X
from .values import AxisSlice, lone_size, one_axis_slice, read_by

REVERSALS = Pass("reversals removed")

_MAX_DEPTH = 100
_OPPOSITE = {"forward": "reverse", "reverse": "forward"}


class Flip(NamedTuple):
    """A reversal of a whole axis, or of each row's first `lengths` steps."""

    axis: int
    batch_axis: int | None = None
    lengths: str = ""

    def apply(self, editor: Editor, x: str) -> str:
        if not self.lengths:
            return editor.reverse(x, self.axis)
        return editor.add("reverse_sequence", [x, self.lengths], time_axis=self.axis, batch_axis=self.batch_axis)


def _flip_of(editor: Editor, node: Node) -> Flip | None:
    shape = editor.shape(node.inputs[0]) if node.op in ("slice", "reverse_sequence") else None
    if not shape:
        return None
    if node.op == "reverse_sequence":
        axis, batch_axis = node.attrs["time_axis"] % len(shape), node.attrs["batch_axis"] % len(shape)
        lengths = _partial_lengths(editor, node.inputs[1], shape[axis])
        return Flip(axis, batch_axis, lengths) if lengths else Flip(axis)
    taken = one_axis_slice(editor, node)
    return Flip(taken.axis) if taken and taken.step == -1 and _takes_all(taken, shape[taken.axis]) else None


def _partial_lengths(editor: Editor, lengths: str, steps: Dim) -> str:
    """Empty if every row is whole. Casts are left out: a reversal takes int64 lengths, and a layer int32."""
    while (cast := editor.producer(lengths, "cast")) and cast.attrs.get("bits", 0) >= 32:
        if editor.fact(cast.inputs[0]).dtype != "int64":
            break
        lengths = cast.inputs[0]
    return lengths if lengths and lone_size(editor, lengths) != steps else ""


def _takes_all(taken: AxisSlice, size: Dim) -> bool:
    if isinstance(size, int):
        return len(slice_range(size, *taken[1:])) == size
    return (taken.start == -1 or taken.start >= FAR) and taken.end <= -FAR


class _Unflipper:
    """Computes a value's reversal from the values that were reversed to make it, with no reversal of its own."""

    def __init__(self, editor: Editor, through: Collection[str] | None = None) -> None:
        """`through` limits the operators that it looks through, for a caller that leaves the old nodes in use."""
        self.editor, self._through = editor, through
        # The operands of the reversals that were left out.
        self.origins: dict[str, Flip] = {}
        self._done: dict[tuple[str, Flip], str | None] = {}

    def reversed(self, name: str, flip: Flip, depth: int = 0) -> str | None:
        if (name, flip) not in self._done:
            node = self.editor.producer(name)
            self._done[name, flip] = self._rebuild(node, flip, depth) if node and depth < _MAX_DEPTH else None
        return self._done[name, flip]

    def force(self, name: str, flip: Flip) -> str:
        self.origins[name] = flip
        return flip.apply(self.editor, name)

    def _rebuild(self, node: Node, flip: Flip, depth: int) -> str | None:
        if _flip_of(self.editor, node) == flip:
            self.origins[node.inputs[0]] = flip
            return node.inputs[0]
        if self._through is not None and node.op not in self._through:
            return None
        times = _operand_axes(self.editor, node, flip.axis)
        rows = times if flip.batch_axis is None else _operand_axes(self.editor, node, flip.batch_axis)
        if not times or not rows or not times.keys() <= rows.keys():
            return None
        changed = {}
        for index, axis in times.items():
            moved = Flip(axis, None if flip.batch_axis is None else rows[index], flip.lengths)
            operand = self.reversed(node.inputs[index], moved, depth + 1)
            if operand is None:
                return None
            changed[index] = operand
        return self.editor.remake(node, changed)[0]


def _operand_axes(editor: Editor, node: Node, axis: int) -> dict[int, int] | None:
    """The axis of each operand that becomes `axis` of the result, if the node treats every position on it alike."""
    shapes = [editor.shape(name) if name else () for name in node.inputs]
    result = editor.shape(node.output(0)) if node.output(0) else None
    if result is None or None in shapes:
        return None
    rank, x = len(result), shapes[0] or ()
    if node.op in ("unary", "cast", "binary", "where", "normalise"):
        if node.op == "normalise" and node.attrs["first_axis"] % rank <= axis <= node.attrs["last_axis"] % rank:
            return None
        aligned = {index: (shape or (), axis - rank + len(shape or ())) for index, shape in enumerate(shapes)}
        return {index: at for index, (shape, at) in aligned.items() if at >= 0 and shape[at] != 1}
    if node.op == "transpose":
        return {0: node.attrs["perm"][axis]}
    if node.op in RESHAPES:
        return _reshaped_axis(x, result, axis)
    if node.op == "concat" and node.attrs["axis"] % rank != axis:
        return dict.fromkeys(range(len(shapes)), axis)
    if node.op == "gather" and editor.array(node.inputs[0]) is not None and node.attrs["axis"] == 0:
        return {1: axis} if axis < len(shapes[1] or ()) else None
    if node.op == "reduce" and node.attrs.get("axes") in ([-1], [len(x) - 1]):
        return {0: axis} if axis < len(x) - 1 else None
    taken = one_axis_slice(editor, node)
    across = {"dense": -1, "softmax": node.attrs.get("axis"), "slice": taken.axis if taken else None}.get(node.op)
    return {0: axis} if across is not None and across % rank != axis else None


def _reshaped_axis(before: Shape, after: Shape, axis: int) -> dict[int, int] | None:
    matches = (at for at, dim in enumerate(before) if dim == after[axis])
    return next(({0: at} for at in matches if product(before[:at]) == product(after[:axis])), None)


@REVERSALS.on("recurrent")
def _turn(editor: Editor, node: Node) -> Replacement:
    attrs = node.attrs
    shape, time = editor.shape(node.inputs[X]), int(attrs.get("batch_first", False))
    if attrs["direction"] not in _OPPOSITE or shape is None or len(shape) != 3:
        return None
    lengths = _partial_lengths(editor, node.input(LENGTHS), shape[time])

    def flip(axis: int, batch_axis: int) -> Flip:
        return Flip(axis, batch_axis, lengths) if lengths else Flip(axis)

    unflipper = _Unflipper(editor)
    x = unflipper.reversed(node.inputs[X], flip(time, 1 - time))
    if x is None:
        return None
    changed = {X: x}
    if mask := node.input(MASK):
        changed[MASK] = unflipper.reversed(mask, flip(time, 1 - time)) or unflipper.force(mask, flip(time, 1 - time))
    turned = _OPPOSITE[attrs["direction"]]
    y, *finals = editor.remake(node, changed, direction=turned)
    y = flip(attrs["y_layout"].index("t"), attrs["y_layout"].index("b")).apply(editor, y)
    replacements = {old: new for old, new in paired(node, [y, *finals]).items() if old}
    sources = [Sequence(name, origin.axis) for name, origin in unflipper.origins.items()]
    others = [lengths, node.input(H0), node.input(C0)]
    if agreeing(editor, replacements, sources, others) != replacements:
        return None
    editor.program.notes.append(f"Replaced a reversed sequence by a {turned} {attrs['cell'].upper()} layer.")
    return replacements


@REVERSALS.on("slice", "reverse_sequence")
def _cancel(editor: Editor, node: Node) -> Replacement:
    flip = _flip_of(editor, node)
    if flip is None:
        return None
    return _Unflipper(editor).reversed(node.inputs[0], flip) or (
        flip.apply(editor, node.inputs[0]) if node.op == "reverse_sequence" and not flip.lengths else None
    )


@REVERSALS.on("slice", "gather")
def _take_other_end(editor: Editor, node: Node) -> Replacement:
    """The last step of a reversed sequence is the first of the sequence."""
    read = read_by(editor, node)
    if read is None or not isinstance(read.position, int):
        return None
    size = (editor.shape(read.sequence) or ())[read.axis]
    if read.position not in (0, size - 1 if isinstance(size, int) else -1):
        return None
    plain = _Unflipper(editor, ("transpose", *RESHAPES)).reversed(read.sequence, Flip(read.axis))
    if plain is None:
        return None
    if node.op == "slice":
        return editor.slice(plain, read.axis, 0, 1) if read.position else editor.slice(plain, read.axis, -1)
    other_end = np.full((1,) * (editor.fact(node.inputs[1]).rank or 0), 0 if read.position else -1)
    return editor.gather(plain, editor.constant(other_end), read.axis)


@REVERSALS.on("shape")
def _measure_unreversed(editor: Editor, node: Node) -> Replacement:
    """A reversal must not stay only to be measured."""
    if any(reader.op != "shape" for reader in editor.readers(node.inputs[0])):
        return None
    for axis in range(editor.fact(node.inputs[0]).rank or 0):
        if plain := _Unflipper(editor).reversed(node.inputs[0], Flip(axis)):
            return editor.remake(node, {0: plain})[0]
    return None
