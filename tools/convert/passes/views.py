"""Joins chains of reshapes and of slices, and turns a transpose that moves no data into a reshape."""

from __future__ import annotations

from ..builder import END
from ..editor import Editor, Pass, Replacement
from ..fold import RESHAPES
from ..program import Node
from ..shapes import Shape
from ..shapes.rules import slice_range
from ..shapes.sizes import product
from .matching import cut, cuts_of, pick_of, reshaped

# Reshapes hide the axes from the search for a layout, so those that stand for transposes are made after it.
PASS = Pass("views")
RESHAPE_CHAINS = Pass("reshapes")


def moves_no_data(shape: Shape | None, perm: list[int]) -> bool:
    moved = [axis for axis in perm if shape is None or len(shape) != len(perm) or shape[axis] != 1]
    return moved == sorted(moved)


@RESHAPE_CHAINS.on("transpose")
def _free_transpose(editor: Editor, node: Node) -> Replacement:
    x = node.inputs[0]
    free = moves_no_data(editor.shape(x), node.attrs["perm"])
    return reshaped(editor, x, editor.shape(node.outputs[0])) if free else None


@RESHAPE_CHAINS.on(*RESHAPES)
def _chain(editor: Editor, node: Node) -> Replacement:
    first = editor.producer(node.inputs[0])
    return reshaped(editor, first.inputs[0], editor.shape(node.outputs[0])) if first and first.op in RESHAPES else None


@RESHAPE_CHAINS.on("squeeze")
def _picked(editor: Editor, node: Node) -> Replacement:
    pick = pick_of(editor, node.outputs[0])
    return editor.gather(pick.source, pick.position, pick.axis) if pick and editor.is_private(node.inputs[0]) else None


@PASS.on("reshape")
def _around_dense(editor: Editor, node: Node) -> Replacement:
    """TensorFlow flattens a dense layer's input to a matrix, and restores the axes afterwards."""
    dense = editor.private_producer(node.inputs[0], "dense")
    flatten = editor.producer(dense.inputs[0], "reshape") if dense else None
    if not dense or not flatten:
        return None
    shape, flat, wanted = (editor.shape(name) for name in (flatten.inputs[0], dense.inputs[0], node.outputs[0]))
    if not shape or not flat or not wanted or shape[-1] != flat[-1] or shape[:-1] != wanted[:-1]:
        return None
    same_width = wanted[-1:] == (editor.shape(node.inputs[0]) or ())[-1:]
    return editor.remake(dense, {0: flatten.inputs[0]})[0] if same_width and product(shape) == product(flat) else None


@PASS.on("slice")
def _slice_of_slice(editor: Editor, node: Node) -> Replacement:
    first = editor.producer(node.inputs[0], "slice")
    cuts, later = cuts_of(editor, first) if first else None, cuts_of(editor, node)
    if not first or cuts is None or later is None:
        return None
    for axis, taken in later.items():
        size = (editor.shape(first.inputs[0]) or ())[axis]
        if axis in cuts:
            if not isinstance(size, int):
                return None
            outer = slice_range(size, *cuts[axis])
            inner = slice_range(len(outer), *taken)
            if not inner:
                return None
            step = outer.step * inner.step if len(inner) > 1 else 1
            end = outer[inner[-1]] + (1 if step > 0 else -1)
            taken = (outer[inner[0]], end if end >= 0 else -END, step)
        cuts[axis] = taken
    return cut(editor, first.inputs[0], cuts)


@PASS.on("gather")
def _evenly_spaced(editor: Editor, node: Node) -> Replacement:
    x, axis, indices = node.inputs[0], node.attrs["axis"], editor.array(node.inputs[1])
    shape = editor.shape(x) if editor.shape(node.outputs[0]) else None
    if (
        indices is None
        or indices.ndim != 1
        or len(indices) < 2
        or not shape
        or not isinstance(size := shape[axis], int)
    ):
        return None
    first, step = int(indices[0]), int(indices[1] - indices[0])
    if first < 0 or step <= 0 or indices[-1] >= size or (indices[1:] - indices[:-1] != step).any():
        return None
    return editor.slice(x, axis, first, int(indices[-1]) + 1, step)


@PASS.on("matmul")
def _transposed_operand(editor: Editor, node: Node) -> Replacement:
    transpose = editor.producer(node.inputs[1], "transpose")
    perm = transpose.attrs["perm"] if transpose else []
    if not transpose or perm[-2:-1] != [len(perm) - 1]:
        return None
    b = editor.transpose(transpose.inputs[0], [*perm[:-2], perm[-1], perm[-2]])
    return editor.remake(node, {1: b}, transpose_b=not node.attrs.get("transpose_b") or None)[0]
