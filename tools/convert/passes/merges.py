"""Has a recurrent layer write its directions joined, summed, multiplied or averaged."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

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


class _Direction(NamedTuple):
    layer: Node
    direction: int
    # Of the axes t and b.
    order: str
    # The values through which it comes from Y.
    path: list[str]


def _direction(editor: Editor, name: str) -> _Direction | None:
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
    return _Direction(layer, direction, order[::-1] if swapped else order, between)


def _halves(editor: Editor, a: str, b: str) -> tuple[Node, str] | None:
    """If these are a layer's two directions and nothing else reads its Y: the layer, and the order of their axes."""
    first, second = _direction(editor, a), _direction(editor, b)
    if not first or not second or first.layer is not second.layer or first.order != second.order:
        return None
    layer, between = first.layer, {*first.path, *second.path} - {a, b}
    if layer.attrs["direction"] != "bidirectional" or (first.direction, second.direction) != (0, 1):
        return None
    alone = len(editor.readers(layer.outputs[0])) == 2 and all(map(editor.is_private, between))
    return (layer, first.order) if alone else None


@PASS.on("binary")
def _combined(editor: Editor, node: Node) -> Replacement:
    """Keras's form: each direction is cut out, and the two are put together again."""
    if not is_plain(node, "add", "mul") or not all(map(editor.is_private, node.inputs)):
        return None
    found = _halves(editor, *node.inputs) or _halves(editor, *node.inputs[::-1])
    return found and _merged(editor, found[0], node, _MERGES[node.attrs["fn"]], found[1])


@PASS.on("concat")
def _joined(editor: Editor, node: Node) -> Replacement:
    """In a densely connected stack, the two directions stand side by side in several longer concats."""
    for a, b in pairwise(node.inputs):
        found = _halves(editor, a, b)
        readers = editor.readers(a) + editor.readers(b)
        if found and all(_holds_pair(reader, a, b) for reader in readers):
            y, *states = editor.remake(found[0], merge="concat", y_layout=found[1])
            return dict(zip(found[0].outputs[1:], states, strict=True)) | {
                reader.outputs[0]: editor.concat([y if name == a else name for name in reader.inputs if name != b], 2)
                for reader in readers
            }
    return None


def _holds_pair(node: Node, a: str, b: str) -> bool:
    once = node.inputs.count(a) == node.inputs.count(b) == 1
    return node.op == "concat" and node.attrs["axis"] in (2, -1) and once and (a, b) in pairwise(node.inputs)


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
