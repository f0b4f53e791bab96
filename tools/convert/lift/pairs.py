"""Joins a forward and a reverse layer on one input into a bidirectional one, whose directions can share the threads."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..editor import Editor, Pass, Replacement
from ..program import Node
from .layer import BIAS, C0, EXTRA, H0, LENGTHS, MASK, R, W, X, usual_activations

PAIRS = Pass("directions paired")


@PAIRS.on("recurrent")
def _pair(editor: Editor, forward: Node) -> Replacement:
    if forward.attrs["direction"] != "forward":
        return None
    reverse = next((node for node in editor.readers(forward.inputs[X]) if _match(editor, forward, node)), None)
    if reverse is None:
        return None
    halves = (forward, reverse)
    changed = {index: _joined(editor, halves, index) for index in (W, R, BIAS, H0, C0, EXTRA)}
    attrs: dict[str, Any] = {"direction": "bidirectional"}
    if any("activations" in node.attrs for node in halves):
        usual = usual_activations(forward.attrs["cell"])
        attrs["activations"] = [*forward.attrs.get("activations", usual), *reverse.attrs.get("activations", usual)]
    joined = editor.remake(forward, changed, **attrs)
    axes = (forward.attrs["y_layout"].index("d"), 0, 0)
    editor.program.notes.append(f"Paired a forward and a reverse {forward.attrs['cell'].upper()} layer.")
    return {
        old: editor.slice(new, axis, direction, direction + 1)
        for direction, node in enumerate(halves)
        for old, new, axis in zip(node.outputs, joined, axes, strict=False)
        if old
    }


def _match(editor: Editor, forward: Node, other: Node) -> bool:
    def settings(node: Node) -> dict[str, Any]:
        return {key: value for key, value in node.attrs.items() if key not in ("direction", "activations") and value}

    if other.op != "recurrent" or other.attrs["direction"] != "reverse" or settings(other) != settings(forward):
        return False
    if any(forward.input(index) != other.input(index) for index in (X, LENGTHS, MASK)):
        return False
    weights = [node.input(index) for node in (forward, other) for index in (W, R, BIAS, EXTRA) if node.input(index)]
    if any(editor.array(name) is None or name in editor.program.spacings for name in weights):
        return False
    if editor.shape(forward.inputs[R]) != editor.shape(other.inputs[R]):
        return False
    for index in (H0, C0):
        shapes = [editor.shape(node.input(index)) for node in (forward, other) if node.input(index)]
        # One row stands for every row, and cannot be joined to a state that has them all.
        if None in shapes or len({shape[1] == 1 for shape in shapes if shape}) > 1:
            return False
    return not _starts_from(editor, forward, other) and not _starts_from(editor, other, forward)


def _starts_from(editor: Editor, node: Node, other: Node) -> bool:
    """Whether the node's initial state depends on the other."""
    pending, seen = [node.input(H0), node.input(C0)], set()
    while pending:
        producer = editor.producer(pending.pop())
        if producer is other:
            return True
        if producer and id(producer) not in seen:
            seen.add(id(producer))
            pending += producer.inputs
    return False


def _joined(editor: Editor, halves: tuple[Node, Node], index: int) -> str:
    """Zeros stand in for the half that is absent."""
    names = [node.input(index) for node in halves]
    present = next(filter(None, names), "")
    if not present:
        return ""
    zeros = "" if all(names) else editor.add("expand", [editor.constant(np.float32(0)), editor.sizes(present)])
    return editor.concat([name or zeros for name in names], 0)
