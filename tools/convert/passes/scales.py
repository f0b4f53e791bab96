"""Folds biases, batch normalisation and constant factors into the weights of the layer beside them."""

from __future__ import annotations

import numpy as np

from ..editor import Editor, Pass, Replacement, paired
from ..program import Array, Node
from .matching import LAYERS, is_plain, with_constant
from .permuting import inverse

PASS = Pass("biases and scales")


def _linear(editor: Editor, node: Node | None) -> tuple[str, Array, Array] | None:
    """(x, scale, shift) for a node that computes x * scale + shift in x's own shape."""
    operands = with_constant(editor, node) if node and is_plain(node, "add", "sub", "mul", "div") else None
    if not node or not operands or editor.fact(operands[0]).dtype != "float32":
        return None
    x, value, fn = operands[0], editor.program.constants[operands[1]], node.attrs["fn"]
    if value.ndim and (editor.shape(x) is None or editor.shape(x) != editor.shape(node.outputs[0])):
        return None
    with np.errstate(all="ignore"):
        value = {"sub": np.negative, "div": np.reciprocal}.get(fn, np.positive)(value)
    if not np.isfinite(value).all():
        return None
    one, zero = np.ones((), np.float32), np.zeros((), np.float32)
    return (x, one, value) if fn in ("add", "sub") else (x, value, zero)


def _scaled(editor: Editor, weights: str, factor: Array) -> str:
    if (factor == 1).all():
        return weights
    spacing = editor.program.spacings.get(weights)
    spacing = None if spacing is None else spacing * np.abs(factor)
    return editor.constant(editor.program.constants[weights] * factor, spacing)


@PASS.on("binary")
def _after_layer(editor: Editor, node: Node) -> Replacement:
    found = _linear(editor, node)
    if not found:
        return None
    x, scale, shift = found
    transpose = editor.private_producer(x, "transpose")
    if transpose is None:
        return _folded(editor, x, scale, shift)
    perm = transpose.attrs["perm"]
    before = (np.array(value, ndmin=len(perm)).transpose(inverse(perm)) for value in (scale, shift))
    folded = _folded(editor, transpose.inputs[0], *before)
    return folded and editor.transpose(folded, perm)


def _folded(editor: Editor, x: str, scale: Array, shift: Array) -> str | None:
    layer = editor.private_producer(x)
    if not layer or layer.op not in (*LAYERS, "normalise") or "activation" in layer.attrs:
        return None
    weights, bias = (
        editor.array(name) if name else np.float32(at == 1) for at, name in enumerate(map(layer.input, (1, 2)), 1)
    )
    if weights is None or bias is None:
        return None
    if layer.op == "normalise":
        return editor.remake(layer, {1: editor.constant(weights * scale), 2: editor.constant(bias * scale + shift)})[0]
    if weights.ndim != 2 or any(size != 1 for value in (scale, shift) for size in value.shape[:-1]):
        return None
    if bias.shape not in ((), weights.shape[:1]):
        return None
    bias = np.broadcast_to(bias * scale.reshape(-1) + shift.reshape(-1), weights.shape[:1])
    changes = {
        1: _scaled(editor, layer.inputs[1], scale.reshape(-1, 1)),
        2: editor.constant(bias) if bias.any() else "",
    }
    return editor.remake(layer, changes)[0]


@PASS.on(*LAYERS, "recurrent")
def _before_layer(editor: Editor, node: Node) -> Replacement:
    """Only one factor for all inputs: anything else would change the padding, or cost a quantised row its precision."""
    found = _linear(editor, editor.private_producer(node.inputs[0], "binary"))
    if not found or found[1].size != 1 or found[2].any() or editor.array(node.inputs[1]) is None:
        return None
    return paired(node, editor.remake(node, {0: found[0], 1: _scaled(editor, node.inputs[1], found[1].reshape(()))}))
