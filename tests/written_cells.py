"""Writes a recurrent layer as a Loop or unrolled, in the several spellings that exporters and people use."""

from dataclasses import dataclass

import numpy as np
from conftest import Net
from onnx import TensorProto, helper


@dataclass(frozen=True)
class Spelling:
    # "lstm", "peephole", "gru", "gru_reset_before" or "rnn"
    cell: str = "lstm"
    # None for a Loop.
    unrolled: int | None = None
    width: int = 3
    units: int = 4
    batch: int | None = None
    gate: str = "Sigmoid"
    activation: str = "Tanh"
    # One product that is split afterwards, or one for each gate.
    wide: bool = True
    backwards: bool = False
    given_states: bool = False
    # How a masked step keeps its state ("where", "blend"), and what it puts out ("zero", "previous", "state").
    mask: str | None = None
    masked_output: str = "zero"
    # A change that makes it no native cell, or no whole pass over the sequence.
    twist: str | None = None
    gain: float = 0.5

    @property
    def kind(self):
        return {"peephole": "lstm", "gru_reset_before": "gru"}.get(self.cell, self.cell)

    @property
    def states(self):
        return ["hidden", "memory"] if self.kind == "lstm" else ["hidden"]

    def feeds(self, steps, batch):
        rng, steps, batch = np.random.default_rng(1), self.unrolled or steps, self.batch or batch
        feeds = {"x": rng.standard_normal((steps, batch, self.width), np.float32)}
        if self.mask:
            feeds["mask"] = rng.random((steps, batch, 1)) < 0.6
        if self.given_states:
            feeds |= {name: rng.standard_normal((batch, self.units), np.float32) for name in self.states}
        return feeds


def _activate(net, name, x):
    if name == "KerasHardSigmoid":
        return net.Div(net.Clip(net.Add(x, 3.0), 0.0, 6.0), 6.0)
    if name == "MinMax":
        return net.Max(net.Min(net.Add(net.Mul(x, 0.2), 0.5), 1.0), 0.0)
    return net.node(name, x)


class _Cell:
    def __init__(self, spelling):
        self.spelling, rng = spelling, np.random.default_rng(0)
        self.gates, units = {"lstm": 4, "gru": 3, "rnn": 1}[spelling.kind], spelling.units
        shapes = [(spelling.width, units), (units, units), (units,), (units,)]
        self.w, self.r, self.bias, self.extra = (
            [(spelling.gain * rng.standard_normal(shape)).astype(np.float32) for _ in range(self.gates)]
            for shape in shapes
        )

    def _products(self, net, x, matrices):
        if self.spelling.wide and self.gates > 1:
            wide = net.MatMul(x, np.concatenate(matrices, 1))
            return net.Split(wide, [self.spelling.units] * self.gates, axis=1, outputs=self.gates)
        return [net.MatMul(x, matrix) for matrix in matrices]

    def new_states(self, net, x, h, c=None):
        s = self.spelling
        given = [net.Add(*pair) for pair in zip(self._products(net, x, self.w), self.bias, strict=True)]
        recalled = self._products(net, h, self.r)
        sums = [net.Add(*pair) for pair in zip(given, recalled, strict=True)]
        if s.kind == "rnn":
            return [_activate(net, s.activation, sums[0])]
        if s.kind == "gru":
            z, r = (
                _activate(net, s.gate, sums[0]),
                _activate(net, "Softsign" if s.twist == "gates" else s.gate, sums[1]),
            )
            inner = net.Mul(r, net.Add(recalled[2], self.extra[2]))
            inner = net.MatMul(net.Mul(r, h), self.r[2]) if s.cell == "gru_reset_before" else inner
            n = _activate(net, s.activation, net.Add(given[2], inner))
            return [
                net.Add(n, net.Mul(z, net.Sub(h, n))) if s.wide else net.Add(net.Mul(z, h), net.Mul(net.Sub(1.0, z), n))
            ]

        def gate(index, seen):
            peephole = net.Add(sums[index], net.Mul(seen, self.extra[index]))
            return _activate(net, s.gate, peephole if s.cell == "peephole" else sums[index])

        new = net.Add(net.Mul(gate(1, c), c), net.Mul(gate(0, c), _activate(net, s.activation, sums[2])))
        # Too far out for random inputs to reach, so only the structure shows it.
        new = net.Clip(new, -50.0, 50.0) if s.twist == "clipped" else new
        return [net.Mul(gate(3, c if s.twist == "old_peephole" else new), _activate(net, s.activation, new)), new]

    def step(self, net, position, states, previous, zeros):
        """The new states, and the output."""
        s = self.spelling
        new = self.new_states(net, net.Gather("x", position, axis=0), *states)
        if not s.mask:
            return new, new[0]
        mask = net.Gather("mask", position, axis=0)

        def choose(taken, skipped):
            if s.mask == "where":
                return net.Where(mask, taken, skipped)
            shares = [net.Cast(flag, to=TensorProto.FLOAT) for flag in (mask, net.Not(mask))]
            return net.Add(net.Mul(shares[0], taken), net.Mul(skipped, shares[1]))

        kept = [choose(*pair) for pair in zip(new, states, strict=True)]
        kept = [kept[0], new[1]] if s.twist == "memory_unmasked" else kept
        return kept, choose(new[0], {"zero": zeros, "previous": previous, "state": states[0]}[s.masked_output])


def written(spelling):
    """A model from x [T, B, width] to the outputs in the order of the steps, and the final states."""
    net, cell, s = Net(), _Cell(spelling), spelling
    steps, batch = s.unrolled or "T", s.batch or "B"
    sizes = net.Shape(net.input("x", [steps, batch, s.width]))
    if s.mask:
        net.input("mask", [steps, batch, 1], bool)
    zeros = net.Expand(0.0, net.Concat(net.Gather(sizes, [1]), [s.units], axis=0))
    states = [net.input(name, [batch, s.units]) if s.given_states else zeros for name in s.states]
    if not s.unrolled:
        return net.model(*_loop(net, cell, net.Gather(sizes, 0), states, zeros))
    outputs, previous = [], zeros
    for position in range(s.unrolled)[:: -1 if s.backwards else 1]:
        if s.twist == "changing_weights":
            cell.bias = [bias + 0.1 for bias in cell.bias]
        states, previous = cell.step(net, position, states, previous, zeros)
        outputs.append(net.Unsqueeze(previous, [0]))
    return net.model(net.Concat(*outputs, axis=0), *map(net.Identity, states))


def _loop(net, cell, length, states, zeros):
    s, body = cell.spelling, Net(prefix="body_")
    trip, go_on = body.input("trip", [], np.int64), body.input("go_on", [], bool)
    *carried, previous = (body.input(f"carried{index}", [None, s.units]) for index in range(len(states) + 1))
    position = body.Sub(body.Sub(length, 1), trip) if s.backwards else trip
    new, output = cell.step(body, body.Div(position, 2) if s.twist == "stutter" else position, carried, previous, zeros)
    go_on = body.Less(trip, 20) if s.twist == "stops_early" else body.Identity(go_on)
    graph = body.graph(go_on, *map(body.Identity, [*new, output, output]))
    for value, element in zip(graph.output, [TensorProto.BOOL] + [TensorProto.FLOAT] * 4, strict=False):
        value.type.CopyFrom(helper.make_tensor_type_proto(element, None))
    trips = {"one_short": net.Sub(length, 1), "capped": net.Min(length, 20)}.get(s.twist, length)
    *finals, _, y = net.Loop(trips, True, *states, zeros, body=graph, outputs=len(states) + 2)
    return y, *finals
