"""LSTM, GRU and RNN."""

from typing import Any

import numpy as np

from ..shapes import Dim
from .call import Call, NotKnownError, Result, UnsupportedError, lowers
from .elementwise import ACTIVATIONS

GATES = {"lstm": 4, "gru": 3, "rnn": 1}
_DEFAULT_ACTIVATIONS = {"lstm": ["Sigmoid", "Tanh", "Tanh"], "gru": ["Sigmoid", "Tanh"], "rnn": ["Tanh"]}
_ACTIVATIONS: dict[str, tuple[str, tuple[float | None, ...]]] = {
    **{name.lower(): entry for name, entry in ACTIVATIONS.items()},
    "affine": ("affine", (None, None)),
    "scaledtanh": ("scaled_tanh", (None, None)),
}


def _activations(call: Call, cell: str, directions: int) -> list[dict[str, Any]] | None:
    """None for the usual ones."""
    usual = _DEFAULT_ACTIVATIONS[cell] * directions
    names = call.attr("activations", None) or usual
    # The schema's default for RNN has two entries, and exporters copy it whatever the direction.
    if cell == "rnn" and len(names) == 2:
        names = names[:directions]
    if len(names) != len(usual):
        raise UnsupportedError(f"activations has {len(names)} entries, and {len(usual)} are needed")
    unused = {role: list(call.attr(f"activation_{role}", [])) for role in ("alpha", "beta")}
    activations = []
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            raise UnsupportedError(f"the activation {name!r} is not supported")
        fn, defaults = _ACTIVATIONS[name.lower()]
        activation: dict[str, Any] = {"fn": fn}
        for role, default in zip(unused, defaults, strict=False):
            activation[role] = unused[role].pop(0) if unused[role] else default
            if activation[role] is None or not np.isfinite(activation[role]):
                raise UnsupportedError(f"the activation {name} needs a finite value in activation_{role}")
        activations.append(activation)
    return None if activations == [{"fn": name.lower()} for name in usual] else activations


def _check_shape(call: Call, role: str, name: str, expected: tuple[Dim | None, ...]) -> None:
    shape = call.builder.shape(name) if name else None
    if shape is None:
        return
    pairs = zip(shape, expected, strict=False)
    if len(shape) != len(expected) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        got, wanted = (", ".join(str(n) if isinstance(n, int) else "?" for n in dims) for dims in (shape, expected))
        raise UnsupportedError(f"{role} has the shape [{got}], and [{wanted}] is needed")


def _hidden_size(call: Call, r: str) -> int:
    shape = call.builder.shape(r)
    hidden = call.attr("hidden_size", shape[-1] if shape else None)
    if not isinstance(hidden, int):
        raise NotKnownError("hidden_size is missing, and the shape of R is not known")
    return hidden


def recurrent_layer(call: Call, cell: str, w: str, r: str) -> list[Result]:
    b, x, bias = call.builder, call.input(0), call.optional(3)
    direction = call.choice("direction", "forward", "reverse", "bidirectional")
    count, hidden = 1 + (direction == "bidirectional"), _hidden_size(call, r)
    rows, x_shape = GATES[cell] * hidden, b.shape(x)
    extra = call.optional(7) if cell == "lstm" else ""
    _check_shape(call, "W", w, (count, rows, x_shape[-1] if x_shape and len(x_shape) == 3 else None))
    _check_shape(call, "R", r, (count, rows, hidden))
    _check_shape(call, "B", bias, (count, 2 * rows))
    _check_shape(call, "P", extra, (count, 3 * hidden))
    clip = call.attr("clip", np.inf)
    if not clip > 0:
        raise UnsupportedError(f"clip={clip} is not supported: it must be above 0")
    reset_after = cell == "gru" and call.flag("linear_before_reset")
    if bias:
        inner = b.slice(bias, 1, rows)
        if reset_after:
            extra = b.slice(inner, 1, 2 * hidden)
            inner = b.add("pad", [b.slice(inner, 1, 0, 2 * hidden), b.integers([0, 0, 0, hidden])], mode="constant")
        bias = b.binary("add", b.slice(bias, 1, 0, rows), inner)

    batch_first = call.choice("layout", 0, 1) == 1

    def swapped(value: str) -> str:
        return b.transpose(value, [1, 0, 2]) if value and batch_first else value

    states = [swapped(call.optional(5)), swapped(call.optional(6)) if cell == "lstm" else ""]
    for role, state in zip(("initial_h", "initial_c"), states, strict=True):
        if state and b.fact(state).rank == 3:
            _check_shape(call, role, state, (count, None, hidden))
    attrs = {
        "cell": cell,
        "direction": direction,
        "y_layout": "tdb",
        "activations": _activations(call, cell, count),
        "clip": clip if np.isfinite(clip) else None,
        "input_forget": (cell == "lstm" and call.flag("input_forget")) or None,
        "linear_before_reset": reset_after or None,
    }
    inputs = [swapped(x), w, r, bias, call.optional(4), *states, extra]
    y, *finals = b.add_node("recurrent", inputs, attrs, 3 if cell == "lstm" else 2)
    return [b.transpose(y, [2, 0, 1, 3]) if batch_first else y, *map(swapped, finals)]


@lowers("LSTM", "GRU", "RNN")
def _recurrent(call: Call) -> list[Result]:
    return recurrent_layer(call, call.op.lower(), call.input(1), call.input(2))
