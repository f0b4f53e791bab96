"""The step for the recurrent operator: every input and attribute of docs/format.md."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from .arithmetic import activate, draw_activation
from .layers import WIDTHS, weights

_GATES = {"lstm": 4, "gru": 3, "rnn": 1}
_DEFAULTS = {"lstm": ["sigmoid", "tanh", "tanh"], "gru": ["sigmoid", "tanh"], "rnn": ["tanh"]}
_BOUNDED = ["sigmoid", "hard_sigmoid", "tanh", "softsign", "scaled_tanh"]
_UNBOUNDED = ["relu", "leaky_relu", "elu", "softplus", "affine"]
_MERGES = {
    "concat": lambda y: np.concatenate(y, -1),
    "sum": lambda y: y.sum(0),
    "mul": lambda y: y.prod(0),
    "ave": lambda y: y.mean(0),
}


@dataclass
class _Cell:
    attrs: dict
    r: np.ndarray
    extra: np.ndarray
    functions: list

    def gate(self, index, x):
        clip = self.attrs["clip"] or np.inf
        return self.functions[index](x.clip(-clip, clip))

    def step(self, x, h, c):
        """One step of all rows, as ONNX's equations have it. x is the projected input."""
        gates = _GATES[self.attrs["cell"]]
        x, r = np.split(x, gates, -1), [matrix.T for matrix in np.split(self.r, gates)]
        if self.attrs["cell"] == "rnn":
            return self.gate(0, x[0] + h @ r[0]), c
        if self.attrs["cell"] == "gru":
            update, reset = (self.gate(0, x[k] + h @ r[k]) for k in (0, 1))
            recurrent = reset * (h @ r[2] + self.extra) if self.attrs["linear_before_reset"] else (reset * h) @ r[2]
            return (1 - update) * self.gate(1, x[2] + recurrent) + update * h, c
        peepholes = np.split(self.extra, 3)
        admit = self.gate(0, x[0] + h @ r[0] + peepholes[0] * c)
        forget = 1 - admit if self.attrs["input_forget"] else self.gate(0, x[2] + h @ r[2] + peepholes[2] * c)
        c = forget * c + admit * self.gate(1, x[3] + h @ r[3])
        return self.gate(0, x[1] + h @ r[1] + peepholes[1] * c) * self.functions[2](c), c

    def sweep(self, x, h, c, shown, in_row, unmasked, reverse, save_step):
        y, saved = np.zeros((*in_row.shape, h.shape[1])), None
        for t in range(len(x))[:: -1 if reverse else 1]:
            if t == save_step and not reverse:
                saved = h, c
            real = (in_row[t] & unmasked[t])[:, None]
            h, c = np.where(real, self.step(x[t], h, c), (h, c))
            shown = np.where(real, h, shown if self.attrs["masked_output"] == "previous" else 0)
            y[t] = np.where(in_row[t, :, None], shown, 0)
        return y, *(saved or (h, c))


def _draw_attrs(s):
    cell, merge = s.pick(list(_GATES)), s.pick([None, *_MERGES]) if s.flag() else None
    direction = s.pick(["bidirectional", "forward", "reverse"])
    activations = None
    if s.integer(0, 2) == 2:
        # An unbounded gate, or two unbounded activations, would make the state and any error grow without limit.
        kinds = [_BOUNDED + _UNBOUNDED if name == "tanh" else _BOUNDED[:2] for name in _DEFAULTS[cell]]
        if cell == "lstm":
            kinds[s.integer(1, 2)] = _BOUNDED
        activations = [draw_activation(s, kind) for kind in kinds * (2 if direction == "bidirectional" else 1)]
    return {
        "cell": cell,
        "direction": direction,
        "feed": s.pick([None, "input", "projected", "lookup"]),
        "batch_first": s.flag(),
        "y_layout": "".join(s.shuffled("tb" if merge else "tdb")),
        "merge": merge,
        "activations": activations,
        "clip": s.pick([None, None, None, 0.75]),
        "input_forget": cell == "lstm" and s.integer(0, 3) == 3,
        "linear_before_reset": cell == "gru" and s.flag(),
        "masked_output": s.pick([None, "zero", "previous"]),
    }


def _draw_feed(s, feed, give, in_row, directions, width):
    """The inputs x, w and bias, and the gates' inputs as [T, B, D * width]. Padding holds values that do harm."""
    if feed == "lookup":
        table, ids = s.fresh((5, directions * width), "float32"), s.rng.integers(-5, 5, in_row.shape)
        return give(np.where(in_row, ids, 99)), table, None, table.array[ids]
    x = s.random((*in_row.shape, directions * width if feed == "projected" else s.pick(WIDTHS)), "float32")
    padded = give(np.where(in_row[..., None], x, np.nan))
    if feed == "projected":
        return padded, None, None, x.astype(np.float64)
    w, bias = (
        weights(s, (directions, width, x.shape[-1])),
        s.fresh((directions, width), "float32") if s.flag() else None,
    )
    return padded, w, bias, x @ np.concatenate(w.array).T + (bias.array.ravel() if bias else 0)


def recurrent(s, _):
    attrs = _draw_attrs(s)
    steps, batch = s.pick([(s.integer(0, 9), s.integer(0, 9)), (5, 1), (3, 53), (s.pick([50, 260]), s.integer(1, 2))])
    return _layer(s, attrs, steps, batch, s.pick(WIDTHS))


def wide_recurrent(s, _):
    """Wide enough, and with constant weights, to be cut into blocks of units."""
    attrs = _draw_attrs(s)
    units = math.isqrt(100_000 // _GATES[attrs["cell"]]) + s.integer(0, 63)
    return _layer(s, attrs, s.pick([7, 2, 3, 54]), s.pick([1, 1, 1, 5]), units, r_origin="constant")


def _layer(s, attrs, steps, batch, units, r_origin=None):
    cell, directions = attrs["cell"], 2 if attrs["direction"] == "bidirectional" else 1

    def maybe(make):
        return make() if s.flag() else None

    def give(time_first):
        return s.given(time_first.swapaxes(0, 1) if attrs["batch_first"] else time_first)

    def state():
        return s.fresh((directions, s.pick([batch, 1]), units), "float32")

    lengths = maybe(lambda: s.given(s.rng.integers(0, steps + 1, batch)))
    in_row = np.arange(steps)[:, None] < (lengths.array if lengths else np.full(batch, steps))
    x, w, bias, projected = _draw_feed(s, attrs["feed"], give, in_row, directions, _GATES[cell] * units)
    r = weights(s, (directions, _GATES[cell] * units, units), gain=0.3, origin=r_origin)
    h0, c0 = maybe(state), maybe(state) if cell == "lstm" else None
    y0 = maybe(state) if attrs["masked_output"] == "previous" else None
    extra_shape = (directions, 3 * units if cell == "lstm" else units)
    has_extra = cell == "lstm" or attrs["linear_before_reset"]
    extra = maybe(lambda: s.given(0.2 * s.random(extra_shape, "float32"))) if has_extra else None
    unmasked = maybe(lambda: s.rng.random(in_row.shape) < 0.7)
    save_step = maybe(lambda: s.integer(0, steps))
    keep = maybe(lambda: sorted(s.integer(0, steps) for _ in range(2)))

    activations = attrs["activations"] or [{"fn": fn, "alpha": 0, "beta": 0} for fn in _DEFAULTS[cell] * directions]
    functions = np.array_split([partial(activate, activation) for activation in activations], directions)
    sweeps = []
    for d in range(directions):
        initial = [np.broadcast_to(given.array[d] if given else 0.0, (batch, units)) for given in (h0, c0, y0)]
        one = _Cell(attrs, r.array[d], extra.array[d] if extra else np.zeros(extra_shape[1]), functions[d])
        real, reverse = in_row if unmasked is None else unmasked, d == 1 or attrs["direction"] == "reverse"
        sweeps.append(one.sweep(np.split(projected, directions, -1)[d], *initial, in_row, real, reverse, save_step))
    y, h, c = map(np.stack, zip(*sweeps, strict=True))
    y = y[:, slice(*keep or [None])]
    y, order = (_MERGES[attrs["merge"]](y), "tb") if attrs["merge"] else (y, "dtb")
    results = [np.einsum(f"{order}h->{attrs['y_layout']}h", y), h, c][: 3 if cell == "lstm" else 2]
    wanted = s.integer(1, 2 ** len(results) - 1)
    results = [result if wanted >> index & 1 else None for index, result in enumerate(results)]

    mask = None if unmasked is None else give(unmasked)
    steps_given = [None if value is None else s.given(value) for value in (save_step, keep)]
    return s.add(
        "recurrent", [x, w, r, bias, lengths, h0, c0, extra, mask, *steps_given, y0], *results, exact=False, **attrs
    )


STEPS = [recurrent, wide_recurrent]
