"""Exporters build a constant initial state for each row of the batch. The core needs one row, or none if it is zero."""

import numpy as np

from ..editor import Editor, Pass, Replacement, paired
from ..program import Array, Node
from ..shapes import static
from .matching import cuts_of

PASS = Pass("initial states")
_MAX_STEPS_BACK = 16


@PASS.on("recurrent")
def _shrink(editor: Editor, node: Node) -> Replacement:
    weights = static(editor.shape(node.inputs[2]))
    changes = {}
    for index in (5, 6):
        state = _Patterns(editor).find(node.inputs[index], 0) if node.input(index) else None
        if state is None or state.ndim != 3:
            continue
        if not state.any():
            changes[index] = ""
        elif weights and state.shape[1] == 1 and editor.shape(node.inputs[index]) != (weights[0], 1, weights[-1]):
            changes[index] = editor.constant(np.broadcast_to(state, (weights[0], 1, weights[-1])))
    return paired(node, editor.remake(node, changes)) if changes else None


class _Patterns:
    """Finds a constant, of a value's rank, that gives the value when it is broadcast."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._found: dict[str, Array | None] = {}

    def find(self, name: str, depth: int) -> Array | None:
        if name not in self._found:
            node, array = self._editor.producer(name), self._editor.array(name)
            if node and depth < _MAX_STEPS_BACK and self._editor.shape(name) is not None:
                array = self._through(node, depth + 1)
            self._found[name] = _collapsed(array) if array is not None and array.size else None
        return self._found[name]

    def _through(self, node: Node, depth: int) -> Array | None:
        editor, x = self._editor, self.find(node.inputs[0], depth) if node.inputs[0] else None
        if x is None:
            return None
        rank = editor.fact(node.outputs[0]).rank or 0
        if node.op in ("squeeze", "unsqueeze", "transpose", "cast"):
            return editor.array(editor.add(node.op, [editor.constant(x)], **node.attrs)) if node.attrs else None
        if node.op == "concat":
            return self._joined(node, depth)
        if node.op == "expand" or (x.size == 1 and node.op in ("reshape", "slice", "gather", "tile")):
            return x.reshape(((1,) * rank + x.shape)[x.ndim :])
        if node.op == "tile":
            repeats = editor.fact(node.inputs[1]).elements or ()
            return x if all(1 in pair for pair in zip(x.shape, repeats, strict=True)) else None
        cuts = cuts_of(editor, node) if node.op == "slice" else None
        if cuts is None or any(step < 0 for _, _, step in cuts.values()):
            return None
        return x[
            tuple(slice(*cuts[axis]) if axis in cuts and x.shape[axis] > 1 else slice(None) for axis in range(rank))
        ]

    def _joined(self, node: Node, depth: int) -> Array | None:
        parts, axis = [], node.attrs["axis"]
        for name in node.inputs:
            part, shape = self.find(name, depth), self._editor.shape(name)
            if part is None or shape is None or not isinstance(size := shape[axis], int) or size > 1 << 16:
                return None
            parts.append(np.broadcast_to(np.moveaxis(part, axis, -1), (*np.delete(part.shape, axis), size)))
        common = np.max([part.shape for part in parts], axis=0)[:-1]
        if any(size not in (1, full) for part in parts for size, full in zip(part.shape, common, strict=False)):
            return None
        return np.moveaxis(np.concatenate([np.broadcast_to(p, (*common, p.shape[-1])) for p in parts], -1), -1, axis)


def _collapsed(array: Array) -> Array:
    """Shrinks to 1 each axis along which nothing changes."""
    for axis in range(array.ndim):
        first = array.take([0], axis)
        array = first if (array == first).all() else array
    return array
