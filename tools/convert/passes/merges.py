"""Has a recurrent layer write its directions joined, summed, multiplied or averaged."""

from __future__ import annotations

from ..editor import Editor, Pass, Replacement
from ..program import Node
from ..shapes.rules import reduced_axes
from ..shapes.sizes import multiply
from .matching import cuts_of, is_plain, pick_of, with_constant
from .recurrent_layout import layer_of, with_other_y

PASS = Pass("direction merges")
_MERGES = {"add": "sum", "sum": "sum", "mul": "mul", "prod": "mul", "mean": "ave"}


def _merged(editor: Editor, layer: Node, reader: Node, merge: str, order: str = "") -> Replacement:
    return with_other_y(editor, layer, reader, merge=merge, y_layout=order or layer.attrs["y_layout"].replace("d", ""))


def _unmerged(editor: Editor, y: str) -> Node | None:
    layer = layer_of(editor, y)
    return layer if layer and "merge" not in layer.attrs else None


@PASS.on("reshape", "squeeze", "gather")
def _reshaped(editor: Editor, node: Node) -> Replacement:
    """PyTorch's form, and the one direction of a forward layer."""
    y, layer = node.inputs[0], _unmerged(editor, node.inputs[0])
    shape, wanted = editor.shape(y), editor.shape(node.outputs[0])
    if not layer or not shape or not wanted or not editor.is_private(y):
        return None
    axis = layer.attrs["y_layout"].index("d")
    if node.op == "gather" and not (
        shape[axis] == 1 and pick_of(editor, node.outputs[0]) in ((y, axis, 0), (y, axis, -1))
    ):
        return None
    leading = shape[:axis] + shape[axis + 1 : -1]
    in_order = shape[axis] == 1 or all(size == 1 for size in shape[axis + 1 : -1])
    if in_order and wanted == (*leading, multiply(shape[axis], shape[-1])):
        return _merged(editor, layer, node, "concat")
    return None


def _direction(editor: Editor, name: str) -> tuple[Node, int, str, list[str]] | None:
    """If the value is one direction of a layer: the layer, the direction, the order of its axes, and the values between."""
    transpose = editor.producer(name, "transpose")
    swapped = transpose is not None and transpose.attrs["perm"] == [1, 0, 2]
    half = transpose.inputs[0] if transpose and swapped else name
    node, pick = editor.producer(half), pick_of(editor, half)
    if node is None:
        return None
    if pick and (layer := _unmerged(editor, pick.source)) and pick.axis == layer.attrs["y_layout"].index("d"):
        between, direction = [name, half, *({node.inputs[0]} - {pick.source})], pick.position % 2
    elif node.op == "slice" and (layer := layer_of(editor, node.inputs[0])) and layer.attrs.get("merge") == "concat":
        cuts, width = cuts_of(editor, node) or {}, (editor.shape(node.inputs[0]) or (None,))[-1]
        if list(cuts) != [2] or not isinstance(width, int):
            return None
        halves, taken = [range(width // 2), range(width // 2, width)], range(width)[slice(*cuts[2])]
        if taken not in halves:
            return None
        between, direction = [name, half], halves.index(taken)
    else:
        return None
    order = layer.attrs["y_layout"].replace("d", "")
    return layer, direction, order[::-1] if swapped else order, between


@PASS.on("concat", "binary")
def _recombined(editor: Editor, node: Node) -> Replacement:
    """Keras's form: each direction is cut out, and the two are put together again."""
    joins = node.op == "concat" and node.attrs["axis"] in (2, -1) and len(node.inputs) == 2
    if not joins and not (node.op == "binary" and is_plain(node, "add", "mul")):
        return None
    first, second = (_direction(editor, name) for name in node.inputs)
    if not first or not second or first[0] is not second[0] or first[2] != second[2]:
        return None
    layer, directions = first[0], [first[1], second[1]]
    if layer.attrs["direction"] != "bidirectional" or (directions if joins else sorted(directions)) != [0, 1]:
        return None
    if len(editor.readers(layer.outputs[0])) != 2 or not all(map(editor.is_private, first[3] + second[3])):
        return None
    return _merged(editor, layer, node, "concat" if joins else _MERGES[node.attrs["fn"]], first[2])


@PASS.on("reduce")
def _reduced(editor: Editor, node: Node) -> Replacement:
    layer = _unmerged(editor, node.inputs[0])
    if (
        not layer
        or not editor.is_private(node.inputs[0])
        or node.attrs["keep_dims"]
        or not editor.shape(node.outputs[0])
    ):
        return None
    over_directions = reduced_axes(node, 4) == [layer.attrs["y_layout"].index("d")]
    if not over_directions or node.attrs["fn"] not in _MERGES or layer.attrs["direction"] != "bidirectional":
        return None
    return _merged(editor, layer, node, _MERGES[node.attrs["fn"]])


@PASS.on("binary")
def _halved(editor: Editor, node: Node) -> Replacement:
    y, factor = (with_constant(editor, node) if is_plain(node, "mul", "div") else None) or ("", "")
    layer = layer_of(editor, y)
    if not layer or layer.attrs.get("merge") != "sum" or not editor.is_private(y):
        return None
    halves = editor.scalar(factor) == (0.5 if node.attrs["fn"] == "mul" else 2)
    return _merged(editor, layer, node, "ave") if halves and editor.fact(node.outputs[0]).rank == 3 else None
