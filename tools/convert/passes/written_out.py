"""Recognises hard-swish, swish and GELU in the several nodes that exporters write for them."""

from __future__ import annotations

from collections.abc import Iterator
from math import isclose, sqrt

from ..editor import Editor, Pass, Replacement
from ..program import Node
from .matching import is_plain, with_constant

PASS = Pass("written-out activations")
_MAX_SCALAR_STEPS = 5


def _close(*pairs: tuple[float, float]) -> bool:
    return all(isclose(a, b, rel_tol=1e-6) for a, b in pairs)


def _linear_forms(editor: Editor, name: str) -> Iterator[tuple[str, float, float]]:
    """Each way to write the value as scale * base + shift."""
    scale, shift = 1.0, 0.0
    for _ in range(_MAX_SCALAR_STEPS):
        yield name, scale, shift
        if negation := editor.producer(name, "unary", "neg"):
            name, scale = negation.inputs[0], -scale
            continue
        node = editor.producer(name, "binary")
        operands = with_constant(editor, node) if node and is_plain(node, "add", "sub", "mul", "div") else None
        value = editor.scalar(operands[1]) if operands else None
        if not node or not operands or not value or editor.fact(operands[0]).rank != editor.fact(name).rank:
            return
        name, fn = operands[0], node.attrs["fn"]
        shift += scale * {"add": value, "sub": -value}.get(fn, 0)
        scale *= {"mul": value, "div": 1 / value}.get(fn, 1)


def _gated(gate: Node, inner: tuple[float, float], outer: tuple[float, float]) -> tuple[str, float] | None:
    """fn and c, such that x * outer(gate(inner(x))) is c * fn(x)."""
    (slope, offset), (scale, shift) = inner, outer
    fn, alpha, beta = gate.attrs["fn"], gate.attrs.get("alpha", 0), gate.attrs.get("beta", 0)
    if fn == "erf" and _close((slope, sqrt(0.5)), (offset, 0), (scale, shift)):
        return "gelu", 2 * scale
    if shift:
        return None
    if fn == "sigmoid" and _close((slope, 1), (offset, 0)):
        return "swish", scale
    if fn == "hard_sigmoid" and _close((slope * alpha, 1 / 6), (offset * alpha + beta, 0.5)):
        return "hard_swish", scale
    if fn == "clip" and alpha == 0 and beta > 0 and _close((slope / beta, 1 / 6), (offset / beta, 0.5)):
        return "hard_swish", scale * beta
    return None


@PASS.on("binary")
def _gate(editor: Editor, node: Node) -> Replacement:
    if not is_plain(node, "mul"):
        return None
    for left, right in (node.inputs, node.inputs[::-1]):
        factors = {base: scale for base, scale, shift in _linear_forms(editor, left) if not shift}
        for name, *outer in _linear_forms(editor, right):
            gate = editor.producer(name, "unary")
            for x, *inner in _linear_forms(editor, gate.inputs[0]) if gate else ():
                found = _gated(gate, (inner[0], inner[1]), (outer[0], outer[1])) if gate and x in factors else None
                if found:
                    return editor.binary("mul", editor.unary(found[0], x), found[1] * factors[x])
    return None


@PASS.on("binary")
def _undone_scale(editor: Editor, node: Node) -> Replacement:
    """The last node of the written-out form often takes back the factor that the rule above leaves."""
    for name, scale, shift in _linear_forms(editor, node.outputs[0]):
        source = editor.producer(name, "unary")
        if source and source.attrs["fn"] in ("hard_swish", "gelu") and _close((scale, 1), (shift, 0)):
            return name
    return None
