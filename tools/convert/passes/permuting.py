"""How the nodes that work in any order of axes are written for another order."""

from __future__ import annotations

from collections.abc import Sequence

from ..editor import Editor
from ..program import Node
from ..shapes.rules import reduced_axes
from .matching import cut, cuts_of

Perm = Sequence[int]
_BROADCASTING = ("unary", "binary", "where", "cast", "normalise")


def inverse(perm: Perm) -> list[int]:
    return sorted(range(len(perm)), key=perm.__getitem__)


def _normalised_axes(node: Node, perm: Perm) -> list[int]:
    first, last = (node.attrs[name] % len(perm) for name in ("first_axis", "last_axis"))
    return sorted(perm.index(axis) for axis in range(first, last + 1))


def operands(node: Node) -> range:
    """The inputs whose axes are those of the output."""
    return range(len(node.inputs) if node.op in (*_BROADCASTING, "concat") else 1)


def can_permute(editor: Editor, node: Node, perm: Perm) -> bool:
    """Whether the node can work on transpose(x, perm) to give transpose(y, perm), about as fast."""
    rank = len(perm)
    if len(node.outputs) != 1 or editor.fact(node.outputs[0]).rank != rank:
        return False
    match node.op:
        case "unary" | "binary" | "where" | "cast" | "require" | "cumsum":
            return True
        case "concat":
            return all(editor.fact(name).rank == rank for name in node.inputs)
        case "normalise":
            axes = _normalised_axes(node, perm)
            return bool(axes) and axes[-1] - axes[0] == len(axes) - 1
        case "softmax":
            return perm[-1] == rank - 1 or node.attrs["axis"] % rank != rank - 1
        case "dense":
            return perm[-1] == rank - 1
        case "reduce" | "arg_reduce":
            return bool(node.attrs["keep_dims"])
        case "gather":
            return editor.fact(node.inputs[1]).rank == 1
        case "slice":
            return cuts_of(editor, node) is not None
        case "pad":
            return editor.shape(node.inputs[1]) == (2 * rank,)
    return False


def permuted(editor: Editor, node: Node, perm: Perm, inputs: dict[int, str]) -> str:
    """The node, on operands that are permuted already."""
    rank = len(perm)
    editor.label = node.name
    if node.op == "slice":
        return cut(
            editor, inputs[0], {perm.index(axis): taken for axis, taken in (cuts_of(editor, node) or {}).items()}
        )
    if node.op == "pad":
        pads = editor.gather(node.inputs[1], editor.integers([*perm, *(rank + axis for axis in perm)]), 0)
        return editor.remake(node, inputs | {1: pads})[0]
    if node.op == "normalise":
        axes = _normalised_axes(node, perm)
        return editor.remake(node, inputs, first_axis=axes[0], last_axis=axes[-1])[0]
    if node.op == "reduce":
        return editor.remake(node, inputs, axes=sorted(map(perm.index, reduced_axes(node, rank))))[0]
    axis = node.attrs.get("axis")
    return editor.remake(node, inputs, axis=None if axis is None else perm.index(axis % rank))[0]
