"""Questions that the lifts ask about a graph's values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ..editor import Editor
from ..fold import RESHAPES
from ..passes.matching import cuts_of
from ..program import Node, Program
from ..shapes import Dim, Shape
from ..shapes.rules import FAR
from .terms import NotACellError, uniform


class AxisSlice(NamedTuple):
    axis: int
    start: int
    end: int
    step: int


class Read(NamedTuple):
    """One position of a sequence. The position is a number, or the name of a value."""

    sequence: str
    axis: int
    position: int | str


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


def most_uses_of_a_matrix(program: Program, nodes: Iterable[Node]) -> int:
    """Unrolled steps share their matrices. A quantised one is copied for each use, so they are told by content."""
    matrices = (program.constants.get(node.inputs[1]) for node in nodes if node.op == "dense")
    uses = Counter((matrix.shape, matrix[:1].tobytes()) for matrix in matrices if matrix is not None)
    return max(uses.values(), default=0)


def lone_size(editor: Editor, name: str) -> Dim | None:
    """The whole number that every element of the value is known to be."""
    node = editor.producer(name)
    while node and node.op in ("expand", "tile", *RESHAPES):
        name, node = node.inputs[0], editor.producer(node.inputs[0])
    array = editor.array(name)
    if array is not None:
        same = array.size and (array == array.flat[0]).all() and float(array.flat[0]).is_integer()
        return int(array.flat[0]) if same else None
    values = set(editor.fact(name).values or ())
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


def filling(editor: Editor, name: str) -> float | None:
    """The number in every element of a float value, such as an exporter's zeros_like or ones_like."""
    while (node := editor.producer(name)) and node.op in ("expand", "tile", "slice", "gather", "transpose", *RESHAPES):
        name = node.inputs[0]
    array = editor.array(name)
    return uniform(array.reshape(-1)) if array is not None and array.dtype.kind == "f" and array.size else None


def is_zero(editor: Editor, name: str) -> bool:
    return filling(editor, name) == 0


def one_axis_slice(editor: Editor, node: Node | None) -> AxisSlice | None:
    """What a slice takes, if it is constant and leaves all axes but one whole."""
    cuts = cuts_of(editor, node) if node and node.op == "slice" else None
    slices = [AxisSlice(axis, *cut) for axis, cut in (cuts or {}).items()]
    cutting = [taken for taken in slices if taken.start != 0 or taken.end < FAR or taken.step != 1]
    return cutting[0] if len(cutting) == 1 else None


def read_of(editor: Editor, name: str) -> Read | None:
    """The position of a sequence that the value is, but for axes of size 1."""
    node = editor.producer(beneath_views(editor, name))
    return read_by(editor, node) if node else None


def read_by(editor: Editor, node: Node) -> Read | None:
    if node.op not in ("gather", "slice") or not (shape := editor.shape(node.inputs[0])):
        return None
    if node.op == "gather":
        fact, axis = editor.fact(node.inputs[1]), node.attrs["axis"] % len(shape)
        if fact.shape not in ((), (1,)):
            return None
        if not fact.integers:
            return Read(node.inputs[0], axis, node.inputs[1])
        position = fact.integers[0]
    else:
        taken = one_axis_slice(editor, node)
        if taken is None or taken.step != 1:
            return None
        axis, position = taken.axis, taken.start
        single = taken.end >= FAR if position == -1 else taken.end == position + 1
        if not single and known_shape(editor, node.outputs[0])[axis] != 1:
            return None
    length = shape[axis]
    return Read(node.inputs[0], axis, position + length if position < 0 and isinstance(length, int) else position)
