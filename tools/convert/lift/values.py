"""Questions that the lifts ask about a graph's values."""

from __future__ import annotations

from typing import NamedTuple

from ..editor import Editor
from ..fold import RESHAPES
from ..program import Node
from ..shapes import Dim, Shape
from ..shapes.rules import FAR
from .terms import NotACellError


class AxisSlice(NamedTuple):
    axis: int
    start: int
    end: int
    step: int


class Read(NamedTuple):
    """One position of a sequence. The index is a number, or the name of a value."""

    sequence: str
    axis: int
    index: int | str


def known_shape(editor: Editor, name: str) -> Shape:
    shape = editor.shape(name)
    if shape is None:
        raise NotACellError
    return shape


def width(editor: Editor, name: str) -> int:
    shape = known_shape(editor, name)
    if not shape or not isinstance(shape[-1], int) or shape[-1] < 1:
        raise NotACellError
    return shape[-1]


def lone_size(editor: Editor, name: str) -> Dim | None:
    """What every element of an integer value is known to be."""
    node = editor.producer(name)
    while node and node.op in ("expand", "tile", *RESHAPES):
        name, node = node.inputs[0], editor.producer(node.inputs[0])
    array = editor.array(name)
    values = set(editor.fact(name).values or [None]) if array is None else set(map(int, array.flat))
    return values.pop() if len(values) == 1 else None


def is_view(editor: Editor, node: Node) -> bool:
    """Whether the node only adds or removes axes of size 1, before the last."""
    if node.op not in RESHAPES:
        return False
    before, after = editor.shape(node.inputs[0]), editor.shape(node.outputs[0])
    if not before or not after or before[-1] != after[-1]:
        return False
    return [dim for dim in before if dim != 1] == [dim for dim in after if dim != 1]


def beneath_views(editor: Editor, name: str) -> str:
    while (node := editor.producer(name)) and is_view(editor, node):
        name = node.inputs[0]
    return name


def is_zero(editor: Editor, name: str) -> bool:
    while (node := editor.producer(name)) and node.op in ("expand", "tile", "slice", "gather", "transpose", *RESHAPES):
        name = node.inputs[0]
    array = editor.array(name)
    return array is not None and not array.any()


def one_axis_slice(editor: Editor, node: Node | None) -> AxisSlice | None:
    """What a slice takes, if it is constant and leaves all axes but one whole."""
    if node is None or node.op != "slice" or not (rank := editor.fact(node.inputs[0]).rank):
        return None
    starts, ends, axes, steps = (editor.fact(name).integers for name in node.inputs[1:])
    if starts is None or ends is None or axes is None or steps is None:
        return None
    slices = [AxisSlice(axis % rank, *rest) for axis, *rest in zip(axes, starts, ends, steps, strict=True)]
    cutting = [taken for taken in slices if taken.start != 0 or taken.end < FAR or taken.step != 1]
    return cutting[0] if len(cutting) == 1 else None


def read_of(editor: Editor, name: str) -> Read | None:
    """The position of a sequence that the value is, but for axes of size 1."""
    node = editor.producer(beneath_views(editor, name))
    if node is None or node.op not in ("gather", "slice") or not (shape := editor.shape(node.inputs[0])):
        return None
    if node.op == "gather":
        fact, axis = editor.fact(node.inputs[1]), node.attrs["axis"] % len(shape)
        if fact.shape not in ((), (1,)):
            return None
        index: int | str = fact.integers[0] if fact.integers else node.inputs[1]
    else:
        taken = one_axis_slice(editor, node)
        if taken is None or taken.step != 1:
            return None
        axis, index = taken.axis, taken.start
        if known_shape(editor, node.outputs[0])[axis] != 1 and taken.end != (index + 1 or None):
            if index != -1 or taken.end < FAR:
                return None
    length = shape[axis]
    wrapped = isinstance(index, int) and index < 0 and isinstance(length, int)
    return Read(node.inputs[0], axis, index + length if wrapped else index)  # type: ignore[operator]
