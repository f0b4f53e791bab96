"""A recurrent layer reads and writes any order of axes, so the transposes around it can go."""

from __future__ import annotations

from typing import Any

from ..editor import Editor, Pass, Replacement, paired
from ..program import Node

PASS = Pass("recurrent layouts")


def layer_of(editor: Editor, y: str) -> Node | None:
    """The recurrent node of which this is the Y."""
    node = editor.producer(y, "recurrent")
    return node if node and node.outputs[0] == y else None


def with_other_y(editor: Editor, layer: Node, reader: Node, **attrs: Any) -> dict[str, str]:
    """Changes the layer so that its Y is what the reader has computed from it until now."""
    y, *states = editor.remake(layer, **attrs)
    return {reader.outputs[0]: y, **dict(zip(layer.outputs[1:], states, strict=False))}


@PASS.on("recurrent")
def _input(editor: Editor, node: Node) -> Replacement:
    transpose = editor.producer(node.inputs[0], "transpose")
    if transpose is None or transpose.attrs["perm"] not in ([1, 0, 2], [1, 0]):
        return None
    changes = {0: transpose.inputs[0]}
    if node.input(8):
        changes[8] = editor.transpose(node.inputs[8], [1, 0])
    return paired(node, editor.remake(node, changes, batch_first=not node.attrs.get("batch_first") or None))


@PASS.on("transpose")
def _output(editor: Editor, node: Node) -> Replacement:
    layer, (*leading, last) = layer_of(editor, node.inputs[0]), node.attrs["perm"]
    if layer is None or not last == len(leading) == len(layer.attrs["y_layout"]):
        return None
    y, perm = layer.outputs[0], node.attrs["perm"]
    others = [reader for reader in editor.readers(y) if reader is not node]
    # Other layers can read the new order as well, and the sizes are the same in any.
    if not all(reader.op == "shape" or (reader.op == "recurrent" and y not in reader.inputs[1:]) for reader in others):
        return None
    changed = with_other_y(editor, layer, node, y_layout="".join(layer.attrs["y_layout"][axis] for axis in leading))
    return changed | {y: editor.transpose(changed[node.outputs[0]], [perm.index(axis) for axis in range(len(perm))])}
