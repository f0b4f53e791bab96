"""Removes nodes that change nothing, and writes others in the one form that later passes look for."""

import numpy as np

from ..editor import Editor, Pass, Replacement
from ..fold import RESHAPES
from ..program import Node
from ..shapes.sizes import product
from ..shapes.values import fits
from .matching import cuts_of, is_plain, with_constant

PASS = Pass("identities")
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pow": 1, "and": 1, "or": 0}
_POWERS = {2.0: "square", 0.5: "sqrt", -1.0: "reciprocal"}


def _keeps_shape(editor: Editor, x: str, node: Node) -> bool:
    return editor.shape(x) is not None and editor.shape(x) == editor.shape(node.outputs[0])


@PASS.on("cast")
def _cast(editor: Editor, node: Node) -> Replacement:
    x = editor.fact(node.inputs[0])
    bits = node.attrs.get("bits")
    harmless = not bits or (bits >= 32 and x.values is not None and all(fits(value, node) for value in x.values))
    return node.inputs[0] if x.dtype == node.attrs["to"] and harmless else None


@PASS.on("transpose")
def _transposes(editor: Editor, node: Node) -> Replacement:
    return editor.transpose(node.inputs[0], node.attrs["perm"])


@PASS.on(*RESHAPES)
def _round_trip(editor: Editor, node: Node) -> Replacement:
    view: Node | None = node
    for _ in range(4):
        if view is None or view.op not in RESHAPES:
            break
        if _keeps_shape(editor, view.inputs[0], node):
            return view.inputs[0]
        view = editor.producer(view.inputs[0])
    return None


@PASS.on("expand", "tile")
def _no_repeat(editor: Editor, node: Node) -> Replacement:
    return node.inputs[0] if _keeps_shape(editor, node.inputs[0], node) else None


@PASS.on("slice")
def _whole_slice(editor: Editor, node: Node) -> Replacement:
    steps = editor.fact(node.inputs[4]).integers if node.input(4) else [1]
    cuts, shape = cuts_of(editor, node), editor.shape(node.inputs[0]) or ()
    in_order = set(steps or [0]) == {1} or (cuts and all(shape[axis] == 1 or cuts[axis][2] == 1 for axis in cuts))
    return node.inputs[0] if in_order and _keeps_shape(editor, node.inputs[0], node) else None


@PASS.on("pad")
def _no_pad(editor: Editor, node: Node) -> Replacement:
    return node.inputs[0] if set(editor.fact(node.inputs[1]).integers or [1]) == {0} else None


@PASS.on("concat")
def _empty_parts(editor: Editor, node: Node) -> Replacement:
    if editor.shape(node.outputs[0]) is None:
        return None
    parts = [name for name in node.inputs if (shape := editor.shape(name)) is None or shape[node.attrs["axis"]] != 0]
    return editor.concat(parts or node.inputs[:1], node.attrs["axis"])


@PASS.on("binary")
def _arithmetic(editor: Editor, node: Node) -> Replacement:
    fn, (a, b) = node.attrs["fn"], node.inputs
    if "activation" in node.attrs:
        return None
    if a == b and fn in ("and", "or", "min", "max"):
        return a
    if a == b and fn == "mul" and editor.fact(a).dtype == "float32":
        return editor.unary("square", a)
    x, constant = with_constant(editor, node) or ("", "")
    if not x or not (editor.shape(constant) == () or _keeps_shape(editor, x, node)):
        return None
    if fn in _NEUTRAL and np.all(editor.array(constant) == _NEUTRAL[fn]):
        return x
    power = editor.scalar(constant) if is_plain(node, "pow") else None
    return editor.unary(_POWERS[power], x) if power is not None and power in _POWERS else None


@PASS.on("where")
def _known_choice(editor: Editor, node: Node) -> Replacement:
    condition = editor.array(node.inputs[0])
    if condition is None or condition.any() != condition.all():
        return None
    chosen = node.inputs[1 if condition.all() else 2]
    return chosen if _keeps_shape(editor, chosen, node) else None


@PASS.on("require")
def _requirement_met(editor: Editor, node: Node) -> Replacement:
    condition = editor.array(node.inputs[1])
    return node.inputs[0] if condition is not None and condition.all() else None


@PASS.on("matmul")
def _constant_matrix(editor: Editor, node: Node) -> Replacement:
    x, w = node.inputs
    matrix = editor.array(w)
    if matrix is None or node.attrs.get("transpose_b") or not matrix.size or not matrix.ndim:
        return None
    if matrix.ndim == 1:
        return editor.squeeze(editor.add("dense", [x, editor.unsqueeze(w, [0])]), [-1])
    if product(matrix.shape[:-2]) != 1 or (matrix.ndim > 2 and (editor.fact(x).rank or 0) < matrix.ndim):
        return None
    return editor.add("dense", [x, editor.transpose(editor.reshape(w, matrix.shape[-2:]), [1, 0])])
