"""Recognises a normalisation that is written as means, a square and a root."""

from __future__ import annotations

from ..editor import Editor, Pass, Replacement
from ..program import Node
from ..shapes.rules import reduced_axes
from .matching import is_plain, with_constant

PASS = Pass("written-out normalisation")


def _mean(editor: Editor, name: str) -> tuple[str, list[int]] | None:
    node = editor.producer(name, "reduce", "mean")
    rank = editor.fact(name).rank
    return (node.inputs[0], reduced_axes(node, rank)) if node and node.attrs["keep_dims"] and rank else None


def _operand(editor: Editor, name: str, fn: str) -> str:
    node = editor.producer(name, "unary", fn)
    return node.inputs[0] if node else ""


def _inverse_root(editor: Editor, name: str) -> str:
    """v, if the value is 1 / sqrt(v)."""
    node = editor.producer(name, "binary")
    if node and is_plain(node, "pow") and editor.scalar(node.inputs[1]) == -0.5:
        return node.inputs[0]
    if node and is_plain(node, "div") and editor.scalar(node.inputs[0]) == 1:
        return _operand(editor, node.inputs[1], "sqrt")
    return _operand(editor, _operand(editor, name, "reciprocal"), "sqrt")


def _normalised(editor: Editor, padded_variance: str) -> tuple[Node, str] | None:
    """Given variance + epsilon: the node that centres the input, and the input normalised."""
    addition = editor.producer(padded_variance, "binary", "add")
    operands = with_constant(editor, addition) if addition else None
    epsilon = editor.scalar(operands[1]) if operands else None
    variance = _mean(editor, operands[0]) if operands else None
    centring = editor.producer(_operand(editor, variance[0], "square"), "binary", "sub") if variance else None
    if not variance or not centring or epsilon is None or epsilon < 0:
        return None
    x, axes = centring.inputs[0], variance[1]
    if _mean(editor, centring.inputs[1]) != (x, axes) or not axes or axes != list(range(axes[0], axes[-1] + 1)):
        return None
    if editor.fact(padded_variance).rank != editor.fact(x).rank:
        return None
    return centring, editor.add("normalise", [x], first_axis=axes[0], last_axis=axes[-1], epsilon=epsilon)


@PASS.on("binary")
def _centred_then_scaled(editor: Editor, node: Node) -> Replacement:
    a, b = node.inputs
    if is_plain(node, "div"):
        forms = [(a, _operand(editor, b, "sqrt"))]
    else:
        forms = [(a, _inverse_root(editor, b)), (b, _inverse_root(editor, a))] if is_plain(node, "mul") else []
    for centred, variance in forms:
        found = _normalised(editor, variance)
        if found and found[0].outputs[0] == centred:
            return found[1]
    return None


def _factors(editor: Editor, name: str) -> set[str]:
    node = editor.producer(name, "binary", "mul")
    return set(node.inputs) if node else set()


@PASS.on("binary")
def _scaled_then_shifted(editor: Editor, node: Node) -> Replacement:
    """TensorFlow's form: x * k + (bias - mean * k), where k = scale / sqrt(variance + epsilon)."""
    for scaled, rest in (node.inputs, node.inputs[::-1]) if is_plain(node, "add") else ():
        shift, factors = editor.producer(rest, "binary"), _factors(editor, scaled)
        operands = shift.inputs if shift and is_plain(shift, "sub", "add") else []
        bias = next((name for name in operands if editor.array(name) is not None), "")
        if not shift or not bias or (shift.attrs["fn"] == "sub" and operands[0] != bias):
            continue
        others = _factors(editor, operands[operands[0] == bias])
        if len(factors) != 2 or len(others) != 2 or len(factors & others) != 1:
            continue
        (k,), (x,), (mean,) = factors & others, factors - others, others - factors
        gain = editor.producer(k, "binary", "mul")
        inverse, scale = (with_constant(editor, gain) if gain else None) or (k, editor.like(k, 1))
        found = _normalised(editor, _inverse_root(editor, inverse))
        if found and found[0].inputs == [x, mean if shift.attrs["fn"] == "sub" else _operand(editor, mean, "neg")]:
            return editor.binary("add", editor.binary("mul", found[1], scale), bias)
    return None


@PASS.on("reshape")
def _one_group(editor: Editor, node: Node) -> Replacement:
    """PyTorch writes a group normalisation as an instance normalisation between two reshapes."""
    norm = editor.private_producer(node.inputs[0], "normalise")
    flatten = editor.producer(norm.inputs[0], "reshape") if norm else None
    if not norm or not flatten or any(name and editor.scalar(name) is None for name in norm.inputs[1:]):
        return None
    x, flat = flatten.inputs[0], editor.shape(norm.inputs[0]) or ()
    shape, axes = editor.shape(x) or (), (norm.attrs["first_axis"], norm.attrs["last_axis"])
    if len(shape) < 2 or shape != editor.shape(node.outputs[0]) or flat[:-1] != (shape[0], 1) or axes != (2, -1):
        return None
    scalars = {at: editor.reshape(name, []) for at, name in enumerate(norm.inputs) if at and name}
    return editor.remake(norm, {0: x, **scalars}, first_axis=1)[0]
