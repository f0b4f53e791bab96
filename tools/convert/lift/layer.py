"""Writes a recognised cell as a `recurrent` node."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..editor import Editor
from ..shapes import Dim
from .cells import Cell
from .terms import Activation, NotACellError
from .values import known_shape, width

# The inputs of a `recurrent` node.
X, W, R, BIAS, LENGTHS, H0, C0, EXTRA, MASK = range(9)

_USUAL_ACTIVATIONS = {"lstm": ["sigmoid", "tanh", "tanh"], "gru": ["sigmoid", "tanh"], "rnn": ["tanh"]}


def usual_activations(cell: str) -> list[dict[str, Any]]:
    return [Activation(fn)._asdict() for fn in _USUAL_ACTIVATIONS[cell]]


class Sequence(NamedTuple):
    name: str
    time_axis: int

    def length(self, editor: Editor) -> Dim:
        return known_shape(editor, self.name)[self.time_axis]


@dataclass
class Layer:
    cell: Cell
    x: Sequence
    reverse: bool
    # "" stands for zeros.
    h0: str = ""
    c0: str = ""
    mask: Sequence | None = None
    inverted: bool = False
    masked_output: str = "zero"

    def add_to(self, editor: Editor) -> list[str]:
        """Gives Y as [T, B, H], and the final states."""
        cell = self.cell
        weights = [editor.constant(array[None]) for array in (cell.w, cell.r, cell.bias)]
        extra = "" if cell.extra is None else editor.constant(cell.extra[None].copy())
        states = [name and _as_state(editor, name) for name in (self.h0, self.c0)]
        attrs: dict[str, object] = {
            "cell": cell.kind,
            "direction": "reverse" if self.reverse else "forward",
            "y_layout": "tdb",
        }
        activations = [activation._asdict() for activation in cell.activations]
        if activations != usual_activations(cell.kind):
            attrs["activations"] = activations
        if cell.kind == "gru" and extra:
            attrs["linear_before_reset"] = True
        if self.mask:
            attrs["masked_output"] = self.masked_output
        inputs = [_time_first(editor, self.x, 3), *weights, "", *states, extra, self._mask(editor)]
        y, *finals = editor.add_node("recurrent", inputs, attrs, 3 if cell.kind == "lstm" else 2)
        return [editor.squeeze(y, [1]), *(editor.squeeze(final, [0]) for final in finals)]

    def describe(self) -> str:
        masked = "masked " if self.mask else ""
        return f"a native {masked}{self.cell.kind.upper()} of {self.cell.r.shape[1]} units"

    def _mask(self, editor: Editor) -> str:
        if self.mask is None:
            return ""
        name, axis = self.mask
        shape = known_shape(editor, name)
        if len(shape) == 3 and shape[2] == 1:
            name = editor.squeeze(name, [2])
        mask = _time_first(editor, Sequence(name, axis), 2)
        return editor.unary("not", mask) if self.inverted else mask


def _time_first(editor: Editor, sequence: Sequence, rank: int) -> str:
    found = len(known_shape(editor, sequence.name))
    if found == rank and sequence.time_axis < 2:
        return editor.transpose(sequence.name, [1, 0, 2][:rank]) if sequence.time_axis else sequence.name
    if found == rank - 1 and sequence.time_axis == 0:
        return editor.unsqueeze(sequence.name, [1])
    raise NotACellError


def _as_state(editor: Editor, name: str) -> str:
    rank = len(known_shape(editor, name))
    return editor.unsqueeze(name, [0]) if rank == 2 else editor.reshape(name, [1, -1, width(editor, name)])


def shaped_like(editor: Editor, rows: str, like: str, leading: int = 0) -> str:
    """Gives `rows`, which is [B, H] after its `leading` axes, the axes of size 1 that `like` has."""
    outer = known_shape(editor, like)[leading:-1]
    if not outer:
        return editor.squeeze(rows, [leading])
    batch = next((axis for axis, dim in enumerate(outer) if dim != 1), 0)
    return editor.unsqueeze(rows, [leading + axis for axis in range(len(outer)) if axis != batch])
